"""A folder held in memory, and its ways to and from disks and tar archives."""

import hashlib
import io
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import pathspec

from calibforge_sandbox.errors import TaskError

MEGABYTE = 1 << 20
MAX_FILES = 20_000
PLAIN = stat.S_IFREG | 0o644
EXECUTABLE = stat.S_IFREG | 0o755
DIRECTORY = stat.S_IFDIR | 0o755


@dataclass(frozen=True)
class File:
    """A regular file, an empty directory, or a symbolic link whose target is `data`."""

    data: bytes
    mode: int = PLAIN

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def regular(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def binary(self) -> bool:
        return b"\0" in self.data

    @property
    def text(self) -> str:
        return self.data.decode("utf-8-sig", "replace")


Files = Mapping[str, File]


def digest(files: Files) -> str:
    listing = "".join(f"{path}\0{file.mode}\0{file.digest}\0" for path, file in sorted(files.items()))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()


def under(files: Files, folder: str) -> dict[str, File]:
    """The files inside `folder`, with paths relative to it."""
    prefix = f"{folder}/"
    return {path.removeprefix(prefix): file for path, file in files.items() if path.startswith(prefix)}


def folders_of(names: Iterable[str]) -> set[str]:
    """Every folder above one of these relative paths, `.` included."""
    return {str(parent) for name in names for parent in PurePosixPath(name).parents} | {"."}


def ignore_rules(source: str, patterns: Iterable[str]) -> pathspec.GitIgnoreSpec:
    try:
        return pathspec.GitIgnoreSpec.from_lines(patterns)
    except ValueError as error:
        raise TaskError(f"{source}: {error}") from error


def read_folder(
    root: Path, max_bytes: int, keep_link: Callable[[str], bool] = lambda name: False
) -> dict[str, File]:
    """Read a tree. Links must stay inside it, and are followed unless `keep_link` says otherwise."""
    root = root.resolve()
    entries: dict[str, tuple[Path, int]] = {}
    total = 0
    pending = [(path, path.name) for path in root.iterdir() if path.name != ".git"]
    while pending:
        path, name = pending.pop()
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
            raise TaskError(f"{name} links to {path.readlink()}, outside the task")
        info = path.lstat() if keep_link(name) else path.stat()
        if stat.S_ISDIR(info.st_mode) and (children := list(path.iterdir())):
            pending += [(child, f"{name}/{child.name}") for child in children]
        else:
            entries[name] = (path, info.st_mode)
            total += info.st_size
        _check_size(len(entries) + len(pending), total, max_bytes)
    return {name: _read_entry(name, *entry) for name, entry in sorted(entries.items())}


def _read_entry(name: str, path: Path, mode: int) -> File:
    if stat.S_ISLNK(mode):
        return File(os.fsencode(path.readlink()), stat.S_IFLNK | 0o777)
    if stat.S_ISDIR(mode):
        return File(b"", DIRECTORY)
    if not stat.S_ISREG(mode):
        raise TaskError(f"{name} is a device, pipe or socket")
    return File(path.read_bytes(), stat.S_IFREG | mode & 0o777)


def _check_size(count: int, total: int, max_bytes: int) -> None:
    if count > MAX_FILES:
        raise TaskError(f"there are more than {MAX_FILES:,} files")
    if total > max_bytes:
        raise TaskError(f"the files exceed the limit of {max_bytes // MEGABYTE} MB")


def write_folder(files: Files, target: Path, scratch: Path | None = None) -> None:
    """Create `target` all at once: it is assembled in `scratch` (same disk), then renamed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=scratch or target.parent))
    try:
        # Links come last, so that no file is ever written through one.
        for name, file in sorted(files.items(), key=lambda item: stat.S_ISLNK(item[1].mode)):
            path = staging / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if file.regular:
                path.write_bytes(file.data)
                path.chmod(stat.S_IMODE(file.mode))
            elif stat.S_ISDIR(file.mode):
                path.mkdir(exist_ok=True)
            else:
                path.symlink_to(os.fsdecode(file.data))
        staging.chmod(0o755)
        staging.rename(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def to_tar(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, file in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.mode = stat.S_IMODE(file.mode)
            if file.regular:
                member.size = len(file.data)
            elif stat.S_ISDIR(file.mode):
                member.type = tarfile.DIRTYPE
            else:
                member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(file.data)
            archive.addfile(member, io.BytesIO(file.data))
    return buffer.getvalue()


def from_tar(data: bytes, max_bytes: int) -> dict[str, File]:
    """Unpack an archive made in a sandbox. Links, devices and paths that leave it are refused."""
    files: dict[str, File] = {}
    total = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:", errors="strict") as archive:
            for member in archive:
                path = PurePosixPath(member.name)
                if path.is_absolute() or ".." in path.parts or "\0" in member.name:
                    raise TaskError(f"{member.name} leaves its folder")
                total += member.size
                _check_size(len(files), total, max_bytes)
                if member.isdir():
                    files[str(path)] = File(b"", DIRECTORY)
                elif (member.isfile() or member.islnk()) and (content := archive.extractfile(member)):
                    total += member.islnk() * len(body := content.read())
                    _check_size(len(files), total, max_bytes)
                    files[str(path)] = File(body, EXECUTABLE if member.mode & 0o100 else PLAIN)
                else:
                    raise TaskError(f"{path} is a link or special file; only regular files can be taken")
    except (tarfile.TarError, KeyError, UnicodeError) as error:
        raise TaskError(f"the files cannot be read: {error}") from error
    parents = folders_of(files)
    return {name: file for name, file in files.items() if name not in parents}
