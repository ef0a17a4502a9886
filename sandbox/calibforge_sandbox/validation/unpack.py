"""What a file holds inside compression, archives, git's object store, base64 and hex."""

import base64
import bz2
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress

from calibforge_sandbox.files import MEGABYTE

Route = tuple[str, ...]
"""How to get from a file to a piece of its content, outermost step first."""
Pieces = Iterator[tuple[str, bytes]]

PIECE_BYTES = 32 * MEGABYTE
_DEPTH = 5
_BASE64 = re.compile(
    rb"(?<![\w+/-])(?:(?:[\w+/-]{60,}+\s++)+[\w+/-]*+|[\w+/-]{16,}+|\A[\w+/-]{3,}+(?==*\s*\Z))"
)
_HEX = re.compile(rb"(?:[0-9a-fA-F]{2})+")
_TEXT = re.compile(rb"[\t\n\r -~\x80-\xff]+")
_PACK = re.compile(rb"(?:\A|\A# v\d git bundle\n(?:.+\n)*\n)(?=PACK\0\0\0\x02)")


def unpack(data: bytes, route: Route = ()) -> Iterator[tuple[Route, bytes]]:
    """`data` itself, and then each piece of it, lazily."""
    yield route, data
    if len(route) < _DEPTH:
        for step, piece in _pieces(data):
            yield from unpack(piece, (*route, step))


def _pieces(data: bytes) -> Pieces:
    # Damaged files are a task's ordinary material, and each decoder has errors of its own.
    with suppress(Exception):
        yield from (_decoder(data) or _encoded_text)(data)


def _decoder(data: bytes) -> Callable[[bytes], Pieces] | None:
    if data.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"x\x01", b"x\x9c", b"x\xda")):
        return _decompressed
    if data.startswith(b"PK\3\4"):
        return _zip_members
    if data[257:262] == b"ustar":
        return _tar_members
    return _git_objects if _PACK.match(data) else None


def _decompressed(data: bytes) -> Pieces:
    if data.startswith(b"BZh"):
        yield "bzip2", bz2.BZ2Decompressor().decompress(data, PIECE_BYTES)
    elif data.startswith(b"\xfd"):
        yield "xz", lzma.LZMADecompressor(memlimit=128 * MEGABYTE).decompress(data, PIECE_BYTES)
    else:
        content = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS).decompress(data, PIECE_BYTES)
        if header := re.match(rb"(blob|commit|tag) \d+\0", content):
            yield "git history", content[header.end() :]
        else:
            yield "gzip" if data.startswith(b"\x1f") else "zlib", content


def _zip_members(data: bytes) -> Pieces:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            with archive.open(member) as content:
                yield f"zip member {member.filename}", content.read(PIECE_BYTES)


def _tar_members(data: bytes) -> Pieces:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield f"tar member {member.name}", content.read(PIECE_BYTES)


def _git_objects(data: bytes) -> Pieces:
    # Few images hold a pack, and dulwich is slow to import.
    from dulwich.object_format import SHA1
    from dulwich.pack import PackData, PackInflater

    pack = io.BytesIO(_PACK.sub(b"", data, count=1))
    with PackData("pack", SHA1, file=pack) as objects:
        for item in PackInflater.for_pack_data(objects):
            yield "git history", item.as_raw_string()


def _encoded_text(data: bytes) -> Pieces:
    for run in _BASE64.finditer(data):
        digits = b"".join(run[0].split())
        if _HEX.fullmatch(digits) and _is_meaningful(content := bytes.fromhex(digits.decode())):
            yield "hex", content
        # A last digit on its own cannot be decoded, and surplus padding is ignored.
        elif _is_meaningful(
            content := base64.urlsafe_b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + b"==")
        ):
            yield "base64", content


def _is_meaningful(content: bytes) -> bool:
    """Most runs of letters are names or hashes, and decode to noise."""
    start = content[:12]
    return bool(
        _decoder(content) or (_TEXT.fullmatch(start) and "\ufffd" not in start.decode(errors="replace")[:-1])
    )
