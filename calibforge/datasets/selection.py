"""Which retained tasks an export takes, and on which side of the split."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from calibforge.datasets.task_folder import domain_of
from calibforge.rounds.state import Candidate

Split = Literal["train", "test"]


@dataclass(frozen=True)
class Selection:
    """Chance depends only on the seed and a task's id, so no task changes sides as a run grows."""

    strategies: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    solver: str | None = None
    """Whose pass rate the bounds apply to. Default: all attempts together."""
    min_pass_rate: float | None = None
    max_pass_rate: float | None = None
    test_fraction: float = 0.0
    size: int | None = None
    """Exactly this many training tasks."""
    seed: int = 0

    def place(self, task: str) -> float:
        """Tasks are written in this order, and a subset is its start."""
        return self._chance("order", task)

    def split(self, task: str) -> Split:
        return "test" if self._chance("split", task) < self.test_fraction else "train"

    def drop_reason(self, state: Candidate) -> str | None:
        if self.strategies and state.policy.strategy not in self.strategies:
            return "strategy"
        if self.domains and domain_of(state) not in self.domains:
            return "domain"
        if self.min_pass_rate is None and self.max_pass_rate is None:
            return None
        if (rate := pass_rate(state, self.solver)) is None:
            return "no_pass_rate"
        most = 1 if self.max_pass_rate is None else self.max_pass_rate
        return None if (self.min_pass_rate or 0) <= rate <= most else "pass_rate"

    def _chance(self, purpose: str, task: str) -> float:
        return int.from_bytes(hashlib.sha256(f"{purpose}/{self.seed}/{task}".encode()).digest()[:6]) / 2**48


def pass_rate(state: Candidate, solver: str | None = None) -> float | None:
    """On the final revision. None if that solver never tried it."""
    assert state.retained
    tallies = [tally for name, tally in state.retained.tallies.items() if solver in (None, name)]
    attempts = sum(tally.attempts for tally in tallies)
    return sum(tally.passes for tally in tallies) / attempts if attempts else None
