"""The numbers behind the charts that a `Summary` does not hold."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from calibforge.log.reader import CandidateRow, LogReader

PAPER_FIRST_ROUNDS = {"on_target": 0.19, "too_easy": 0.61, "too_hard": 0.16, "inverted": 0.04}
PAPER_RETAINED_BY_ROUND = {1: 0.19, 5: 0.53, 10: 0.76, 20: 0.93, 50: 0.96}
_Z_95 = 1.96


@dataclass(frozen=True)
class Rate:
    passes: int
    attempts: int

    @property
    def share(self) -> float:
        return self.passes / self.attempts

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval."""
        squared, failures = _Z_95**2, self.attempts - self.passes
        centre = self.passes + squared / 2
        spread = _Z_95 * math.sqrt(self.passes * failures / self.attempts + squared / 4)
        return (centre - spread) / (self.attempts + squared), (centre + spread) / (self.attempts + squared)


def retention_by_round(candidates: Sequence[CandidateRow]) -> dict[int, float]:
    """The share retained by each round, of candidates that had one.

    An open candidate counts only for the rounds that it has got past. Leaving it out would flatter the
    curve, as quick candidates finish first, and calling it a failure would do the reverse.
    """
    ends = Counter((row.status, row.rounds) for row in candidates if row.rounds)
    at_risk, undecided, retained = ends.total(), 1.0, 0.0
    curve = {}
    for round_ in range(1, max((rounds for _, rounds in ends), default=0) + 1):
        kept, dropped = ends["retained", round_], ends["discarded", round_]
        retained += undecided * kept / at_risk
        undecided *= 1 - (kept + dropped) / at_risk
        at_risk -= kept + dropped + ends["open", round_]
        curve[round_] = retained
    return curve


def first_attempt_rates(reader: LogReader) -> dict[str, Rate]:
    rows = reader.query(
        """SELECT model, sum(passed), count(*) FROM first_attempts JOIN rounds USING (candidate)
        WHERE round = 1 GROUP BY model"""
    )
    return {model: Rate(passes, attempts) for model, passes, attempts in rows}


def retained_task_rates(reader: LogReader) -> dict[str, Rate]:
    """Each solver's rollouts on the final revisions of retained tasks."""
    rows = reader.query(
        """SELECT tally.key, sum(json_extract(value, '$.passes')), sum(json_extract(value, '$.attempts'))
        FROM events, json_each(body, '$.tallies') AS tally WHERE kind = 'retained' GROUP BY 1"""
    )
    return {model: Rate(passes, attempts) for model, passes, attempts in rows if attempts}


def retained_tags(reader: LogReader) -> Counter[str]:
    rows = reader.query(
        """SELECT tag.value FROM candidates JOIN events ON seq = draft_seq, json_each(body, '$.tags') AS tag
        WHERE status = 'retained'"""
    )
    return Counter(tag for (tag,) in rows)
