"""Putting an export in place, whole, and never over anything that an export did not write."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from calibforge.errors import UsageError, WorkFailed

RECEIPT = ".calibforge-export"
"""The digest of each file that was written. Only those files, unchanged, are ever replaced."""


@contextmanager
def staged_folder(out: Path) -> Iterator[Path]:
    """Yields an empty folder, which becomes `out` if the block ends well."""
    out = Path(os.path.realpath(out))
    if Path.cwd().is_relative_to(out) or os.path.ismount(out):
        raise UsageError(f"{out} is in use, and an export replaces its whole folder; name a folder inside it")
    with _scratch_beside(out) as scratch:
        _require_our_folder(out)
        (staging := scratch / "new").mkdir()
        yield staging
        _write_receipt(staging / RECEIPT, _contents(staging))
        _require_our_folder(out)
        if out.exists():
            out.rename(scratch / "old")
        try:
            staging.rename(out)
        finally:
            if not out.exists() and (scratch / "old").exists():
                (scratch / "old").rename(out)


def names_beside(out: Path) -> dict[str, str]:
    """What a folder's files are called when the training data alone takes the name `out`."""
    return {
        "test.jsonl": f"{out.stem}.test{out.suffix}",
        "README.md": f"{out.stem}.README.md",
        "train.jsonl": out.name,
    }


@contextmanager
def staged_files(out: Path) -> Iterator[Path]:
    """Yields an empty folder, whose files take `names_beside(out)` if the block ends well."""
    out = Path(os.path.realpath(out))
    receipt, names = out.with_name(f".{out.name}{RECEIPT}"), names_beside(out)
    targets = {name: out.with_name(name) for name in names.values()}
    with _scratch_beside(out) as staging:
        _require_ours(targets, receipt, empty_is_free=True)
        yield staging
        made = {name: staging / staged for staged, name in names.items() if (staging / staged).exists()}
        _write_receipt(staging / RECEIPT, made)
        _require_ours(targets, receipt, empty_is_free=True)
        for name, target in targets.items():
            if name in made:
                made[name].replace(target)
            else:
                target.unlink(missing_ok=True)
        (staging / RECEIPT).replace(receipt)


@contextmanager
def _scratch_beside(out: Path) -> Iterator[Path]:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".partial-export-", dir=out.parent)
    except OSError as error:
        raise UsageError(f"cannot write in {out.parent}: {error.strerror}") from error
    with scratch as path:
        try:
            yield Path(path)
        except OSError as error:
            raise WorkFailed(f"cannot write {out}: {error.strerror}") from error


def _require_our_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file, and this format needs a folder; choose another --out")
    _require_ours(_contents(out), out / RECEIPT)


def _require_ours(paths: Mapping[str, Path], receipt: Path, empty_is_free: bool = False) -> None:
    try:
        written = dict(json.loads(receipt.read_bytes()))
    except (OSError, ValueError, TypeError):
        written = {}
    for name, path in paths.items():
        if not os.path.lexists(path) or (empty_is_free and path.is_file() and not path.stat().st_size):
            continue
        if name not in written or written[name] != _digest(path):
            cause = "has changed since it was exported" if name in written else "was not written by an export"
            raise UsageError(f"{path} {cause}, so it is left alone; move it, or choose another --out")


def _contents(folder: Path) -> dict[str, Path]:
    """Every file and link, by its path inside the folder."""
    found = {}
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        for name in [*files, *links]:
            found[os.path.join(parent, name)[len(str(folder)) + 1 :]] = Path(parent, name)
    found.pop(RECEIPT, None)
    return found


def _write_receipt(receipt: Path, paths: Mapping[str, Path]) -> None:
    receipt.write_text(json.dumps({name: _digest(paths[name]) for name in sorted(paths)}, indent=0) + "\n")


def _digest(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if not path.is_file():
        return "not a file"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
