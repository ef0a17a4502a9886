"""What a task must have before anything is built."""

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from calibforge_sandbox.dockerfile import build_context, check_portable, instructions
from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import Files, under
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import Finding


def build_folders(task: Task) -> dict[str, Files]:
    """The folders whose Dockerfile is really built: a `docker_image` beats one."""
    verifier = task.config.verifier.environment
    folders: dict[str, Files] = {}
    if not task.config.environment.docker_image:
        folders["environment"] = task.environment
    if task.verifier_has_own_image and not (verifier and verifier.docker_image):
        folders["tests"] = under(task.files, "tests")
    return folders


def check_structure(task: Task) -> Iterator[Finding]:
    for name, folder in build_folders(task).items():
        try:
            check_portable(folder["Dockerfile"])
            yield from _missing_sources(name, folder)
        except TaskError as error:
            yield Finding(check="dockerfile", message=f"{name}/{error}")
    if "trajectory.json" in task.files:
        message = "Harbor gives trajectory.json to the agent as earlier context. CalibForge does not."
        yield Finding(check="structure", message=message, severity="advice")


def _missing_sources(name: str, folder: Files) -> Iterator[Finding]:
    context = build_context(folder)
    for step in instructions(folder["Dockerfile"]):
        for source in step.sources:
            # A pattern may match nothing, as long as the step has something else to copy.
            optional = any(sign in source for sign in "*?[") and any(
                _exists(s, context) for s in step.sources
            )
            if optional or _exists(source, context):
                continue
            problem = (
                "is excluded by .dockerignore. Take it off that list"
                if _exists(source, folder)
                else f"is not in {name}/, the only folder that the build can see. Add it there"
            )
            message = f"{name}/{step.where}: {source} {problem}, or remove the {step.keyword}."
            yield Finding(check="context", message=message)


def _exists(source: str, files: Files) -> bool:
    """Variables and links are left to the builder."""
    pattern = posixpath.normpath(f"/{source.lstrip('/')}").replace("[^", "[!").split("/")[1:]
    if "$" in source or pattern == [""]:
        return True
    for name, file in files.items():
        parts = name.split("/")
        long_enough = len(parts) >= len(pattern) or (not file.regular and bool(file.data))
        if long_enough and all(a == b or fnmatchcase(a, b) for a, b in zip(parts, pattern, strict=False)):
            return True
    return False
