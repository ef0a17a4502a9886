"""Taking a run folder and connecting to the engine, for the daemon and for `eval` alike."""

import hashlib
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from calibforge.log.bus import Bus, open_bus
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge_sandbox.sandbox import Sandboxes, open_sandboxes
from calibforge_sandbox.settings import SandboxSettings


@dataclass(frozen=True)
class Session:
    bus: Bus
    reader: LogReader
    sandboxes: Sandboxes


@asynccontextmanager
async def open_session(folder: RunFolder, settings: SandboxSettings) -> AsyncIterator[Session]:
    _allow_many_connections()
    async with AsyncExitStack() as stack:
        stack.enter_context(folder.claim())
        bus = await stack.enter_async_context(open_bus(folder))
        reader = stack.enter_context(LogReader(folder))
        yield Session(
            bus, reader, await stack.enter_async_context(open_sandboxes(settings, owner_of(reader)))
        )


def _allow_many_connections() -> None:
    """Each rollout holds a few sockets, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, max(soft, 65_536)), hard))


def owner_of(reader: LogReader) -> str:
    """The label on a run's containers. A copy of the folder is another run, and must not sweep this one's."""
    place = reader.folder.path.stat()
    return hashlib.sha256(f"{reader.run_id()} {place.st_ino}".encode()).hexdigest()[:12]
