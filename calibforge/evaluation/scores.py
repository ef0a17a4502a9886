"""Accuracy, pass@k and the domain table. Faults are counted apart and enter none of them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

from calibforge.terminal import one_line
from calibforge_agents.records import Ending, Value
from calibforge_sandbox.verifier.verdict import Outcome


class Row(Value):
    """One rollout."""

    task: str
    path: str
    domain: str
    model: str
    sample: int
    outcome: Outcome
    reward: float | None = None
    steps: int = 0
    ending: Ending | None = None
    cheats: tuple[str, ...] = ()
    fault: str | None = None


class Score(Value):
    tasks: int
    """Those with at least one verdict."""
    passes: int
    fails: int
    faults: int
    accuracy: float | None
    """The mean over tasks of each one's pass rate."""
    standard_error: float | None
    """Across tasks, since samples of one task are not independent."""
    pass_at: dict[int, float]


class Scores(Score):
    domains: dict[str, Score]


def score(rows: Sequence[Row]) -> Scores:
    domains = sorted({row.domain for row in rows})
    return Scores(
        **dict(_score(rows)), domains={d: _score([row for row in rows if row.domain == d]) for d in domains}
    )


def _score(rows: Sequence[Row]) -> Score:
    verdicts: defaultdict[str, list[bool]] = defaultdict(list)
    for row in rows:
        if row.outcome != "fault":
            verdicts[row.path].append(row.outcome == "pass")
    rates = [statistics.fmean(passed) for passed in verdicts.values()]
    most = max(map(len, verdicts.values()), default=0)
    outcomes = [row.outcome for row in rows]
    return Score(
        tasks=len(rates),
        passes=outcomes.count("pass"),
        fails=outcomes.count("fail"),
        faults=outcomes.count("fault"),
        accuracy=statistics.fmean(rates) if rates else None,
        standard_error=statistics.stdev(rates) / math.sqrt(len(rates)) if len(rates) > 1 else None,
        pass_at={
            k: _pass_at(k, verdicts.values()) for k in range(1, most + 1) if k == most or k.bit_count() == 1
        },
    )


def _pass_at(k: int, tasks: Iterable[list[bool]]) -> float:
    """The unbiased estimate, over the tasks that have at least k verdicts."""
    return statistics.fmean(
        1 - math.comb(passed.count(False), k) / math.comb(len(passed), k)
        for passed in tasks
        if len(passed) >= k
    )


def score_lines(scores: Scores) -> list[str]:
    def accuracy(of: Score) -> str:
        error = "" if of.standard_error is None else f" ± {of.standard_error:.1%}"
        return "no verdict" if of.accuracy is None else f"{of.accuracy:.1%}{error}"

    lines = [
        f"Accuracy {accuracy(scores)} on {scores.tasks} task(s): {scores.passes} passed, {scores.fails} failed; "
        f"{scores.faults} fault(s) counted apart",
        "  ".join(f"pass@{k} {rate:.1%}" for k, rate in scores.pass_at.items()),
        f"\n{'domain':<28}{'tasks':>6}{'faults':>8}  accuracy",
    ]
    rows = [
        f"{one_line(name, 27):<28}{of.tasks:>6}{of.faults:>8}  {accuracy(of)}"
        for name, of in scores.domains.items()
    ]
    return lines + rows
