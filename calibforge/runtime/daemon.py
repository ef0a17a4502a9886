"""The daemon's own loop: recover, admit candidates, publish tasks, and know when to stop."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from calibforge.actors.author import drafted
from calibforge.actors.cast import Cast
from calibforge.actors.workshop import Workshop
from calibforge.clues.intake import Intake, NeedsClues, Newcomer
from calibforge.datasets.task_folder import load_candidate
from calibforge.log import events as ev
from calibforge.rounds.state import Candidate, apply
from calibforge.runtime.publisher import Publisher
from calibforge.runtime.runner import Runner
from calibforge.runtime.scheduler import Scheduler
from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.task import Task

_TICK_SECONDS = 0.2
_MAX_FAULTS_IN_A_ROW = 5


@dataclass(frozen=True)
class Plan:
    """What one invocation is asked to do."""

    clues: list[ev.Clue] = field(default_factory=list)
    imports: list[Path] = field(default_factory=list)
    endless: bool = False
    target: int | None = None
    demo: bool = False


class Daemon:
    def __init__(
        self, shop: Workshop, runner: Runner, policy: ev.Policy, plan: Plan, group: TaskGroup
    ) -> None:
        self._shop = shop
        self._runner = runner
        self._policy = policy
        self._plan = plan
        self._group = group
        self._cast = Cast(shop)
        self._scheduler = Scheduler(runner, group, self._cast.command, self._on_change)
        self._intake = Intake(
            shop.reader, plan.clues, plan.imports, shop.config.clues if plan.endless else None
        )
        self._publisher = Publisher(shop.reader, runner.pauses)
        self._wake = anyio.Event()
        self._retained = 0
        self._faults_in_a_row = 0
        self._inventing = False
        self._stopping: ev.RunStopped | None = None

    def stop(self, why: ev.RunStopped) -> None:
        """Start no more jobs, and end when the running ones have."""
        if not self._stopping:
            self._stopping = why
            self._shop.bus.post(ev.RunStopping())
        self._runner.pauses.drain()
        self._wake.set()

    async def add(self, clue: ev.Clue) -> None:
        if self._intake.is_new(clue):
            await self._shop.bus.publish(ev.ClueQueued(candidate=clue.id, clue=clue))
            self._intake.add(clue)

    async def recover(self) -> None:
        """Pick up where the log ends. Nothing is in flight, so whatever is owed will simply be started."""
        shop = self._shop
        shop.bus.subscribe(self._scheduler.observe)
        rows = shop.reader.candidates()
        retained = [row.id for row in rows if row.status == "retained"]
        self._retained = len(retained)
        self._group.start_soon(self._publisher.publish, retained)
        for row in rows:
            if not row.finished:
                self._scheduler.restore(load_candidate(shop.reader, row.id), row.opened_seq)
        for state in self._scheduler.states:
            if (
                apply(state, change := ev.PolicyChanged(candidate=state.id, policy=self._policy)).policy
                != state.policy
            ):
                await shop.bus.publish(change)
        await self.sweep()

    async def run(self) -> ev.RunStopped:
        while True:
            if self._runner.ledger.run_is_spent:
                self.stop(ev.RunStopped(reason="budget"))
            self._wake = anyio.Event()
            exhausted = not self._stopping and not await self._admit()
            if self._scheduler.idle and not self._inventing:
                if self._stopping:
                    return self._stopping
                if self._plan.target is not None and self._retained >= self._plan.target:
                    return ev.RunStopped(reason="target")
                if exhausted and not self._scheduler.states:
                    return ev.RunStopped(reason="clues")
            with anyio.move_on_after(_TICK_SECONDS):
                await self._wake.wait()

    async def sweep(self) -> None:
        """Remove this run's containers, and every image that no open candidate needs."""
        tasks = []
        for state in self._scheduler.states:
            # A stored draft that is no longer a usable task fails in its own job, not here.
            with suppress(TaskError):
                tasks += [await self._shop.task(state.draft)] if state.current else []
        await self._shop.sandboxes.images.sweep(keep=tasks)

    async def _admit(self) -> bool:
        """Open candidates while there is room. False if the intake ran out."""
        cap, target = self._shop.config.limits.open_candidates, self._plan.target
        while not self._stopping:
            # Never more in flight than could still count towards the target.
            wanted = cap if target is None else max(0, min(cap, target - self._retained))
            self._scheduler.activate(wanted)
            states = self._scheduler.states
            full = len(states) >= cap or sum(not state.retained for state in states) >= wanted
            if full or self._inventing or self._runner.pauses.holds("user", "engine"):
                break
            match await self._intake.next():
                case None:
                    return False
                case NeedsClues(domain):
                    self._inventing = True
                    self._group.start_soon(self._invent, domain)
                case Newcomer() as newcomer:
                    await self._open(newcomer)
        return True

    async def _open(self, newcomer: Newcomer) -> None:
        bus, clue, imported = self._shop.bus, newcomer.clue, newcomer.imported
        events: list[ev.AnyEvent] = [
            ev.CandidateOpened(
                candidate=newcomer.id,
                clue=clue,
                policy=self._policy,
                imported=bool(imported),
                demo=self._plan.demo,
            )
        ]
        if isinstance(imported, Task):
            events.append(drafted(bus, newcomer.id, clue, 1, imported))
        elif isinstance(imported, TaskError):
            events.append(ev.Discarded(candidate=newcomer.id, reason="unusable", detail=str(imported)))
        await bus.publish(*events)

    async def _invent(self, domain: str) -> None:
        result = await self._runner.run(self._cast.clue_command(domain, self._intake))
        if isinstance(result, ev.CluesInvented):
            self._intake.stock(result.clues)
            self._faults_in_a_row = 0
        elif isinstance(result, ev.JobFaulted) and result.counted:
            self._note_fault(result.cause)
        self._inventing = False
        self._wake.set()

    def _on_change(self, state: Candidate, event: ev.AnyEvent | None) -> None:
        match event:
            case ev.Retained():
                self._retained += 1
                self._faults_in_a_row = 0
                self._group.start_soon(self._publisher.publish, [state.id])
            case ev.Discarded(reason="faults"):
                self._note_fault(event.detail)
            case ev.Discarded():
                self._faults_in_a_row = 0
            case None:
                self._runner.ledger.forget(state.id)
                self._group.start_soon(self._shop.release, state)
                self._wake.set()

    def _note_fault(self, cause: str) -> None:
        """Something that breaks every candidate would otherwise use up all the clues and money."""
        self._faults_in_a_row += 1
        if self._faults_in_a_row >= _MAX_FAULTS_IN_A_ROW:
            self.stop(ev.RunStopped(reason="error", detail=f"work keeps ending in faults; the last: {cause}"))
