"""The live event stream. `follow` is the public API, and `attach` is built on the same cursor."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import anyio
import anyio.to_thread

from calibforge.errors import UsageError
from calibforge.log.events import KINDS, Record
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader

POLL_SECONDS = 0.05


@dataclass
class Cursor:
    """A place in the log. Reading moves it on, so no matching event is missed or seen twice."""

    reader: LogReader
    after: int = 0
    candidate: str | None = None
    kinds: Collection[str] = ()

    def read(self, limit: int = 1000) -> list[Record]:
        end = self.reader.last_seq()
        if end <= self.after:
            return []
        page = self.reader.page(self.after, candidate=self.candidate, kinds=self.kinds, limit=limit)
        last = page[-1].seq if page else 0
        self.after = last if len(page) == limit else max(last, end)
        return page


def require_kinds(kinds: Collection[str]) -> None:
    for kind in kinds:
        if kind not in KINDS:
            raise UsageError(f"there is no event kind {kind!r}; choose from {', '.join(KINDS)}")


async def pages(cursor: Cursor, wait: bool) -> AsyncGenerator[list[Record], None]:
    """An empty page means that the cursor has caught up. Without `wait`, ends where the log ends now."""
    end = cursor.reader.last_seq()
    while wait or cursor.after < end:
        yield (page := await anyio.to_thread.run_sync(cursor.read))
        if wait and not page:
            await anyio.sleep(POLL_SECONDS)


async def follow(
    run_dir: str | PathLike[str],
    *,
    since: int = 0,
    candidate: str | None = None,
    kinds: Collection[str] = (),
    wait: bool = True,
) -> AsyncGenerator[Record, None]:
    """Yield each event with `seq > since`, in order and once, through any restart of the daemon.

    With `wait=False` it ends at the end of the log. Raises UsageError for an unknown kind, or a
    folder that holds no run.
    """
    require_kinds(kinds)
    with LogReader(RunFolder(Path(run_dir))) as reader:
        async with aclosing(pages(Cursor(reader, since, candidate, kinds), wait)) as stream:
            async for page in stream:
                for record in page:
                    yield record
