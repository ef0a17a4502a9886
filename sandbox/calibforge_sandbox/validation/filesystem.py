"""Listing and fetching a sandbox's files, and telling the task's own from installed software."""

import io
import os
import re
import stat
import tarfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from calibforge_sandbox.files import MAX_FILES, MEGABYTE
from calibforge_sandbox.shell import Shell, quote

_SECONDS = 600
_LISTING_BYTES = 128 * MEGABYTE
_NEVER = ("/proc", "/sys", "/dev")
_LIBRARIES = ("/usr/lib", "/usr/share", "/usr/include", "/usr/local/lib", "/var/lib/dpkg")
_SOFTWARE = re.compile(
    r"/(usr/(?!local/(s?bin|etc|src)/|src/)|s?bin/|lib\w*/|var/(cache|lib/(dpkg|apt))/|etc/ssl/certs/)"
    r"|.*/(site-packages|node_modules|__pycache__|\.cache/(pip|uv|go-build)|\.(npm|cargo|rustup|m2)|conda\w*)/"
)
_SYSTEM = ("/usr/", "/etc/", "/var/log/")


class Stamp(NamedTuple):
    size: int
    modified: float
    mode: int


Listing = Mapping[str, Stamp]


def is_software(path: str) -> bool:
    """Whether package managers, rather than people, usually put files here."""
    return bool(_SOFTWARE.match(path))


def is_system(path: str) -> bool:
    return path.startswith(_SYSTEM) or is_software(path)


def words(paths: Iterable[str]) -> bytes:
    """Paths as shell words. They are bytes because a name need not be UTF-8."""
    return b" ".join(quote(os.fsencode(path)) for path in paths)


async def list_files(shell: Shell, *, libraries: bool) -> Listing:
    """The regular files that this shell's user can read. Empty if the image has no GNU find."""
    pruned = " -o ".join(f"-path {folder}" for folder in (_NEVER if libraries else _NEVER + _LIBRARIES))
    command = rf"find / \( {pruned} \) -prune -o -type f -readable -printf '%s %T@ %m %p\0' 2>/dev/null"
    result = await shell.run(command, _SECONDS, limit=_LISTING_BYTES)
    return {
        os.fsdecode(path): Stamp(int(size), float(modified), stat.S_IFREG | int(mode, 8))
        for size, modified, mode, path in re.findall(rb"(\d+) (-?[\d.]+) ([0-7]+) (/[^\0]*)\0", result.data)
    }


def within(paths: Iterable[str], listing: Listing, max_bytes: int, max_files: int = MAX_FILES) -> list[str]:
    """As many of `paths` as fit, in order."""
    chosen: list[str] = []
    for path in paths:
        if listing[path].size <= max_bytes and len(chosen) < max_files:
            max_bytes -= listing[path].size
            chosen.append(path)
    return chosen


async def fetch(shell: Shell, paths: list[str], listing: Listing) -> dict[str, bytes]:
    """The content of those `paths` that can still be read."""
    if not paths:
        return {}
    command = b"printf '%%s\\0' %s | tar -cPf - --hard-dereference --no-recursion --null -T - 2>/dev/null"
    limit = sum(listing[path].size + 4096 for path in paths) + 16 * MEGABYTE
    result = await shell.run(command % words(paths), _SECONDS, limit=limit)
    files = {}
    with suppress(tarfile.TarError), tarfile.open(fileobj=io.BytesIO(result.data), mode="r:") as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                files[member.name] = content.read()
    return files
