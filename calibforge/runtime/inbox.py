"""Requests to a daemon, as files in a folder that only the run's owner can write. No port is opened."""

import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from calibforge.errors import UsageError
from calibforge.log.events import Clue
from calibforge.log.folder import RunFolder
from calibforge_agents.records import Value


class Request(Value):
    action: Literal["add", "pause", "resume", "stop"]
    clue: Clue | None = None


def prepare_inbox(folder: RunFolder) -> None:
    folder.path.mkdir(parents=True, exist_ok=True)
    if os.geteuid() not in (0, owner := folder.path.stat().st_uid):
        raise UsageError(
            f"{folder.path} belongs to another user; only its owner may run or steer a daemon there"
        )
    folder.inbox.mkdir(mode=0o700, exist_ok=True)
    folder.inbox.chmod(0o700)
    os.chown(folder.inbox, owner, -1)


def send(folder: RunFolder, request: Request) -> Path:
    """Returns the request's file, which the daemon deletes once it has acted."""
    try:
        prepare_inbox(folder)
        partial = folder.inbox / f"{time.time_ns()}-{secrets.token_hex(4)}.partial"
        partial.write_text(request.model_dump_json(), encoding="utf-8")
        return partial.rename(partial.with_suffix(".json"))
    except OSError as error:
        raise UsageError(f"cannot write to {folder.inbox}: {error.strerror}") from error


def waiting(folder: RunFolder) -> Iterator[tuple[Path, Request]]:
    """Oldest first."""
    for path in sorted(folder.inbox.glob("*.json")):
        try:
            yield path, Request.model_validate_json(path.read_bytes())
        except ValidationError:
            path.rename(path.with_suffix(".unreadable"))
        except FileNotFoundError:
            continue


def drop_orders(folder: RunFolder) -> None:
    """A `stop` or `pause` that an earlier daemon never read is not meant for this one. Clues stay."""
    for path, request in waiting(folder):
        if not request.clue:
            path.unlink(missing_ok=True)
