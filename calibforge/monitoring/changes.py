"""What one revision changed, file by file."""

import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import Match, SequenceMatcher
from typing import Literal

from rapidfuzz.distance import Indel

from calibforge.log.events import Manifest
from calibforge_sandbox.files import File

MAX_DIFF_BYTES = 256_000
MAX_DIFF_LINES = 20_000
_CUT_LINE_AT = 400


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    status: Literal["added", "removed", "changed"]
    summary: str
    """Such as `+3 -1`, or why there is no diff."""
    diff: str = ""
    """Unified hunks, without file headers."""


def compare(
    old: Manifest, new: Manifest, blob: Callable[[str], bytes], max_lines: int | None = None
) -> list[FileChange]:
    """With `max_lines`, each file's diff is cut to that many lines, and long lines are cut too."""
    changes = []
    for path in sorted(old.keys() | new.keys(), key=lambda path: (path != "instruction.md", path)):
        if old.get(path) == new.get(path):
            continue
        before, after = (File(blob(m[path][0]), m[path][1]) if path in m else None for m in (old, new))
        summary, lines = _difference(before, after)
        diff = "\n".join(lines if max_lines is None else _cut(lines, max_lines))
        changes.append(
            FileChange(
                path, "changed" if before and after else "added" if after else "removed", summary, diff
            )
        )
    return changes


def _difference(before: File | None, after: File | None) -> tuple[str, list[str]]:
    files = [file for file in (before, after) if file]
    size = f"{len(files[-1].data):,} bytes"
    if before and after and before.data == after.data:
        return f"mode {stat.filemode(before.mode)} to {stat.filemode(after.mode)}", []
    if any(file.binary for file in files):
        return f"binary, {size}", []
    if any(len(file.data) > MAX_DIFF_BYTES or file.data.count(b"\n") > MAX_DIFF_LINES for file in files):
        return f"too large to compare, {size}", []
    old, new = (_lines(file.text) if file else [] for file in (before, after))
    lines = list(_hunks(old, new))
    signs = [line[0] for line in lines]
    return f"+{signs.count('+')} -{signs.count('-')}" if lines else f"no line differs, {size}", lines


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


class _Alignment(SequenceMatcher[str]):
    """difflib's hunks over rapidfuzz's alignment, as difflib's own can take minutes on a data file."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        blocks = Indel.opcodes(old, new).as_matching_blocks()
        self._blocks = [Match(block.a, block.b, block.size) for block in blocks]

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for group in _Alignment(old, new).get_grouped_opcodes():
        first, last = group[0], group[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@"
        for tag, old_start, old_end, new_start, new_end in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_start:old_end])
            if tag != "equal":
                yield from ("+" + line for line in new[new_start:new_end])


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _cut(lines: list[str], max_lines: int) -> list[str]:
    kept = [line if len(line) <= _CUT_LINE_AT else f"{line[:_CUT_LINE_AT]}…" for line in lines[:max_lines]]
    return (
        [*kept, f"… {len(lines) - max_lines:,} more lines"] if max_lines and len(lines) > max_lines else kept
    )
