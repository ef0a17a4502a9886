"""The one runner of every actor's jobs. Whatever goes wrong in a job becomes a fault, never a verdict."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import anyio

from calibforge.log.bus import Bus
from calibforge.log.events import AnyEvent, JobFaulted, JobStarted, Role
from calibforge.runtime.journal import CandidateOverBudget, JobJournal, wait_until_free_to_spend
from calibforge.runtime.ledger import Ledger
from calibforge.runtime.mailbox import Mailbox
from calibforge.runtime.pauses import Abandoned, Pauses
from calibforge_agents.errors import ProviderFault, UnreadableJudgement
from calibforge_sandbox.errors import SandboxError, TaskError


class NoVerdict(Exception):
    """The verifier neither passed nor failed the attempt."""


_FAULT_SOURCES: dict[type[Exception], Any] = {
    ProviderFault: "provider",
    SandboxError: "sandbox",
    NoVerdict: "verifier",
    UnreadableJudgement: "judge",
    TaskError: "task",
    CandidateOverBudget: "budget",
    Abandoned: "interrupted",
}


@dataclass(frozen=True)
class Command:
    """A job, addressed to an actor."""

    key: str
    candidate: str | None
    role: Role
    model: str | None
    mailbox: Mailbox
    perform: Callable[[JobJournal], Awaitable[AnyEvent]]
    priority: int = 0


@dataclass(frozen=True)
class Runner:
    bus: Bus
    pauses: Pauses
    ledger: Ledger
    engine_is_to_blame: Callable[[SandboxError], Awaitable[bool]]

    async def run(self, command: Command) -> AnyEvent | None:
        """Make one try, and return its result once that is stored. None if the run stopped before it began."""
        async with command.mailbox.turn(command.priority):
            try:
                await wait_until_free_to_spend(self.pauses, self.ledger)
            except Abandoned:
                return None
            if self.pauses.draining:
                return None
            result = await self._try(command)
        await self.bus.publish(result)
        return result

    async def _try(self, command: Command) -> AnyEvent:
        started = JobStarted(
            candidate=command.candidate, job=command.key, role=command.role, model=command.model
        )
        attempt = self.bus.post(started).seq
        journal = JobJournal(
            self.bus,
            self.pauses,
            self.ledger,
            command.candidate,
            command.role,
            {"job": command.key, "attempt": attempt},
        )

        def fault(source: Any, cause: str, counted: bool) -> JobFaulted:
            return JobFaulted(
                candidate=command.candidate, source=source, cause=cause[:8000], counted=counted, **journal.ids
            )

        try:
            return await command.perform(journal)
        except tuple(_FAULT_SOURCES) as error:
            source = next(name for kind, name in _FAULT_SOURCES.items() if isinstance(error, kind))
            blameless = isinstance(error, SandboxError) and await self.engine_is_to_blame(error)
            return fault(source, str(error), counted=not blameless and source != "interrupted")
        except anyio.get_cancelled_exc_class():
            self.bus.post(fault("interrupted", "the job was cancelled", counted=False))
            raise
