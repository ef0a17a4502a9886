"""Keeps each open candidate's owed work running: the round manager's only contact with the world."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from calibforge.log import events as ev
from calibforge.rounds.jobs import Job
from calibforge.rounds.manager import owed
from calibforge.rounds.state import Candidate, apply, opened
from calibforge.runtime.runner import Command, Runner

_FAULT_WAIT_SECONDS = 0.5


@dataclass
class _Open:
    state: Candidate
    opened_seq: int
    jobs: dict[str, anyio.CancelScope] = field(default_factory=dict)
    awaited_seq: int = 0
    """A decision of ours that is not stored yet. Until it is, the state is out of date."""


class Scheduler:
    def __init__(
        self,
        runner: Runner,
        group: TaskGroup,
        command_for: Callable[[Candidate, Job, int], Command],
        on_change: Callable[[Candidate, ev.AnyEvent | None], None],
    ) -> None:
        """`on_change` hears of each milestone, and with None of a candidate that has nothing left in flight."""
        self._runner = runner
        self._group = group
        self._command_for = command_for
        self._on_change = on_change
        self._open: dict[str, _Open] = {}
        self._held: set[str] = set()

    @property
    def states(self) -> list[Candidate]:
        """Oldest first."""
        return [entry.state for entry in self._open.values()]

    @property
    def idle(self) -> bool:
        return not any(entry.jobs or entry.awaited_seq for entry in self._open.values())

    def restore(self, state: Candidate, opened_seq: int) -> None:
        self._open[state.id] = _Open(state, opened_seq)
        self._held.add(state.id)

    def activate(self, limit: int) -> None:
        """Start the oldest candidates that are held back, so that `limit` are being calibrated."""
        if not self._held:
            return
        calibrating = [entry for entry in self._open.values() if not entry.state.retained]
        for entry in [
            *calibrating[:limit],
            *(entry for entry in self._open.values() if entry.state.retained),
        ]:
            if entry.state.id in self._held:
                self._held.remove(entry.state.id)
                self._advance(entry)

    def observe(self, record: ev.Record) -> None:
        event = record.event
        if isinstance(event, ev.CandidateOpened):
            self.restore(opened(event), record.seq)
        elif event.kind not in ev.BULK_KINDS and (entry := self._open.get(event.candidate or "")):
            entry.state = apply(entry.state, event)
            if record.seq >= entry.awaited_seq:
                entry.awaited_seq = 0
            self._on_change(entry.state, event)
            self._advance(entry)

    def _advance(self, entry: _Open) -> None:
        state = entry.state
        if entry.awaited_seq or (state.id in self._held and not state.finished):
            return
        work = owed(state)
        jobs = {job.key: job for job in work} if isinstance(work, Sequence) else {}
        for key in entry.jobs.keys() - jobs.keys():
            entry.jobs[key].cancel()
        if not isinstance(work, Sequence):
            entry.awaited_seq = self._runner.bus.post(work).seq
        elif state.finished and not entry.jobs:
            del self._open[state.id]
            self._held.discard(state.id)
            self._on_change(state, None)
        elif not (self._runner.pauses.draining or self._runner.ledger.run_is_spent):
            for key, job in jobs.items():
                if key not in entry.jobs:
                    entry.jobs[key] = anyio.CancelScope()
                    self._group.start_soon(self._run, entry, self._command_for(state, job, entry.opened_seq))

    async def _run(self, entry: _Open, command: Command) -> None:
        with entry.jobs[command.key]:
            if (
                isinstance(await self._runner.run(command), ev.JobFaulted)
                and not self._runner.pauses.draining
            ):
                await anyio.sleep(
                    _FAULT_WAIT_SECONDS * 2 ** min(len(entry.state.faults.get(command.key, ())), 6)
                )
        del entry.jobs[command.key]
        if entry.state.id in self._open:
            self._advance(entry)
