"""The queue of candidates to be. Whatever the log already holds is skipped."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import anyio

from calibforge.clues.steering import next_domain
from calibforge.config import ClueSettings
from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import digest
from calibforge_sandbox.task import Task, task_name


@dataclass(frozen=True)
class Newcomer:
    id: str
    clue: ev.Clue
    imported: Task | TaskError | None = None


@dataclass(frozen=True)
class NeedsClues:
    domain: str


class Intake:
    def __init__(
        self,
        reader: LogReader,
        clues: Iterable[ev.Clue],
        imports: Iterable[Path],
        invent: ClueSettings | None,
    ) -> None:
        """With `invent`, it never runs dry."""
        self._reader = reader
        self._invent = invent
        self._seen: set[str] = {row[0] for row in reader.query("SELECT id FROM candidates")}
        self._added = deque(queued.clue for queued in reader.events(ev.ClueQueued))
        self._clues = deque(clues)
        self._imports = deque(imports)
        self._invented: defaultdict[str | None, deque[ev.Clue]] = defaultdict(deque)

    def add(self, clue: ev.Clue) -> None:
        self._added.append(clue)

    def stock(self, clues: Iterable[ev.Clue]) -> None:
        for clue in clues:
            self._invented[clue.domain].append(clue)

    def is_new(self, clue: ev.Clue) -> bool:
        return clue.id not in self._seen

    def covered(self, domain: str) -> list[str]:
        rows = self._reader.query(
            "SELECT clue FROM candidates WHERE domain = ? ORDER BY opened_seq", [domain]
        )
        return [clue for (clue,) in rows]

    async def next(self) -> Newcomer | NeedsClues | None:
        """None when nothing is left. Earlier newcomers must be in the log by now."""
        if newcomer := self._first_new(self._added) or self._first_new(self._clues):
            return newcomer
        while self._imports:
            newcomer = await anyio.to_thread.run_sync(_load, self._imports.popleft())
            if newcomer.id not in self._seen:
                self._seen.add(newcomer.id)
                return newcomer
        if not self._invent:
            return None
        rows = self._reader.query("SELECT domain, status, count(*) FROM candidates GROUP BY domain, status")
        domain = next_domain(self._invent.mix, Counter({(domain, status): n for domain, status, n in rows}))
        return self._first_new(self._invented[domain]) or NeedsClues(domain)

    def _first_new(self, clues: deque[ev.Clue]) -> Newcomer | None:
        while clues:
            if self.is_new(clue := clues.popleft()):
                self._seen.add(clue.id)
                return Newcomer(clue.id, clue)
        return None


def _load(folder: Path) -> Newcomer:
    name = task_name(folder).encode(errors="replace").decode()
    clue = ev.Clue(text=f"imported task {name}")
    try:
        task = Task.load(folder)
        "".join(task.files).encode()
    except (TaskError, UnicodeEncodeError) as error:
        problem = error if isinstance(error, TaskError) else TaskError("a file's name is not UTF-8")
        return Newcomer(ev.candidate_id(name, f"{name} {problem}"), clue, problem)
    return Newcomer(ev.candidate_id(name, f"{name} {digest(task.files)}"), clue, task)
