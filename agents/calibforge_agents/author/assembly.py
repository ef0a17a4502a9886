"""From the author's folder to a task. The pipeline, not the model, has the last word on grading."""

import stat
import tomllib
from dataclasses import dataclass, replace
from typing import Any

import tomli_w

from calibforge_agents.records import DOMAINS
from calibforge_sandbox.dockerfile import BASE_IMAGE, base_images
from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import EXECUTABLE, File, Files, digest
from calibforge_sandbox.task import Task
from calibforge_sandbox.task_config import TaskConfig
from calibforge_sandbox.verifier.harness import own_harness

_TOP_LEVEL = ("instruction.md", "task.toml", "environment/", "tests/", "solution/")
_MAX_CPUS, _MAX_MEMORY_MB, _MAX_SECONDS = 4, 8192, 1800


@dataclass(frozen=True)
class Labels:
    domain: str | None
    tags: tuple[str, ...]


def labels(task: Task) -> Labels:
    metadata = task.config.metadata
    domain = next((metadata[key] for key in ("domain", "category") if metadata.get(key) in DOMAINS), None)
    tags = metadata.get("tags")
    return Labels(domain, tuple(str(tag) for tag in tags) if isinstance(tags, list) else ())


def fingerprint(task: Task) -> str:
    """Equal for two tasks that differ only in their solution, labels or the instruction's spacing."""
    files = {name: file for name, file in task.files.items() if name.startswith(("environment/", "tests/"))}
    files["instruction"] = File(" ".join(task.instruction.split()).encode())
    files["config"] = File(task.config.model_dump_json(exclude={"metadata", "solution"}).encode())
    return digest(files)


def assemble_own(name: str, written: Files, agent_timeout_sec: float) -> Task:
    """Raises TaskError with what the author must mend."""
    files = {path: _runnable(path, file) for path, file in written.items() if path.startswith(_TOP_LEVEL)}
    required = (
        "instruction.md",
        "task.toml",
        "environment/Dockerfile",
        "tests/test_outputs.py",
        "solution/solve.sh",
    )
    if missing := [path for path in required if path not in files]:
        raise TaskError(f"missing: {', '.join(missing)}")
    # Checked before any build: an author that has read the open web must not choose what the engine pulls.
    if others := _images(files) - {BASE_IMAGE}:
        raise TaskError(
            f"the Dockerfile must start `FROM {BASE_IMAGE}`, and use no other image ({min(others)})"
        )
    files["task.toml"] = File(tomli_w.dumps(_own_config(files["task.toml"].text, agent_timeout_sec)).encode())
    return Task(name, files | {f"tests/{path}": file for path, file in own_harness().items()})


def assemble_imported(name: str, written: Files, before: Files) -> Task:
    """Keep what a trip through the workbench cannot carry: links, and the exact modes of untouched files."""
    files = {path: file for path, file in before.items() if stat.S_ISLNK(file.mode)}
    for path, file in written.items():
        old = before.get(path)
        untouched = old and old.data == file.data and old.mode & 0o100 == file.mode & 0o100
        files[path] = old if old and untouched else _runnable(path, file)
    task = Task(name, files)
    was = Task(name, before).config
    # The author reads the open web, so it may not widen what the task takes from the host.
    if _privileges(task.config) != _privileges(was) or _images(files) - _images(before) - {BASE_IMAGE}:
        raise TaskError("leave the base images, and task.toml's network, cpus, memory and env, as they were")
    return task


def _images(files: Files) -> set[str]:
    dockerfiles = [files[path] for path in ("environment/Dockerfile", "tests/Dockerfile") if path in files]
    return {image for dockerfile in dockerfiles for image in base_images(dockerfile, with_copied=True)}


def _privileges(config: TaskConfig) -> object:
    environment = config.environment.model_dump(
        include={"docker_image", "network_mode", "cpus", "memory_mb", "env"}
    )
    verifier = config.verifier.model_dump(include={"env", "network_mode", "environment"})
    return environment, verifier, config.agent.network_mode, config.solution.env


def _runnable(path: str, file: File) -> File:
    return replace(file, mode=EXECUTABLE) if path == "solution/solve.sh" and file.regular else file


def _own_config(text: str, agent_timeout_sec: float) -> dict[str, Any]:
    config, table = TaskConfig.parse(text), tomllib.loads(text)
    domain, tags = config.metadata.get("domain"), config.metadata.get("tags")
    if domain not in DOMAINS:
        raise TaskError(f"task.toml: [metadata] domain must be one of {', '.join(DOMAINS)}")
    if not (isinstance(tags, list) and tags and all(isinstance(tag, str) for tag in tags)):
        raise TaskError("task.toml: [metadata] tags must be a list of strings")
    given = config.environment
    environment = {
        "network_mode": "no-network",
        "build_timeout_sec": float(min(given.build_timeout_sec, _MAX_SECONDS)),
        "cpus": min(round(given.cpus or 1) or 1, _MAX_CPUS),
        "memory_mb": min(given.memory_mb or 2048, _MAX_MEMORY_MB),
        **given.model_dump(include={"healthcheck"}, exclude_unset=True),
    }
    allowed = {
        "agent": {"user", "timeout_sec"},
        "verifier": {"user", "timeout_sec"},
        "environment": {*environment, "healthcheck"},
    }
    for section in table.keys() - {"metadata", "schema_version", "version"}:
        keys = table[section] if isinstance(table[section], dict) else {}
        if section not in allowed or (extra := set(keys) - allowed[section]):
            where = f"{section}.{min(extra)}" if section in allowed else section
            raise TaskError(
                f"task.toml: {where} is not available; set variables and WORKDIR in the Dockerfile"
            )
    return {
        "schema_version": "1.4",
        "metadata": {"domain": domain, "tags": tags[:10]},
        "agent": {
            "timeout_sec": float(agent_timeout_sec),
            **config.agent.model_dump(include={"user"}, exclude_none=True),
        },
        "verifier": {"timeout_sec": float(min(config.verifier.timeout_sec, _MAX_SECONDS)), "user": "root"},
        "environment": environment,
    }
