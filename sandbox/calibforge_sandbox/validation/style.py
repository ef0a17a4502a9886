"""Rules that keep a task the same on every machine and in every year. Other people's tasks get advice."""

import re
from collections.abc import Iterator

from calibforge_sandbox.dockerfile import BASE_IMAGE, base_images, instructions
from calibforge_sandbox.task import Task, is_script, with_unix_lines
from calibforge_sandbox.task_config import HOST_VARIABLE
from calibforge_sandbox.validation.findings import Finding, listed, strictness
from calibforge_sandbox.validation.pins import apt_pins, unpinned
from calibforge_sandbox.validation.structure import build_folders

_REAL_CANARY = re.compile(r"guid|[0-9a-f]{8}-[0-9a-f]{4}-|canary[ _-]?string|\w-canary\b", re.IGNORECASE)
_FRONTEND = re.compile(r"\A(?:#.*\n)*?#\s*syntax\s*=", re.IGNORECASE)
_BUILDKIT_ARGUMENT = re.compile(r"\b(?:TARGET|BUILD)(?:PLATFORM|OS|ARCH|VARIANT)\b")
_DOWNLOADS = re.compile(r"^[^#\n]*\b((?:pip3?|apt|apt-get|npm) +(?:-\S+ +)*install|uvx)\b", re.MULTILINE)


def check_style(task: Task, *, own: bool) -> Iterator[Finding]:
    rules = {
        "network": _network,
        "host-variables": _host_variables,
        "base-image": _base_image,
        "pinning": _pinning,
        "dockerfile": _builders_agree,
        "line-endings": _line_endings,
        "instruction": _stripped_lines,
    }
    for check, rule in rules.items():
        yield from (Finding(check=check, message=text, severity=strictness(own)) for text in rule(task))
    yield from _advice(task)


def _network(task: Task) -> Iterator[str]:
    if download := _DOWNLOADS.search(task.tests["test.sh"].text if "test.sh" in task.tests else ""):
        yield (
            f"tests/test.sh runs `{download[1]}`, so a failed download would fail a solver. "
            "Install what the tests need in the Dockerfile."
        )
    if task.config.verifier_network != "no-network":
        yield 'The tests have a network. Set network_mode = "no-network" under [verifier] in task.toml.'


def _host_variables(task: Task) -> Iterator[str]:
    config = task.config
    for table in (config.environment, config.verifier, config.verifier.environment, config.solution):
        for name, value in table.env.items() if table else ():
            if reference := HOST_VARIABLE.fullmatch(value):
                yield (
                    f"task.toml takes {name} from the variable {reference[1]} of whichever machine runs "
                    "the task. Give it a literal value."
                )


def _base_image(task: Task) -> Iterator[str]:
    images = [
        table.docker_image for table in (task.config.environment, task.config.verifier.environment) if table
    ]
    images += [
        image for folder in build_folders(task).values() for image in base_images(folder["Dockerfile"])
    ]
    if others := sorted({image for image in images if image and image != BASE_IMAGE}):
        yield (
            f"The task starts from {listed(others)}. Start `FROM {BASE_IMAGE}`, which needs no registry, "
            "and install the rest with apt-get or pip."
        )


def _build_scripts(task: Task) -> Iterator[tuple[str, str]]:
    """Each RUN step, and each shell script that one of them names."""
    for name, folder in build_folders(task).items():
        steps = [step for step in instructions(folder["Dockerfile"]) if step.keyword == "RUN"]
        yield from ((f"{name}/{step.where}", step.value) for step in steps)
        for path, file in folder.items():
            if path.endswith(".sh") and any(path.rpartition("/")[2] in step.value for step in steps):
                yield f"{name}/{path}", file.text


def _pinning(task: Task) -> Iterator[str]:
    for where, script in _build_scripts(task):
        yield from (f"{where}: {problem}" for problem in unpinned(script, task.files))


def _builders_agree(task: Task) -> Iterator[str]:
    for name, folder in build_folders(task).items():
        if _FRONTEND.match(folder["Dockerfile"].text):
            yield f"{name}/Dockerfile has a `# syntax=` line, which only BuildKit obeys. Remove it."
        if "Dockerfile.dockerignore" in folder:
            yield f"Only BuildKit reads {name}/Dockerfile.dockerignore. Name it .dockerignore."
        for step in instructions(folder["Dockerfile"]):
            if step.keyword in ("FROM", "ARG") and (argument := _BUILDKIT_ARGUMENT.search(step.value)):
                yield f"{name}/{step.where}: only BuildKit sets {argument[0]}. Use `uname -m` in a RUN step."


def _windows_scripts(task: Task, *folders: str) -> list[str]:
    return [
        name
        for name, file in task.files.items()
        if name.startswith(folders) and is_script(name, file) and with_unix_lines(file) != file
    ]


def _line_endings(task: Task) -> Iterator[str]:
    if scripts := [*task.repaired, *_windows_scripts(task, "tests/", "solution/")]:
        yield (
            f"{listed(scripts)}: CRLF line endings or a byte order mark stop a script from running "
            "under Harbor on Linux. Save with LF endings and no mark."
        )


def _stripped_lines(task: Task) -> Iterator[str]:
    if lost := [line.strip() for line in task.canary_lines if not _REAL_CANARY.search(line)]:
        yield (
            f'Harbor hides leading comments that say "canary", so no solver sees `{lost[0][:200]}`. '
            "Open instruction.md with a plain sentence."
        )


def _advice(task: Task) -> Iterator[Finding]:
    """Things that may be deliberate, even in our own tasks."""
    if scripts := _windows_scripts(task, "environment/"):
        message = f"{listed(scripts)}: CRLF endings break a script. Use LF, unless mending it is the task."
        yield Finding(check="line-endings", message=message, severity="advice")
    for where, script in _build_scripts(task):
        if pins := apt_pins(script):
            message = (
                f"{where}: the archive drops a version at each security update, so {listed(pins)} will stop "
                "installing. Name the package alone: the release already fixes its version."
            )
            yield Finding(check="pinning", message=message, severity="advice")
