import shlex
from typing import Literal, Never

from pydantic import BaseModel, Field

from calibforge_agents.tools.base import InvalidCall, Tool, clip
from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.shell import OUTPUT_LIMIT, Shell
from calibforge_sandbox.transfer import TransferError, read_file, write_file

MAX_FILE_BYTES = 10 * MEGABYTE
_CONTEXT_LINES = 4


class Edit(BaseModel):
    """View, create and edit files. `view` shows a file with line numbers, or lists a directory two levels
    deep. `create` writes a whole file, replacing any that exists. `str_replace` replaces `old_str`, which
    must occur exactly once, whitespace included. `insert` adds `new_str` after line `insert_line`.
    """

    command: Literal["view", "create", "str_replace", "insert"]
    path: str = Field(description="An absolute path.")
    file_text: str | None = Field(None, description="For `create`: the content.")
    old_str: str | None = Field(None, description="For `str_replace`: the text to replace.")
    new_str: str | None = Field(None, description="For `str_replace` and `insert`: the new text.")
    insert_line: int | None = Field(None, description="For `insert`: the line to insert after; 0 is the top.")
    view_range: list[int] | None = Field(None, description="For `view`: [first, last] line; -1 is the end.")


class _Refused(Exception):
    """A well-formed edit that does not fit the file."""


def editor_tool(shell: Shell) -> Tool[Edit, Never]:
    async def edit(call: Edit, _: float) -> str:
        try:
            if not call.path.startswith("/"):
                raise _Refused(f"{call.path} is not an absolute path.")
            return clip(await _perform(shell, call), OUTPUT_LIMIT)
        except (_Refused, TransferError) as error:
            return f"Error: {error}"

    return Tool("str_replace_editor", Edit, edit)


async def _perform(shell: Shell, call: Edit) -> str:
    if call.command == "create":
        if call.file_text is None:
            raise InvalidCall("`create` needs file_text.")
        await write_file(shell, call.path, call.file_text.encode())
        return f"Created {call.path}."
    if call.command == "view":
        path = shlex.quote(call.path)
        listing = await shell.run(
            f"[[ -d {path} ]] && find {path}/ -mindepth 1 -maxdepth 2 | grep -v '/\\.git/' | sort"
        )
        if listing.ok:
            return listing.output.replace("//", "/") or f"{call.path} is an empty directory."
    # Surrogate escapes carry bytes that are not UTF-8 through an edit unchanged.
    text = (await read_file(shell, call.path, MAX_FILE_BYTES)).decode(errors="surrogateescape")
    if call.command == "view":
        return _view(text, call.view_range)
    start, end, new = _replacement(text, call) if call.command == "str_replace" else _insertion(text, call)
    text = text[:start] + new + text[end:]
    await write_file(shell, call.path, text.encode(errors="surrogateescape"))
    line = text.count("\n", 0, start) + 1
    around = _numbered(text, max(1, line - _CONTEXT_LINES), line + new.count("\n") + _CONTEXT_LINES)
    return f"Edited {call.path}:\n{around}"


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _numbered(text: str, first: int, last: int) -> str:
    shown = "\n".join(
        f"{number:6}\t{line}" for number, line in enumerate(_lines(text)[first - 1 : last], first)
    )
    return shown.encode(errors="surrogateescape").decode(errors="replace")


def _view(text: str, view_range: list[int] | None) -> str:
    if "\0" in text:
        raise _Refused("this is a binary file; inspect it with execute_bash.")
    if not (count := len(_lines(text))):
        return "[empty file]"
    if view_range and len(view_range) != 2:
        raise InvalidCall("view_range should be [first, last].")
    first, last = view_range or (1, -1)
    if not 1 <= first <= count or -1 != last < first:
        raise _Refused(f"view_range {view_range} does not fit a file of {count} lines.")
    return _numbered(text, first, count if last == -1 else last)


def _replacement(text: str, call: Edit) -> tuple[int, int, str]:
    if not call.old_str:
        raise InvalidCall("`str_replace` needs old_str.")
    old, new = call.old_str, call.new_str or ""
    if old not in text and "\r\n" in text:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    if (start := text.find(old)) < 0:
        raise _Refused("old_str does not occur in the file. Nothing was changed.")
    if text.find(old, start + 1) >= 0:
        raise _Refused("old_str occurs more than once; include more context. Nothing was changed.")
    return start, start + len(old), new


def _insertion(text: str, call: Edit) -> tuple[int, int, str]:
    if call.insert_line is None or call.new_str is None:
        raise InvalidCall("`insert` needs insert_line and new_str.")
    lines = _lines(text)
    if not 0 <= call.insert_line <= len(lines):
        raise _Refused(f"insert_line must be between 0 and {len(lines)}.")
    start = sum(len(line) + 1 for line in lines[: call.insert_line])
    new = call.new_str.removesuffix("\n") + "\n"
    return (start, start, new) if start <= len(text) else (len(text), len(text), f"\n{new}")
