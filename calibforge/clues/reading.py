"""Clues as people type and save them: plain text, JSON Lines and CSV."""

import codecs
import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from bs4 import UnicodeDammit

from calibforge.errors import UsageError
from calibforge.log.events import Clue
from calibforge_agents.records import DOMAINS
from calibforge_sandbox.files import MEGABYTE

MAX_CLUE_CHARACTERS = 4000
MAX_FILE_BYTES = 32 * MEGABYTE

# Each part of a clue, with the names that its column or key may have.
_PARTS = {
    "text": ("clue", "clue text", "text", "idea", "prompt", "description", "task", "topic"),
    "domain": ("domain", "category", "area"),
    "capability": ("capability", "capability hint", "skill", "tag"),
    "tool": ("tool", "tool hint"),
}
_NAMES = {name for names in _PARTS.values() for name in names}
_REMARKS = ("note", "comment", "source")
_EXPECTED = "clue, domain, capability or tool"
_HEADER_WITHIN_ROWS = 30
_COMMENT = re.compile(r"\s*(#|//|```|[-=*_]{3,}\s*$)")
# A cell such as `#12` or `#include loops` is data.
_COMMENT_CELL = re.compile(r"\s*((#+|//)(\s|$)|[-=*_]{3,}\s*$)")
_BULLET = re.compile(r"\s*(?:[-*+•‣◦▪·\u2013—]|\(?\d{1,6}[.)])(?:\s+|$)(?:\[[ xX]\]\s+)?")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\u00ad\x1a"))

_Entry = tuple[int, list[tuple[str, object]]]
"""A line number, with the name and value of each field there."""


class _BadLine(Exception):
    """Its arguments are the line number and the cause."""


def make_clue(text: str, domain: str | None = None) -> Clue:
    """A domain that is none of `DOMAINS` stays in the text, as a hint. Raises UsageError."""
    text, domain = _tidy(text), _tidy(domain or "")
    if not text:
        raise UsageError("the clue is empty")
    if domain and not known_domain(domain):
        text = f"{domain}; {text}"
    if len(text) > MAX_CLUE_CHARACTERS:
        raise UsageError(f"the clue has {len(text):,} characters, and the limit is {MAX_CLUE_CHARACTERS:,}")
    if re.search("[\0\ud800-\udfff]", text):
        raise UsageError("the clue holds bytes that are not text")
    return Clue(text=text, domain=known_domain(domain) or _leading_domain(text))


def read_clues(path: Path) -> list[Clue]:
    """The file's clues in order, each once. Raises UsageError naming the file, the line and the cause."""
    text = _read_text(path)
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml", ".toml"):
        raise UsageError(f"{path} is {suffix[1:].upper()}; save the clues as plain text, CSV or JSON Lines")
    if suffix in (".csv", ".tsv"):
        entries = _table_entries(text)
    elif suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\s*([{[]\s*)+"', text):
        entries = _json_entries(text)
    else:
        entries = _line_entries(text)
    clues: dict[str, Clue] = {}
    try:
        for entry in entries:
            clue = _assemble(*entry)
            clues.setdefault(clue.id, clue)
    except _BadLine as error:
        raise UsageError(f"{path}, line {error.args[0]}: {error.args[1]}") from error
    if not clues:
        raise UsageError(f"{path} holds no clue")
    return list(clues.values())


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_FILE_BYTES // MEGABYTE} MB")
    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE):
        raise UsageError(f"{path} holds no clue")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if (text := decoded.unicode_markup) is None or decoded.contains_replacement_characters or "\0" in text:
        raise UsageError(f"{path} is not text; save it as plain text, CSV or JSON Lines, in UTF-8")
    return re.sub(r"\r\n?", "\n", text)


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def known_domain(name: str) -> str | None:
    return domain if (domain := "-".join(_words(name))) in DOMAINS else None


def _leading_domain(text: str) -> str | None:
    return known_domain(re.split(r"[;:,|\t]", text, maxsplit=1)[0])


def _field_name(name: str) -> str:
    """`Tool_Hints` and `tool hint (optional)` are both `tool hint`."""
    return re.sub(r"ies$", "y", " ".join(_words(name.partition("(")[0]))).removesuffix("s")


def _assemble(line: int, fields: list[tuple[str, object]]) -> Clue:
    """Join the fields in the paper's form: `data processing; binary parsing, data recovery; xxd`."""
    if not any(name in _NAMES for name, _ in fields):
        raise _BadLine(line, f"no key is named {_EXPECTED}")
    texts, domains, *hints = (_values(line, fields, names) for names in _PARTS.values())
    if domains and not (texts or any(hints)):
        raise _BadLine(line, "a domain, but nothing under clue, capability or tool")
    unread = [
        name
        for name, value in fields
        if name not in (*_NAMES, *_REMARKS) and isinstance(value, str) and " " in _tidy(value)
    ]
    if unread and not texts:
        raise _BadLine(
            line, f"there is no clue, and the text under {unread[0]!r} is not read; rename that to clue"
        )
    domain = next(filter(known_domain, domains), ", ".join(domains))
    parts = [*(texts or [domain]), *(", ".join(hint) for hint in hints)]
    try:
        return make_clue("; ".join(filter(None, parts)), domain if texts else None)
    except UsageError as error:
        raise _BadLine(line, str(error)) from error


def _values(line: int, fields: list[tuple[str, object]], names: Iterable[str]) -> list[str]:
    texts: list[str] = []
    for name in names:
        for value in (value for key, value in fields if key == name and value is not None):
            items = value if isinstance(value, list) else [value]
            if not all(isinstance(item, str) for item in items):
                raise _BadLine(line, f"{name} should be text, or a list of texts")
            texts += (_tidy(str(item)) for item in items)
    return list(filter(None, texts))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.translate(_INVISIBLE).strip()) and not _COMMENT.match(line):
            yield number, line


def _line_entries(text: str) -> Iterator[_Entry]:
    for number, line in _lines(text):
        if clue := line[bullet.end() :] if (bullet := _BULLET.match(line)) else line:
            yield number, [("clue", clue)]


def _json_entries(text: str) -> Iterator[_Entry]:
    """Values may also span lines, or sit in one array."""
    kept = dict(_lines(text))
    text = "\n".join(kept.get(number, "") for number in range(1, text.count("\n") + 2))
    decoder, gap = json.JSONDecoder(), re.compile(r"[^\s,\[\]]")
    line, start, end = 1, 0, 0
    while found := gap.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _BadLine(
                line, f"not valid JSON: {getattr(error, 'msg', 'too deep or too long')}"
            ) from error
        fields = _fields(value)
        if isinstance(clues := value.get("clues") if isinstance(value, dict) else None, list):
            shared = [(name, item) for name, item in fields if name in _NAMES and item is not clues]
            yield from ((line, [*_fields(clue), *shared]) for clue in clues)
        else:
            yield line, fields


def _fields(value: object) -> list[tuple[str, object]]:
    named = value if isinstance(value, dict) else {"clue": value}
    return [(_field_name(key), item) for key, item in named.items()]


def _table_entries(text: str) -> Iterator[_Entry]:
    delimiter, header_line, header = _find_header(text)
    if not header:
        yield from _headless_entries(text)
        return
    for line, cells in _rows(text, delimiter):
        if line <= header_line or list(map(_field_name, cells)) == header:
            continue
        if len(header) == 1:
            cells = [delimiter.join(cells).rstrip(delimiter)]
        if any(map(_tidy, cells[len(header) :])):
            raise _BadLine(line, f"more cells than the header has; quote any cell that holds {delimiter!r}")
        fields: list[tuple[str, object]] = list(zip(header, cells, strict=False))
        if any(name in _NAMES and _tidy(str(cell)) for name, cell in fields):
            yield line, fields


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The delimiter, line and names of the early row that names most columns. Titles lie above it."""
    best: tuple[str, int, list[str]] = (",", 0, [])
    best_score = (0, 0)
    for delimiter in ",;\t|":
        rows = csv.reader(text.split("\n", _HEADER_WITHIN_ROWS)[:_HEADER_WITHIN_ROWS], delimiter=delimiter)
        try:
            for cells in rows:
                names = list(map(_field_name, cells))
                score = (len(_NAMES.intersection(names)), len(names))
                # `Clues` directly above `clue` is a title. Further down, it is the header once more.
                below_title = score == best_score and delimiter == best[0] and rows.line_num <= best[1] + 3
                if score[0] and (score > best_score or (below_title and names != best[2])):
                    best, best_score = (delimiter, rows.line_num, names), score
        except csv.Error:
            continue
    return best


def _headless_entries(text: str) -> Iterator[_Entry]:
    for line, cells in _rows(text, ","):
        clue = ",".join(cells).strip(",;")
        if (len(list(filter(_tidy, cells))) > 1 or re.search(r"\t|;\S", clue)) and not _leading_domain(clue):
            raise _BadLine(line, f"several cells, and no header that names a column {_EXPECTED}")
        yield line, [("clue", clue)]


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is neither blank nor a comment, with the line on which it starts."""
    # A space beside a quoted cell would make its quotes part of the text.
    text = re.sub(rf'(?<![^{delimiter}\n]) *+("(?:[^"]++|"")*+") *', r"\1", text)
    rows, line = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True), 1
    try:
        for cells in rows:
            if any(map(_tidy, cells)) and not _COMMENT_CELL.match(cells[0]):
                yield line, cells
            line = rows.line_num + 1
    except csv.Error as error:
        raise _BadLine(line, f"not valid CSV: {error}") from error
