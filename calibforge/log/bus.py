"""The event bus. An event is on disk before anyone sees it."""

import json
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import aiosqlite
import anyio
import structlog

from calibforge.errors import WorkFailed
from calibforge.log.events import AnyEvent, Manifest, Record
from calibforge.log.folder import FORMAT_VERSION, RunFolder
from calibforge.log.reader import LogReader
from calibforge_sandbox.files import File, Files

_FULL_DISK_WAIT_SECONDS = 5


@dataclass
class _Batch:
    records: list[Record] = field(default_factory=list)
    blobs: dict[str, bytes] = field(default_factory=dict)
    stored: anyio.Event = field(default_factory=anyio.Event)


class Bus:
    """Events that arrive during one commit share the next. Only the writer task ever opens a
    transaction, so a cancelled publisher cannot leave one half done.
    """

    def __init__(self, database: aiosqlite.Connection, last_seq: int) -> None:
        self._database = database
        self._last_seq = last_seq
        self._batch = _Batch()
        self._wake = anyio.Event()
        self._closing = False
        self._subscribers: list[Callable[[Record], None]] = []

    def subscribe(self, subscriber: Callable[[Record], None]) -> None:
        """`subscriber` sees each later event, in order, once it is stored. It must not block."""
        self._subscribers.append(subscriber)

    def post(self, event: AnyEvent) -> Record:
        """Queue an event without waiting. Events posted with no `await` between them are stored together."""
        self._last_seq += 1
        self._batch.records.append(record := Record(self._last_seq, time.time(), event))
        self._wake.set()
        return record

    async def publish(self, *events: AnyEvent) -> Record:
        """Store the events in one transaction. Returns the last, once every subscriber has seen them."""
        records = [self.post(event) for event in events]
        await self._batch.stored.wait()
        return records[-1]

    def keep(self, files: Iterable[File]) -> None:
        """Store contents no later than the next event, which can then name them by digest."""
        self._batch.blobs |= {file.digest: file.data for file in files}

    def keep_folder(self, files: Files) -> Manifest:
        self.keep(files.values())
        return {name: (file.digest, file.mode) for name, file in sorted(files.items())}

    async def _write_batches(self) -> None:
        with anyio.CancelScope(shield=True):
            while self._batch.records or not self._closing:
                await self._wake.wait()
                batch, self._batch, self._wake = self._batch, _Batch(), anyio.Event()
                await self._store(batch)
                for record in batch.records:
                    for subscriber in self._subscribers:
                        subscriber(record)
                batch.stored.set()

    async def _store(self, batch: _Batch) -> None:
        rows = [to_row(record) for record in batch.records]
        while True:
            try:
                if batch.blobs:
                    await self._database.executemany(
                        "INSERT OR IGNORE INTO blobs VALUES (?, ?)", batch.blobs.items()
                    )
                await self._database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
                return await self._database.commit()
            except sqlite3.OperationalError as error:
                await self._database.rollback()
                if self._closing:
                    raise WorkFailed(f"cannot write the event log: {error}") from error
                structlog.get_logger().error("cannot write the event log; work waits", cause=str(error))
                await anyio.sleep(_FULL_DISK_WAIT_SECONDS)


def to_row(record: Record) -> tuple[int, float, str, str | None, int | None, str]:
    event = record.event
    attempt = getattr(event, "attempt", None)
    # pydantic's own encoder raises on a lone surrogate, as from a file name that is not UTF-8.
    body = json.dumps(event.model_dump(), ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    return record.seq, record.at, event.kind, event.candidate, attempt, body.decode()


def create_log(path: Path) -> None:
    """Made under another name and renamed, so that no reader or crash meets half a schema."""
    partial = path.with_suffix(".partial")
    for leftover in path.parent.glob(f"{partial.name}*"):
        leftover.unlink()
    schema = resources.files(__package__).joinpath("schema.sql").read_text()
    with closing(sqlite3.connect(partial)) as database:
        database.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
        database.execute("PRAGMA journal_mode = WAL")
    partial.rename(path)


@asynccontextmanager
async def open_bus(folder: RunFolder) -> AsyncIterator[Bus]:
    """The caller must have claimed the folder. All that was posted is stored before this ends."""
    if not folder.log.exists():
        create_log(folder.log)
    with LogReader(folder) as reader:
        last_seq = reader.last_seq()
    database = await aiosqlite.connect(folder.log)
    try:
        await database.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864;")
        bus = Bus(database, last_seq)
        async with anyio.create_task_group() as group:
            group.start_soon(bus._write_batches)
            try:
                yield bus
            finally:
                bus._closing = True
                bus._wake.set()
    finally:
        with anyio.CancelScope(shield=True):
            await database.close()
