"""When a revision is on target. A strategy maps the evidence so far to an outcome, or to more attempts.

A solver's *lead* is its passes minus its failures. Confirmation runs a solver until its lead crosses a
bound. Each wave holds only attempts that are needed whatever the others in it show, so running them
at once costs nothing extra. `scripts/benchmark_zone.py` measures the bounds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from calibforge.log.events import RoundOutcome

REVISE_LEAD = 2
"""No revision rests on one attempt."""
WEAK_FAILS_LEAD = 4
WEAK_MAX_ATTEMPTS = 25
STRONG_MIN_PASSES = 2
STRONG_MAX_ATTEMPTS = 10
SPLIT_LEAD = 3
SPLIT_MAX_ATTEMPTS = 13


@dataclass(frozen=True)
class Score:
    passes: int = 0
    attempts: int = 0

    @property
    def lead(self) -> int:
        return 2 * self.passes - self.attempts

    def after(self, passed: bool) -> "Score":
        return Score(self.passes + passed, self.attempts + 1)


@dataclass(frozen=True)
class Evidence:
    scores: Sequence[Score]
    """In the order of the policy's solvers."""
    confirm: bool
    previous: "RoundOutcome | None"
    """The outcome of the round before."""


Step: TypeAlias = "RoundOutcome | list[int]"
"""An outcome, or how many more attempts each solver makes."""


def contrastive(evidence: Evidence) -> Step:
    strong, weak = evidence.scores
    if not evidence.confirm:
        if not weak.attempts:
            return [1, 1]
        if weak.passes:
            return "too_easy" if strong.passes else "inverted"
        return "on_target" if strong.passes else "too_hard"
    if not weak.attempts:
        # The cheap solver goes first, as most drafts are too easy. One strong attempt beside it shows
        # a verifier that rejects good work, which matters in a new task and after such a finding.
        return [int(evidence.previous in (None, "inverted")), REVISE_LEAD]
    if weak.lead <= -WEAK_FAILS_LEAD:
        return _strong_decides(strong, weak)
    if weak.lead < REVISE_LEAD and weak.attempts < WEAK_MAX_ATTEMPTS:
        return [
            0,
            min(REVISE_LEAD - weak.lead, WEAK_FAILS_LEAD + weak.lead, WEAK_MAX_ATTEMPTS - weak.attempts),
        ]
    if strong.passes or not strong.attempts:
        return "too_easy"
    return "inverted" if strong.attempts >= REVISE_LEAD else [1, 0]


def _strong_decides(strong: Score, weak: Score) -> Step:
    # A pass by the weak solver already says that the task is within reach.
    wanted_lead = 1 if weak.passes else 2
    passes_short = max(STRONG_MIN_PASSES - strong.passes, wanted_lead - strong.lead)
    if passes_short <= 0:
        return "on_target"
    if strong.lead <= -REVISE_LEAD or strong.attempts >= STRONG_MAX_ATTEMPTS:
        return "too_hard"
    return [min(passes_short, REVISE_LEAD + strong.lead, STRONG_MAX_ATTEMPTS - strong.attempts), 0]


def multi_solver(evidence: Evidence) -> Step:
    scores = evidence.scores
    if not scores[0].attempts:
        return [1] * len(scores)
    if not evidence.confirm:
        passing = sum(score.passes for score in scores)
        return "too_hard" if not passing else "too_easy" if passing == len(scores) else "on_target"
    # A solver that is still undecided at the cap is taken to lean the way that it does.
    leads = [
        score.lead if score.attempts < SPLIT_MAX_ATTEMPTS else SPLIT_LEAD if score.lead > 0 else -SPLIT_LEAD
        for score in scores
    ]
    best, worst = max(leads), min(leads)
    # Agreement between the solvers is already more than one attempt's word.
    if worst > 0:
        return "too_easy"
    if best < 0:
        return "too_hard"
    if best >= SPLIT_LEAD and worst <= -SPLIT_LEAD:
        return "on_target"
    if best > 0 > worst:
        # Only the two that could prove a split need to run.
        ends = (leads.index(best), leads.index(worst))
        return [int(index in ends and abs(lead) < SPLIT_LEAD) for index, lead in enumerate(leads)]
    return [int(lead == 0) for lead in leads]


def single_solver(evidence: Evidence) -> Step:
    return "feedback" if evidence.scores[0].attempts else [1]


@dataclass(frozen=True)
class Strategy:
    """All that the config, the round manager, the author and the viewers know of one."""

    decide: Callable[[Evidence], Step]
    seats: tuple[str, ...]
    """The keys of `[calibration]` that name its solvers, in the order of `Evidence.scores`."""
    kept_when: str
    revises_to_target: bool = True
    """False if the task is kept whatever its solvers do."""


STRATEGIES = {
    "contrastive": Strategy(
        contrastive, ("strong", "weak"), "the strong solver passes and the weak one fails"
    ),
    "multi_solver": Strategy(multi_solver, ("solvers",), "one solver passes and another fails"),
    "single_solver": Strategy(
        single_solver,
        ("strong",),
        "it is valid, and the author has had a solver's attempt as feedback",
        revises_to_target=False,
    ),
    # With no solvers there is no round to decide.
    "none": Strategy(lambda _: "on_target", (), "it is valid", revises_to_target=False),
}
