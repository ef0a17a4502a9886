"""What one revision changed, file by file."""

import stat
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rapidfuzz.distance import Indel

from calibforge.log.events import Manifest
from calibforge.monitoring.words import counted
from calibforge_sandbox.files import File

MAX_DIFF_BYTES = 256_000
MAX_DIFF_LINES = 20_000
_CUT_LINE_AT = 400
_CONTEXT = 3


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    status: Literal["added", "removed", "changed"]
    summary: str
    """Such as `+3 -1`, or why there is no diff."""
    diff: str = ""
    """Unified hunks, without file headers."""


class _Edit(NamedTuple):
    """`old[old_start:old_end]` becomes `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def compare(
    old: Manifest, new: Manifest, blob: Callable[[str], bytes], max_lines: int | None = None
) -> list[FileChange]:
    """With `max_lines`, each file's diff is cut to that many lines, and long lines are cut too."""
    changed = [path for path in old.keys() | new.keys() if old.get(path) != new.get(path)]
    changes = []
    for path in sorted(changed, key=lambda path: (path != "instruction.md", path)):
        before, after = [
            File(blob(side[path][0]), side[path][1]) if path in side else None for side in (old, new)
        ]
        summary, diff = _difference(before, after, max_lines)
        changes.append(
            FileChange(
                path, "changed" if before and after else "added" if after else "removed", summary, diff
            )
        )
    return changes


def _difference(before: File | None, after: File | None, max_lines: int | None) -> tuple[str, str]:
    if before and after and before.data == after.data:
        return f"mode {stat.filemode(before.mode)} to {stat.filemode(after.mode)}", ""
    size = counted(len(after.data if after else before.data if before else b""), "byte")
    for file in filter(None, (before, after)):
        if file.binary:
            return f"binary, {size}", ""
        if len(file.data) > MAX_DIFF_BYTES or file.data.count(b"\n") > MAX_DIFF_LINES:
            return f"too large to compare, {size}", ""
    old, new = _lines(before), _lines(after)
    hunks, kept = _align(old, new)
    if not hunks:
        return f"no line differs, {size}", ""
    lines = [line for edits in hunks for line in _hunk(old, new, edits)] if max_lines != 0 else []
    return f"+{len(new) - kept} -{len(old) - kept}", "\n".join(_cut(lines, max_lines) if max_lines else lines)


def _lines(file: File | None) -> list[str]:
    return file.text.removesuffix("\n").split("\n") if file and file.data else []


def _align(old: list[str], new: list[str]) -> tuple[list[list[_Edit]], int]:
    """The edits of each hunk, and the number of lines kept. difflib can take minutes on a data file."""
    hunks: list[list[_Edit]] = []
    old_at = new_at = kept = 0
    for old_match, new_match, size in Indel.editops(old, new).as_matching_blocks():
        if (old_match, new_match) != (old_at, new_at):
            if not hunks or old_at - hunks[-1][-1].old_end > 2 * _CONTEXT:
                hunks.append([])
            hunks[-1].append(_Edit(old_at, old_match, new_at, new_match))
        old_at, new_at, kept = old_match + size, new_match + size, kept + size
    return hunks, kept


def _hunk(old: list[str], new: list[str], edits: list[_Edit]) -> list[str]:
    first, last = edits[0], edits[-1]
    lead, tail = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
    at = first.old_start - lead
    lines = [f"@@ -{_span(at, last.old_end + tail)} +{_span(first.new_start - lead, last.new_end + tail)} @@"]
    for edit in edits:
        lines += [f" {line}" for line in old[at : edit.old_start]]
        lines += [f"-{line}" for line in old[edit.old_start : edit.old_end]]
        lines += [f"+{line}" for line in new[edit.new_start : edit.new_end]]
        at = edit.old_end
    return lines + [f" {line}" for line in old[at : at + tail]]


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _cut(lines: list[str], max_lines: int) -> list[str]:
    kept = [line if len(line) <= _CUT_LINE_AT else f"{line[:_CUT_LINE_AT]}…" for line in lines[:max_lines]]
    return [*kept, f"… {counted(len(lines) - max_lines, 'more line')}"] if len(lines) > max_lines else kept
