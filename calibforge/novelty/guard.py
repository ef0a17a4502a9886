"""What the daemon asks before it pays a solver: is this draft new, and no benchmark's?"""

import hashlib
import sqlite3
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Self

import anyio

from calibforge.config import NoveltySettings
from calibforge.log.events import Drafted, Manifest, Validated
from calibforge.log.reader import LogReader
from calibforge.novelty.benchmarks import read_benchmarks
from calibforge.novelty.texts import Texts, is_compared
from calibforge_sandbox.errors import EngineUnavailable
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import Finding

if TYPE_CHECKING:
    from calibforge.novelty.contamination import BenchmarkIndex
    from calibforge.novelty.duplicates import DuplicateIndex

_LOADED_AT_ONCE = 500
_ADVICE = "Rewording is not enough: set a different problem."


class NoveltyGuard:
    """The indexes are brought up to date at the first check. One worker thread at a time touches them."""

    def __init__(self, settings: NoveltySettings, reader: LogReader) -> None:
        """Raises UsageError if a benchmark is missing, unreadable or empty."""
        self._threshold = settings.max_similarity
        self._folder = reader.folder
        self._unindexed_benchmarks = read_benchmarks(settings.benchmarks)
        self._benchmarks: BenchmarkIndex | None = None
        self._tasks: DuplicateIndex | None = None
        self._unloaded: dict[str, tuple[int | None, str | None]] = {}
        self._withdrawn: deque[str] = deque()
        self._lock = anyio.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._tasks:
            self._tasks.close()

    async def check(self, candidate: str, task: Task) -> list[Finding]:
        """Benchmark leaks, and duplicates of other candidates that are retained or open."""
        return await self._consult(candidate, task, admit=False)

    async def admit(self, candidate: str, task: Task) -> list[Finding]:
        """Check, and if nothing is found, make this the candidate's indexed revision in the same step."""
        return await self._consult(candidate, task, admit=True)

    def withdraw(self, candidate: str) -> None:
        """The candidate no longer stands in any other's way."""
        self._withdrawn.append(candidate)

    async def _consult(self, candidate: str, task: Task, admit: bool) -> list[Finding]:
        async with self._lock:
            try:
                tasks = self._tasks or await anyio.to_thread.run_sync(self._open_indexes)
                # In pieces, so that a shutdown need not wait for a large run to load.
                while self._unloaded:
                    await anyio.to_thread.run_sync(self._load_some, tasks)
                return await anyio.to_thread.run_sync(self._examine, tasks, candidate, task, admit)
            except sqlite3.OperationalError as error:
                raise EngineUnavailable(f"cannot use the index in {self._folder.cache}: {error}") from error

    def _open_indexes(self) -> "DuplicateIndex":
        from calibforge.novelty.contamination import BenchmarkIndex
        from calibforge.novelty.duplicates import DuplicateIndex

        if self._unindexed_benchmarks:
            self._benchmarks, self._unindexed_benchmarks = BenchmarkIndex(self._unindexed_benchmarks), []
        self._folder.cache.mkdir(exist_ok=True)
        tasks = DuplicateIndex(self._folder.cache / "duplicates.sqlite", self._threshold)
        stamps = tasks.stamps()
        with LogReader(self._folder) as reader:
            self._unloaded = {
                row.id: (row.draft_seq if row.status == "retained" else None, stamps.pop(row.id, None))
                for row in reader.candidates()
                if row.status != "discarded"
            }
        self._withdrawn += stamps
        self._tasks = tasks
        return tasks

    def _load_some(self, tasks: "DuplicateIndex") -> None:
        """The log decides what the index holds, as a crash may have come between their writes."""
        from calibforge.novelty.duplicates import Sketch

        batch = list(islice(self._unloaded.items(), _LOADED_AT_ONCE))
        with LogReader(self._folder) as reader, tasks.transaction():
            for candidate, (final_draft, indexed) in batch:
                manifest = _indexed_revision(reader, candidate, final_draft)
                if not manifest:
                    tasks.remove(candidate)
                elif (stamp := _stamp({path: digest for path, (digest, _) in manifest.items()})) != indexed:
                    tasks.put(candidate, Sketch(logged_texts(reader, manifest)), stamp)
        for candidate, _ in batch:
            del self._unloaded[candidate]

    def _examine(self, tasks: "DuplicateIndex", candidate: str, task: Task, admit: bool) -> list[Finding]:
        from calibforge.novelty.duplicates import Sketch

        while self._withdrawn:
            with tasks.transaction():
                tasks.remove(self._withdrawn[0])
            self._withdrawn.popleft()
        sketch = Sketch(texts := Texts.of(task.files))
        found = {
            "duplicate": [f"it is {duplicate}" for duplicate in tasks.duplicates(candidate, sketch)],
            "contamination": [str(leak) for leak in self._benchmarks.leaks(texts)]
            if self._benchmarks
            else [],
        }
        findings = [
            Finding(check=check, message=f"{'; '.join(matches)}. {_ADVICE}")
            for check, matches in found.items()
            if matches
        ]
        if admit and not findings:
            with tasks.transaction():
                tasks.put(candidate, sketch, _stamp({path: file.digest for path, file in task.files.items()}))
        return findings


def logged_texts(reader: LogReader, manifest: Manifest) -> Texts:
    """Reads none of the revision's other files, which may be large."""
    return Texts.of(reader.files({path: entry for path, entry in manifest.items() if is_compared(path)}))


def _stamp(digests: Mapping[str, str]) -> str:
    return hashlib.sha256(ascii(sorted(digests.items())).encode()).hexdigest()[:16]


def _indexed_revision(reader: LogReader, candidate: str, final_draft: int | None) -> Manifest | None:
    """A retained task's final draft, or an open candidate's latest valid one."""
    if final_draft:
        draft = reader.page(final_draft - 1, limit=1)[0].event
        assert isinstance(draft, Drafted)
        return draft.files
    valid = {event.revision for event in reader.events(Validated, candidate) if event.validation.valid}
    drafts = [draft for draft in reader.events(Drafted, candidate) if draft.revision in valid]
    return drafts[-1].files if drafts else None
