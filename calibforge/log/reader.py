"""Reading a run's log. Any number of readers may do so while a daemon writes, and none can slow it."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar, cast

from calibforge.errors import UsageError
from calibforge.log.events import KINDS, MILESTONE_KINDS, AnyEvent, Manifest, Record
from calibforge.log.folder import RunFolder, require_known_format
from calibforge_agents.records import ChatMessage
from calibforge_sandbox.files import File

E = TypeVar("E", bound=AnyEvent)
_PAGE = 1000


@dataclass(frozen=True, slots=True)
class CandidateRow:
    id: str
    opened_seq: int
    opened_at: float
    clue: str
    domain: str | None
    status: Literal["open", "retained", "discarded"]
    finished: bool
    """Discarded, or retained and distilled."""
    revision: int
    rounds: int
    validated: bool
    """Whether any revision was valid."""
    draft_seq: int | None
    """The `seq` of its latest `drafted` event."""
    decided_at: float | None
    reason: str | None


@dataclass(frozen=True, slots=True)
class SpendRow:
    day: str
    candidate: str
    role: str
    model: str
    calls: int
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    usd: float
    last_at: float


class LogReader:
    """No method leaves a cursor open, so a slow caller never holds back the log's checkpoints."""

    def __init__(self, folder: RunFolder) -> None:
        if not folder.log.is_file():
            raise UsageError(f"there is no run in {folder.path}; {folder.how_to_find_a_run()}")
        self.folder = folder
        self._address = f"{folder.log.resolve().as_uri()}?mode=ro"
        self._idle: list[sqlite3.Connection] = []
        try:
            version = self.query("PRAGMA user_version")[0][0]
        except sqlite3.DatabaseError as error:
            raise UsageError(f"cannot read {folder.log}: {error}") from error
        require_known_format(version, folder.log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().close()

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Rows of any query against `schema.sql`."""
        # Threads must not share a connection: while one reads, the others would see its old snapshot.
        try:
            database = self._idle.pop()
        except IndexError:
            database = sqlite3.connect(self._address, uri=True, check_same_thread=False)
        try:
            return database.execute(sql, parameters).fetchall()
        finally:
            self._idle.append(database)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """For a reader that one thread has to itself: queries inside see one moment of the log.

        Keep it brief, as checkpoints cannot pass it.
        """
        self.query("BEGIN")
        try:
            yield
        finally:
            self.query("ROLLBACK")

    def run_id(self) -> str:
        return str(self.query("SELECT id FROM run")[0][0])

    def last_seq(self) -> int:
        return int(self.query("SELECT coalesce(max(seq), 0) FROM events")[0][0])

    def page(
        self, after: int = 0, *, candidate: str | None = None, kinds: Collection[str] = (), limit: int = _PAGE
    ) -> list[Record]:
        """Up to `limit` records with `seq > after`, in order."""
        matching, parameters = _matching(after, candidate, kinds)
        seqs = f"{matching} ORDER BY seq LIMIT ?"
        rows = self.query(
            f"SELECT seq, at, kind, body FROM events WHERE seq IN ({seqs}) ORDER BY seq", [*parameters, limit]
        )
        return [Record(seq, at, KINDS[kind].model_validate_json(body)) for seq, at, kind, body in rows]

    def before_last(self, count: int, *, candidate: str | None = None, kinds: Collection[str] = ()) -> int:
        """The `after` that leaves the last `count` matching records."""
        matching, parameters = _matching(0, candidate, kinds)
        rows = self.query(f"{matching} ORDER BY seq DESC LIMIT 1 OFFSET ?", [*parameters, count])
        return int(rows[0][0]) if rows else 0

    def records(
        self, after: int = 0, *, candidate: str | None = None, kinds: Collection[str] = ()
    ) -> Iterator[Record]:
        while page := self.page(after, candidate=candidate, kinds=kinds):
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1].seq

    def events(self, kind: type[E], candidate: str | None = None) -> Iterator[E]:
        name = kind.model_fields["kind"].default
        return (cast(E, record.event) for record in self.records(candidate=candidate, kinds=[name]))

    def latest(self, kind: type[E]) -> E | None:
        name = kind.model_fields["kind"].default
        rows = self.query("SELECT body FROM events WHERE kind = ? ORDER BY seq DESC LIMIT 1", [name])
        return cast(E, kind.model_validate_json(rows[0][0])) if rows else None

    def milestones(self, candidate: str) -> list[Record]:
        """A candidate's history, without its transcripts and per-call spend."""
        return list(self.records(candidate=candidate, kinds=MILESTONE_KINDS))

    def transcript(self, candidate: str | None, attempt: int, skip: int = 0) -> list[ChatMessage]:
        sql = "SELECT body FROM events WHERE candidate IS ? AND kind = 'message' AND attempt = ? ORDER BY seq"
        rows = self.query(f"{sql} LIMIT -1 OFFSET ?", [candidate, attempt, skip])
        return [json.loads(body)["message"] for (body,) in rows]

    def blob(self, digest: str) -> bytes:
        return bytes(self.query("SELECT data FROM blobs WHERE digest = ?", [digest])[0][0])

    def files(self, manifest: Manifest) -> dict[str, File]:
        return {name: File(self.blob(digest), mode) for name, (digest, mode) in manifest.items()}

    def candidates(self) -> list[CandidateRow]:
        """Oldest first."""
        return [CandidateRow(*row) for row in self.query("SELECT * FROM candidates ORDER BY opened_seq")]

    def spend(self, candidate: str | None = None) -> list[SpendRow]:
        where, parameters = ("", []) if candidate is None else ("WHERE candidate = ?", [candidate])
        return [SpendRow(*row) for row in self.query(f"SELECT * FROM spend {where}", parameters)]


def _matching(after: int, candidate: str | None, kinds: Collection[str]) -> tuple[str, list[object]]:
    where, parameters = "seq > ?", cast(list[object], [after])
    if candidate is not None:
        where += " AND candidate = ?"
        parameters.append(candidate)
    if kinds:
        where += f" AND kind IN ({', '.join('?' * len(kinds))})"
        parameters += kinds
    index = "INDEXED BY events_by_candidate" if candidate is not None else ""
    return f"SELECT seq FROM events {index} WHERE {where}", parameters
