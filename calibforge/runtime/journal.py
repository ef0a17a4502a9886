"""One try of a job: where its messages and costs go, and what may hold or end it."""

from dataclasses import dataclass
from typing import TypedDict

from calibforge.log.bus import Bus
from calibforge.log.events import MessageAdded, Role, Spent
from calibforge.runtime.ledger import Ledger
from calibforge.runtime.pauses import Abandoned, Pauses
from calibforge_agents.records import ChatMessage, Usage

_RECHECK_SECONDS = 30


class CandidateOverBudget(Exception):
    pass


class JobFields(TypedDict):
    job: str
    attempt: int


async def wait_until_free_to_spend(pauses: Pauses, ledger: Ledger) -> None:
    while True:
        if ledger.run_is_spent:
            raise Abandoned("the run's budget is spent")
        if ledger.day_is_spent:
            pauses.pause(
                "daily_limit", f"limits.daily_usd = {ledger.limits.daily_usd:g} is spent until 00:00 UTC"
            )
        else:
            pauses.resume("daily_limit")
        if not pauses.holds("user", "engine", "daily_limit"):
            return
        await pauses.wait(_RECHECK_SECONDS)


@dataclass(frozen=True)
class JobJournal:
    bus: Bus
    pauses: Pauses
    ledger: Ledger
    candidate: str | None
    role: Role
    ids: JobFields

    def message(self, message: ChatMessage) -> None:
        # Not awaited: the log is ordered, so the job's result cannot be stored without it.
        self.bus.post(MessageAdded(candidate=self.candidate, message=message, **self.ids))

    async def spent(self, model: str, usage: Usage) -> None:
        self.ledger.add(self.candidate, usage.usd)
        await self.bus.publish(
            Spent(candidate=self.candidate, role=self.role, model=model, usage=usage, **self.ids)
        )

    async def before_call(self) -> None:
        await wait_until_free_to_spend(self.pauses, self.ledger)
        # A task that is already retained gets its teacher, whatever it cost to make.
        if self.candidate and self.role != "teacher" and self.ledger.candidate_is_spent(self.candidate):
            raise CandidateOverBudget(f"limits.candidate_usd = {self.ledger.limits.candidate_usd:g} is spent")

    async def wait(self, seconds: float) -> None:
        await self.pauses.wait(seconds)
