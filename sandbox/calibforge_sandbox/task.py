"""A Harbor task, held in memory so that the original is never touched."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import pathspec

from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import MEGABYTE, File, Files, read_folder, under
from calibforge_sandbox.task_config import TaskConfig

MAX_TASK_BYTES = 512 * MEGABYTE
_COMPOSE = re.compile(r"(environment|tests)/docker-compose\.ya?ml")
_CANARY_LINE = re.compile(r"\s*(<!--.*canary.*-->|#.*canary.*)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Task:
    """Creating one raises TaskError unless it is complete and uses only supported features."""

    name: str
    files: Files

    def __post_init__(self) -> None:
        if "task.toml" not in self.files:
            raise TaskError("task.toml is missing")
        if feature := self.config.unsupported():
            raise TaskError(f"{feature} are not supported")
        if compose := next(filter(_COMPOSE.fullmatch, self.files), None):
            raise TaskError(f"Compose tasks are not supported ({compose})")
        required = ["instruction.md"]
        if not self.config.environment.docker_image:
            required.append("environment/Dockerfile")
        if not self.verifier_has_own_image:
            required.append("tests/test.sh")
        if missing := [name for name in required if name not in self.files]:
            raise TaskError(f"missing: {', '.join(missing)}")
        if not self.instruction.strip():
            raise TaskError("instruction.md is empty")
        if self.files["instruction.md"].binary:
            raise TaskError("instruction.md is not UTF-8 text")

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            files = read_folder(folder, MAX_TASK_BYTES, keep_links_under="environment/")
        except OSError as error:
            raise TaskError(f"cannot read {error.filename}: {error.strerror}") from error
        return cls(task_name(folder), {name: _with_unix_lines(name, file) for name, file in files.items()})

    @cached_property
    def config(self) -> TaskConfig:
        return TaskConfig.parse(self.files["task.toml"].text)

    @cached_property
    def instruction(self) -> str:
        """What a solver is shown: the instruction without its leading canary lines."""
        lines = self.files["instruction.md"].text.replace("\r\n", "\n").split("\n")
        start = 0
        while start < len(lines) and _CANARY_LINE.fullmatch(lines[start]):
            start += 1
        return "\n".join(lines[start:]).lstrip("\n")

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

    def _uploadable(self, folder: str) -> Files:
        rules = self.files.get(".harborignore", File(b"")).text.splitlines()
        ignored = pathspec.GitIgnoreSpec.from_lines(rules)
        return under(
            {name: file for name, file in self.files.items() if not ignored.match_file(name)}, folder
        )


def _with_unix_lines(name: str, file: File) -> File:
    """Undo a Windows editor's work on shell scripts. Data files keep every byte."""
    data = file.data.removeprefix(b"\xef\xbb\xbf")
    is_script = name.endswith(".sh") or data.startswith(b"#!")
    # Scripts in the environment may be broken on purpose: repairing them could be the task.
    if is_script and name.startswith(("tests/", "solution/")) and not file.binary:
        return replace(file, data=data.replace(b"\r\n", b"\n"))
    return file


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
