"""Stories in compressed chunks. The browser unpacks a chunk only when one of its stories is opened."""

import base64
import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import anyio
import anyio.to_process
import orjson

from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge.monitoring.story import DiffLimits, Story, tell

CHUNK = 25
LARGE_RUN = 1000
"""With more candidates, first drafts are listed without their text, and several processes share the work."""
_MAX_PROCESSES = 8


@dataclass(frozen=True)
class Chunk:
    stories: str
    rows: list[list[object]]
    """What the task table lists and searches, in the order that report.js reads."""


def pack(value: object) -> str:
    return base64.b64encode(zlib.compress(orjson.dumps(value), level=3)).decode()


async def pack_stories(folder: RunFolder, ids: Sequence[str], advance: Callable[[], None]) -> list[Chunk]:
    """`advance` is called once for each candidate."""
    large, chunks = len(ids) > LARGE_RUN, {}
    processes = anyio.CapacityLimiter(min(_MAX_PROCESSES, os.cpu_count() or 1))

    async def pack_from(start: int) -> None:
        some = ids[start : start + CHUNK]
        if large:
            chunks[start] = await anyio.to_process.run_sync(
                _pack_chunk, folder, some, DiffLimits(first_draft=0), cancellable=True, limiter=processes
            )
        else:
            chunks[start] = _pack_chunk(folder, some, DiffLimits(first_draft=200))
        for _ in some:
            advance()

    async with anyio.create_task_group() as group:
        for start in range(0, len(ids), CHUNK):
            group.start_soon(pack_from, start)
    return [chunks[start] for start in sorted(chunks)]


def _pack_chunk(folder: RunFolder, ids: Sequence[str], limits: DiffLimits) -> Chunk:
    with LogReader(folder) as reader, reader.snapshot():
        stories = [tell(reader, candidate, limits) for candidate in ids]
    return Chunk(pack(stories), [_row(story) for story in stories])


def _row(story: Story) -> list[object]:
    outcomes = [chapter.outcome for chapter in story.revisions if chapter.outcome]
    return [
        story.id,
        story.status,
        story.domain,
        story.tags,
        story.clue,
        story.instruction,
        outcomes,
        story.usd,
    ]
