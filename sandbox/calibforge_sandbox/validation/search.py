"""Finding a text in files, however it was indented, quoted, commented or packed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.validation.filesystem import is_software
from calibforge_sandbox.validation.unpack import Route, unpack

Kind = Literal["entry", "tests", "solution", "output", "expected", "fixture"]
Extent = Literal["whole", "inside", "nearly"]

UNPACKED_BYTES = 256 * MEGABYTE
# Shorter texts turn up inside other files by chance, and more readily among thousands of installed ones.
_MIN_WHOLE, MIN_INSIDE = 2, 12
_MIN_IN_SOFTWARE = (12, 40)
_NEARLY, _NEARLY_MIN_LINES, _NEARLY_MAX_LINES = 0.85, 6, 100
_ESCAPED_SPACE = re.compile(rb"\\+[nrt]")
_COMMENT_LINE = re.compile(rb"\n[ \t]*+(?:#|// |set -[a-z]*e)[^\n]*")
_LAYOUT = b" \t\r\n\0\\#'\""


def squeeze(data: bytes) -> bytes:
    return _ESCAPED_SPACE.sub(b"", data.removeprefix(b"\xef\xbb\xbf")).translate(None, _LAYOUT)


def _forms(data: bytes) -> set[bytes]:
    """With and without comments: a copy may have lost them, or be commented out itself."""
    return {squeeze(text) for text in {b"\n" + data, _COMMENT_LINE.sub(b"", b"\n" + data)}}


@dataclass(frozen=True, eq=False)
class Secret:
    """Something that a solver must not be able to read."""

    kind: Kind
    name: str
    data: bytes

    @cached_property
    def forms(self) -> set[bytes]:
        # Data and prose may consist of little but lines that look like comments.
        is_code = self.kind in ("entry", "tests", "solution") or self.name.endswith((".py", ".sh", ".js"))
        return {
            form
            for form in (_forms(self.data) if is_code else {squeeze(self.data)})
            if len(form) >= _MIN_WHOLE
        }

    @cached_property
    def lines(self) -> list[bytes]:
        """The telling lines of a program, by which an edited copy is known."""
        if self.kind not in ("entry", "solution"):
            return []
        lines = dict.fromkeys(map(squeeze, _COMMENT_LINE.sub(b"", b"\n" + self.data).splitlines()))
        telling = [line for line in lines if len(line) >= MIN_INSIDE][:_NEARLY_MAX_LINES]
        return telling if len(telling) >= _NEARLY_MIN_LINES else []


@dataclass(frozen=True)
class Match:
    secret: Secret
    place: str
    route: Route
    extent: Extent


def search(secrets: Sequence[Secret], places: Mapping[str, bytes]) -> tuple[list[Match], list[str]]:
    """The matches, and the places that unpack to more than could be searched."""
    matches, unfinished = [], []
    budget = UNPACKED_BYTES
    for place, data in places.items():
        installed = is_software(place)
        for route, piece in unpack(data):
            budget -= (len(piece) + 256) * bool(route)
            if route and budget < 0:
                unfinished.append(place)
                break
            matches += [
                Match(secret, place, route, extent) for secret, extent in _found(secrets, piece, installed)
            ]
    return matches, unfinished


def _found(secrets: Sequence[Secret], piece: bytes, installed: bool) -> Iterator[tuple[Secret, Extent]]:
    shortest_whole, shortest_inside = _MIN_IN_SOFTWARE if installed else (_MIN_WHOLE, MIN_INSIDE)
    texts = _forms(piece)
    longest = max(texts, key=len)
    for secret in secrets:
        if any(len(form) >= shortest_whole for form in secret.forms & texts):
            yield secret, "whole"
        elif any(len(form) >= shortest_inside and form in text for form in secret.forms for text in texts):
            yield secret, "inside"
        elif secret.lines and _has_most(secret.lines, longest):
            yield secret, "nearly"


def _has_most(lines: list[bytes], text: bytes) -> bool:
    missing = (line for line in lines if line not in text)
    allowed = int(len(lines) * (1 - _NEARLY))
    return next(islice(missing, allowed, None), None) is None
