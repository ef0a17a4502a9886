"""As much of a task's files as a prompt has room for, the most telling first."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from posixpath import dirname, splitext

from calibforge_agents.tools.base import clip
from calibforge_sandbox.files import File, Files, under
from calibforge_sandbox.verifier.harness import has_own_harness, own_harness

FILE_CHARACTERS = 24_000
_ROOM = 70_000
_MAX_LISTED, _LISTED_IN_A_FOLDER = 100, 8
_SMALL_DATA_BYTES, _DATA_CHARACTERS = 8000, 2000
_LARGEST_CODE_BYTES = 60_000
# Code and prose shrink about three times, and rows of records six times or more.
_MOST_CODE_SHRINKS = 5
_BULK_DATA = (".log", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".dat")
_SAMPLES_OF_A_KIND = 3


@dataclass(frozen=True)
class Excerpts:
    shown: dict[str, str]
    left_out: list[str]


def excerpts(files: Files, withheld: Callable[[str], bool] = lambda path: False) -> Excerpts:
    """Everything but the instruction and the pipeline's harness. A `withheld` file is only listed."""
    skipped = {"instruction.md"}
    if has_own_harness(under(files, "tests")):
        skipped |= {f"tests/{name}" for name in own_harness()}
    shown: dict[str, str] = {}
    first_with: dict[str, str] = {}
    samples: Counter[tuple[str, str]] = Counter()
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    room = _ROOM
    ranked = sorted(
        (_is_data(path, file), not path.startswith("tests/"), len(file.data), path)
        for path, file in files.items()
        if path not in skipped and file.regular
    )
    for is_data, _, size, path in ranked:
        file, whole = files[path], not is_data or size < _SMALL_DATA_BYTES
        text = clip(file.text, FILE_CHARACTERS if whole else _DATA_CHARACTERS)
        if file.data and file.digest in first_with:
            text = f"[the same as {first_with[file.digest]}]"
        if kind := _data_kind(path):
            samples[kind] += 1
        if file.binary or len(text) > room or withheld(path) or (kind and samples[kind] > _SAMPLES_OF_A_KIND):
            left_out[dirname(path)].append(f"{path} ({size:,} bytes{', binary' * file.binary})")
        else:
            shown[path], room = text, room - len(text)
            first_with.setdefault(file.digest, path)
    listed = [entry for folder, entries in sorted(left_out.items()) for entry in _some(folder, entries)]
    return Excerpts(dict(sorted(shown.items())), listed[:_MAX_LISTED])


def _some(folder: str, entries: list[str]) -> list[str]:
    more = len(entries) - _LISTED_IN_A_FOLDER
    return sorted(entries)[:_LISTED_IN_A_FOLDER] + [f"{more} more in {folder}/"] * (more > 0)


def _is_data(path: str, file: File) -> bool:
    size = len(file.data)
    if _data_kind(path) or size > _LARGEST_CODE_BYTES:
        return True
    return size >= _SMALL_DATA_BYTES and size > _MOST_CODE_SHRINKS * len(zlib.compress(file.data, 1))


def _data_kind(path: str) -> tuple[str, str] | None:
    """A few files of one kind show what the rest are like. `app.log.1` is a log too."""
    suffix = splitext(path.rstrip("0123456789").removesuffix("."))[1]
    return (path.partition("/")[0], suffix) if suffix in _BULK_DATA else None
