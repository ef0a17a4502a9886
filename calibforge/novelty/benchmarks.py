"""Reading the benchmarks that the config names: folders of Harbor tasks, or JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from calibforge.errors import UsageError
from calibforge.novelty.texts import MAX_CHARACTERS, Texts, is_compared
from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import File
from calibforge_sandbox.task import find_tasks, task_name

_INSTRUCTION_KEYS = ("instruction", "problem_statement", "prompt", "question", "description", "text")
_TEST_KEYS = ("tests", "test", "test_code", "test_patch")
_NAME_KEYS = ("name", "task_id", "instance_id", "id")


@dataclass(frozen=True)
class Benchmark:
    name: str
    tasks: list[tuple[str, Texts]]


def read_benchmarks(paths: Iterable[Path]) -> list[Benchmark]:
    """Raises UsageError unless every one can be read whole, and holds a task."""
    benchmarks = []
    for path in paths:
        try:
            tasks = list(_folder_tasks(path) if path.is_dir() else _json_tasks(path))
            if not tasks:
                raise TaskError(f"{path} holds no task")
        except OSError as error:
            raise UsageError(f"novelty.benchmarks: cannot read {error.filename}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise UsageError(f"novelty.benchmarks: {path} is not JSON Lines in UTF-8") from error
        except TaskError as error:
            raise UsageError(f"novelty.benchmarks: {error}") from error
        benchmarks.append(Benchmark(task_name(path), tasks))
    return benchmarks


def _folder_tasks(root: Path) -> Iterator[tuple[str, Texts]]:
    """Not through `Task`: a benchmark counts even where CalibForge could not run it."""
    for task in find_tasks([root]):
        steps = sorted(path.parent for path in task.glob("steps/*/instruction.md"))
        for folder in steps or [task]:
            paths = {
                str(path.relative_to(folder)): path for path in folder.glob("tests/**/*") if path.is_file()
            }
            paths["instruction.md"] = folder / "instruction.md"
            files = {name: _start_of(path) for name, path in paths.items() if is_compared(name)}
            if files["instruction.md"].binary:
                raise TaskError(f"{paths['instruction.md']} is not UTF-8 text")
            yield task_name(task), Texts.of(files)


def _start_of(path: Path) -> File:
    with path.open("rb") as file:
        return File(file.read(4 * MAX_CHARACTERS))


def _json_tasks(path: Path) -> Iterator[tuple[str, Texts]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise TaskError(f"{path}, line {number}: not valid JSON Lines") from error
            fields = {key.lower(): value for key, value in row.items()} if isinstance(row, dict) else {}
            if not (instruction := _text(fields, _INSTRUCTION_KEYS)):
                raise TaskError(f"{path}, line {number}: no text under {', '.join(_INSTRUCTION_KEYS)}")
            name = next((str(fields[key]) for key in _NAME_KEYS if key in fields), f"line {number}")
            yield name, Texts.cleaned(instruction, _text(fields, _TEST_KEYS))


def _text(fields: dict[str, object], keys: Iterable[str]) -> str:
    """The first of `keys` that holds text: alone, in a list, or by file name."""
    for value in map(fields.get, keys):
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        if text := "\n".join(part for part in parts if isinstance(part, str)).strip():
            return text
    return ""
