"""The layout of a run folder, and the lock that gives it to one daemon."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from calibforge.errors import UsageError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def log(self) -> Path:
        return self.path / "events.sqlite"

    @property
    def tasks(self) -> Path:
        return self.path / "tasks"

    @property
    def inbox(self) -> Path:
        """Requests to the daemon. Only the folder's owner can write here."""
        return self.path / "inbox"

    @property
    def cache(self) -> Path:
        """What can be deleted and made again from the log."""
        return self.path / "cache"

    @property
    def _lock(self) -> Path:
        return self.path / "daemon.lock"

    def how_to_find_a_run(self) -> str:
        """Advice for when this folder holds no log."""
        if self.inbox.exists():
            return "`calibforge run` starts one, with the clues that wait there"
        nearby = [self.path.parent, *sorted(self.path.glob("*/")), Path(), *sorted(Path("runs").glob("*/"))]
        runs = dict.fromkeys(str(path) for path in nearby if os.path.isfile(RunFolder(path).log))
        return "name its folder with --dir" + (f", such as {' or '.join(list(runs)[:3])}" if runs else "")

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Create the folder and hold it. The kernel lets go when the process dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self._lock.open("a")
        except OSError as error:
            raise UsageError(f"cannot use {self.path} as the run folder: {error.strerror}") from error
        with lock:
            # `in_use` holds the lock for an instant, so one refusal proves nothing.
            if not any(_try_lock(lock.fileno(), fcntl.LOCK_EX, pause) for pause in (0, 0.02, 0.05, 0.1)):
                raise UsageError(
                    f"another daemon is already running in {self.path}; `calibforge attach` shows it"
                )
            yield

    @property
    def in_use(self) -> bool:
        """Whether a daemon is running here now."""
        if not self._lock.exists():
            return False
        with self._lock.open() as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)


def _try_lock(descriptor: int, mode: int, after_seconds: float = 0) -> bool:
    time.sleep(after_seconds)
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def require_known_format(version: int, log: Path) -> None:
    if version != FORMAT_VERSION:
        raise UsageError(
            f"{log} has format {version}, and this CalibForge reads format {FORMAT_VERSION}. "
            + ("Upgrade CalibForge" if version > FORMAT_VERSION else "It is not a CalibForge log")
        )
