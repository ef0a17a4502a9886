"""Files into and out of a sandbox, through its shell."""

import os
import posixpath
import shlex
import stat
from collections.abc import Iterator

from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import MEGABYTE, File, Files, from_tar
from calibforge_sandbox.shell import Shell, quote

_CHUNK_BYTES = MEGABYTE


class TransferError(TaskError):
    """A path in the sandbox is missing, unreadable, unwritable or too large."""


async def read_file(shell: Shell, path: str, max_bytes: int) -> bytes:
    """The file's exact bytes, never truncated."""
    name = shlex.quote(path)
    command = f"[[ -f {name} ]] || {{ echo no such file; exit 1; }}; head -c {max_bytes + 1} < {name}"
    result = await shell.run(command, limit=max_bytes + 1000)
    if not result.ok:
        raise TransferError(f"cannot read {path}: {result.output[-300:].strip()}")
    if len(result.data) > max_bytes:
        raise TransferError(f"{path} is larger than {max_bytes:,} bytes")
    return result.data


async def write_file(shell: Shell, path: str, data: bytes) -> None:
    """Write in place, so that an existing file keeps its owner and mode."""
    folder = quote(os.fsencode(posixpath.dirname(path) or "."))
    name = quote(os.fsencode(path))
    # Opening a named pipe would block.
    is_writable = b"[[ -f %s || ! -e %s ]] || ! echo not a regular file" % (name, name)
    make_folder = b"[[ -d %s ]] || mkdir -p -- %s" % (folder, folder)
    await _run_all(shell, [is_writable, make_folder, *_writes(path, data)], path)


async def upload(shell: Shell, files: Files, folder: str, *, replace: bool = False, then: str = "") -> None:
    """Put `files` in `folder`; with `replace`, as its only content. `then` is a command to finish with."""
    paths = {posixpath.join(folder, name): file for name, file in files.items()}
    folders = {path if stat.S_ISDIR(file.mode) else posixpath.dirname(path) for path, file in paths.items()}
    name = quote(os.fsencode(folder))
    steps = [b"[[ ! -e %s && ! -L %s ]] || rm -rf -- %s" % (name, name, name)] if replace else []
    steps.append(_for_paths(b"mkdir -p", sorted({folder, *folders})))
    runnable = []
    for path, file in paths.items():
        if file.regular:
            steps += _writes(path, file.data)
            runnable += [path] * bool(file.mode & 0o100)
        elif stat.S_ISLNK(file.mode):
            steps.append(_for_paths(b"ln -sf", [os.fsdecode(file.data), path]))
    # In batches, because the arguments of one program are limited.
    steps += [
        _for_paths(b"chmod +x", runnable[start : start + 500]) for start in range(0, len(runnable), 500)
    ]
    await _run_all(shell, [*steps, then.encode() or b":"], folder)


async def download(shell: Shell, folder: str, max_bytes: int, *, tar_arguments: str = ".") -> dict[str, File]:
    """Take regular files out of the sandbox. Raises TaskError for links and past `max_bytes`."""
    archive_limit = max_bytes + 32 * MEGABYTE
    archive = f"tar -cf - {tar_arguments} 2>/dev/null | head -c {archive_limit}"
    command = f"cd -- {shlex.quote(folder)} && hash tar && {archive}"
    result = await shell.run(command, 600, limit=archive_limit)
    if not result.ok:
        raise TransferError(f"cannot read {folder}: {result.output[-300:].strip()}")
    if len(result.data) == archive_limit:
        raise TransferError(f"the files in {folder} exceed the limit of {max_bytes // MEGABYTE} MB")
    return from_tar(result.data, max_bytes)


def _for_paths(command: bytes, paths: list[str]) -> bytes:
    return b" ".join([command, b"--", *(quote(os.fsencode(path)) for path in paths)])


def _writes(path: str, data: bytes) -> Iterator[bytes]:
    # printf is a builtin, so the bytes arrive intact whatever became of the image's programs.
    for start in range(0, len(data) or 1, _CHUNK_BYTES):
        escaped = data[start : start + _CHUNK_BYTES].replace(b"\\", b"\\\\").replace(b"\0", b"\\0000")
        yield b"printf %%b %s %s %s" % (quote(escaped), b">>" if start else b">", quote(os.fsencode(path)))


async def _run_all(shell: Shell, steps: list[bytes], target: str) -> None:
    batch = bytearray()
    for number, step in enumerate(steps, 1):
        batch += step + b" || exit\n"
        if len(batch) >= _CHUNK_BYTES or number == len(steps):
            result = await shell.run(b"LC_ALL=C\n" + batch)
            if not result.ok:
                raise TransferError(f"cannot write {target}: {result.output[-300:].strip() or 'timed out'}")
            batch.clear()
