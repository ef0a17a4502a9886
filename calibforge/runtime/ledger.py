"""What has been spent, against the limits. It starts from the log, so a restart forgets nothing."""

import math
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from calibforge.config import Limits
from calibforge.log.reader import LogReader

NO_LIMITS = Limits(daily_usd=math.inf, candidate_usd=math.inf)


def _today() -> str:
    return datetime.now(UTC).date().isoformat()


class Ledger:
    def __init__(self, reader: LogReader, limits: Limits, today: Callable[[], str] = _today) -> None:
        self.limits = limits
        self._today = today
        days = reader.query("SELECT day, sum(usd) FROM spend GROUP BY day")
        unfinished = reader.query(
            "SELECT id, sum(usd) FROM candidates JOIN spend ON candidate = id WHERE NOT finished GROUP BY id"
        )
        self._days: defaultdict[str, float] = defaultdict(float, days)
        self._candidates: defaultdict[str | None, float] = defaultdict(float, unfinished)
        self.total: float = sum(self._days.values())

    def add(self, candidate: str | None, usd: float) -> None:
        self.total += usd
        self._days[self._today()] += usd
        self._candidates[candidate] += usd

    def forget(self, candidate: str) -> None:
        self._candidates.pop(candidate, None)

    @property
    def run_is_spent(self) -> bool:
        return self.limits.run_usd is not None and self.total >= self.limits.run_usd

    @property
    def day_is_spent(self) -> bool:
        return self._days[self._today()] >= self.limits.daily_usd

    def candidate_is_spent(self, candidate: str) -> bool:
        return self._candidates.get(candidate, 0) >= self.limits.candidate_usd
