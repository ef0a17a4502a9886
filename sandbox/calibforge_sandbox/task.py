"""A Harbor task, held in memory so that the original is never touched."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile, takewhile
from pathlib import Path, PurePosixPath
from typing import Self

from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import MEGABYTE, File, Files, ignore_rules, read_folder, under
from calibforge_sandbox.task_config import TaskConfig

MAX_TASK_BYTES = 512 * MEGABYTE
_SHEBANGS = (b"#!", BOM_UTF8 + b"#!")
_CANARY_LINE = re.compile(r"\s*(<!--.*canary.*-->|#.*canary.*)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Task:
    """Creating one raises TaskError unless it is complete and uses only supported features."""

    name: str
    files: Files
    repaired: tuple[str, ...] = field(default=(), compare=False)
    """The scripts whose Windows line endings or byte order mark `load` removed."""

    def __post_init__(self) -> None:
        if "task.toml" not in self.files:
            raise TaskError("task.toml is missing")
        if feature := self.config.unsupported():
            raise TaskError(f"{feature} are not supported")
        if compose := self._compose_file():
            raise TaskError(f"Compose tasks are not supported ({compose})")
        required = ["instruction.md"]
        if not self.config.environment.docker_image:
            required.append("environment/Dockerfile")
        if not self.verifier_has_own_image:
            required.append("tests/test.sh")
        if missing := [name for name in required if name not in self.files]:
            raise TaskError(f"missing: {', '.join(missing)}")
        if not self.verifier_has_own_image and "test.sh" not in self.tests:
            raise TaskError("tests/test.sh is excluded by a .harborignore file")
        if not self.instruction.strip():
            raise TaskError("instruction.md is empty, or holds only lines that Harbor strips as canaries")

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            files = read_folder(folder, MAX_TASK_BYTES, keep_link=_goes_to_the_builder_as_a_link)
        except OSError as error:
            raise TaskError(f"cannot read {error.filename}: {error.strerror}") from error
        unix = {name: with_unix_lines(files[name]) for name in files if _is_run_by_harbor(name, files[name])}
        return cls(task_name(folder), {**files, **unix}, tuple(n for n in unix if unix[n] != files[n]))

    @cached_property
    def config(self) -> TaskConfig:
        return TaskConfig.parse(self._text("task.toml"))

    @cached_property
    def canary_lines(self) -> list[str]:
        """The leading lines of instruction.md that Harbor hides from solvers."""
        return list(takewhile(_CANARY_LINE.fullmatch, self._text("instruction.md").split("\n")))

    @cached_property
    def instruction(self) -> str:
        """What a solver is shown: the instruction without its leading canary lines."""
        lines = self._text("instruction.md").split("\n")[len(self.canary_lines) :]
        return "\n".join(dropwhile(lambda line: not line.strip(), lines))

    @cached_property
    def environment(self) -> Files:
        return under(self.files, "environment")

    @cached_property
    def tests(self) -> Files:
        return self._uploadable("tests")

    @cached_property
    def solution(self) -> Files:
        return self._uploadable("solution")

    @property
    def verifier_has_own_image(self) -> bool:
        verifier = self.config.verifier
        named = verifier.environment is not None and verifier.environment.docker_image
        return verifier.separate and bool(named or "tests/Dockerfile" in self.files)

    def _text(self, name: str) -> str:
        try:
            return self.files[name].data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError as error:
            raise TaskError(f"{name} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error

    def _compose_file(self) -> str | None:
        names = ["environment/docker-compose.yaml"]
        if self.config.verifier.separate:
            names.append("tests/docker-compose.yaml")
        # Harbor reads no `.yml`, so beside an image such a file is only data.
        if "environment/Dockerfile" not in self.files and not self.config.environment.docker_image:
            names.append("environment/docker-compose.yml")
        return next((name for name in names if name in self.files), None)

    def _uploadable(self, folder: str) -> Files:
        """Each `.harborignore` inside `folder` rules over its own subtree, as a `.gitignore` does."""
        files = under(self.files, folder)
        rules = {
            PurePosixPath(name).parent: ignore_rules(f"{folder}/{name}", file.text.splitlines())
            for name, file in files.items()
            if PurePosixPath(name).name == ".harborignore"
        }

        def excluded(path: PurePosixPath, suffix: str) -> bool:
            inner_first = (
                rules[parent].check_file(f"{path.relative_to(parent)}{suffix}").include
                for parent in path.parents
                if parent in rules
            )
            return next((match for match in inner_first if match is not None), path.name == ".harborignore")

        def kept(path: PurePosixPath) -> bool:
            return not (excluded(path, "") or any(excluded(parent, "/") for parent in path.parents))

        return {name: file for name, file in files.items() if not rules or kept(PurePosixPath(name))}


def is_script(name: str, file: File) -> bool:
    return file.regular and not file.binary and (name.endswith(".sh") or file.data.startswith(_SHEBANGS))


def with_unix_lines(script: File) -> File:
    """Undo a Windows editor's work."""
    return replace(script, data=script.data.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n"))


def _is_run_by_harbor(name: str, file: File) -> bool:
    # Scripts in the environment may be broken on purpose: repairing them could be the task.
    return name.startswith(("tests/", "solution/")) and is_script(name, file)


def _goes_to_the_builder_as_a_link(name: str) -> bool:
    folder, _, rest = name.partition("/")
    return folder == "environment" and rest not in ("", "Dockerfile", ".dockerignore")


def task_name(folder: Path) -> str:
    return Path(os.path.abspath(folder)).name


def find_tasks(paths: Iterable[Path]) -> list[Path]:
    """Expand task folders and folders of tasks, in a stable order and without repeats."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise TaskError(f"{path} is not a folder")
        if not (folders := list(_task_folders(path))):
            raise TaskError(f"{path} holds no task: no folder in it has a task.toml or instruction.md")
        for folder in folders:
            found.setdefault(folder.resolve(), folder)
    return list(found.values())


def _task_folders(root: Path) -> Iterator[Path]:
    seen: set[Path] = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
        elif {"task.toml", "instruction.md"} & set(names):
            subfolders.clear()
            yield Path(folder)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        seen.add(real)
