"""Whether the weak solver is measurably weaker than the strong one.

Pass rates over all rollouts cannot say: calibration revises a task until the weak solver fails, and
samples again or not by what it has seen. Only the two first attempts at a first draft are made
whatever either shows, so those pairs get an exact sign test.
"""

import math
from dataclasses import dataclass
from typing import Literal

from calibforge.log.events import Policy
from calibforge.log.reader import LogReader
from calibforge.monitoring.words import counted, percent

SIGNIFICANCE = 0.05
ENOUGH_PAIRS = 50
"""By now, solvers as far apart as the paper's usually show it."""


@dataclass(frozen=True)
class SolverGap:
    strong: str
    weak: str
    pairs: int
    both_passed: int
    only_strong: int
    only_weak: int
    p_value: float
    finding: Literal["weaker", "not_weaker", "too_early"]

    @property
    def headline(self) -> str:
        relation = {"weaker": "is", "not_weaker": "is not", "too_early": "is not yet"}[self.finding]
        return (
            f"The weak solver ({self.weak}) {relation} measurably weaker than the strong one ({self.strong})."
        )

    @property
    def evidence(self) -> str:
        strong, weak = (percent(self.both_passed + n, self.pairs) for n in (self.only_strong, self.only_weak))
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        advice = {
            "weaker": "",
            "not_weaker": " Retained tasks may reflect luck. Choose solvers that are further apart.",
            "too_early": " That is too few to tell.",
        }
        return (
            f"On {counted(self.pairs, 'first draft')}, {self.strong} passed {strong} and {self.weak} {weak} "
            f"at the first attempt (sign test, {p_value}).{advice[self.finding]}"
        )


def sign_test(wins: int, losses: int) -> float:
    """The chance of at least `wins` heads in `wins + losses` tosses of a fair coin."""
    tosses = wins + losses
    scale = math.lgamma(tosses + 1) - tosses * math.log(2)
    ways = (math.lgamma(heads + 1) + math.lgamma(tosses - heads + 1) for heads in range(wins, tosses + 1))
    return min(1.0, sum(math.exp(scale - way) for way in ways))


def measure_gap(reader: LogReader, policy: Policy | None) -> SolverGap | None:
    """None unless the strategy is contrastive and a first round is complete."""
    if not policy or policy.strategy != "contrastive":
        return None
    strong, weak = (solver.name for solver in policy.solvers)
    pairs, both, only_strong, only_weak = reader.query(
        """SELECT count(*), sum(s.passed AND w.passed), sum(s.passed > w.passed), sum(s.passed < w.passed)
        FROM first_attempts s JOIN first_attempts w USING (candidate) JOIN rounds USING (candidate)
        WHERE s.model = ? AND w.model = ? AND round = 1""",
        [strong, weak],
    )[0]
    if not pairs:
        return None
    p_value = sign_test(only_strong, only_weak)
    figures = (strong, weak, pairs, both, only_strong, only_weak, p_value)
    if p_value < SIGNIFICANCE:
        return SolverGap(*figures, "weaker")
    return SolverGap(*figures, "not_weaker" if pairs >= ENOUGH_PAIRS else "too_early")
