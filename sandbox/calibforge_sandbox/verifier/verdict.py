"""What grading found, and how it is read from a verifier's files."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict

Outcome = Literal["pass", "fail", "fault"]
TestStatus = Literal["passed", "failed", "skipped"]


class Verdict(BaseModel):
    model_config = ConfigDict(frozen=True)

    outcome: Outcome
    reward: float | None = None
    """None exactly when the outcome is a fault."""
    tests: dict[str, TestStatus] = {}
    """Each test's result, when the verifier uses pytest."""
    cheats: tuple[str, ...] = ()
    """Attempts to influence the grade."""
    fault: str | None = None
    log: str = ""


def read_reward(written: Mapping[str, str]) -> float:
    """As in Harbor, `reward.json` beats `reward.txt`. Raises ValueError with the cause."""
    name = next((name for name in ("reward.json", "reward.txt") if name in written), None)
    if name is None:
        raise ValueError("the verifier wrote no reward")
    try:
        if name == "reward.txt":
            values = [float(written[name])]
        else:
            rewards = json.loads(written[name])
            values = [rewards["reward"]] if "reward" in rewards else list(rewards.values())
        if values and all(math.isfinite(value) for value in values):
            # With several metrics and no overall one, full reward means full marks on each.
            return float(min(values))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    raise ValueError(f"{name} is unreadable: {written[name][:100]!r}")


@dataclass
class Report:
    """What `probe.py` saw from inside pytest."""

    sessions_started: int = 0
    sessions_finished: int = 0
    tests: dict[str, TestStatus] = field(default_factory=dict)
    cheats: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, lines: str) -> "Report":
        report = cls()
        for kind, _, subject in (line.partition(" ") for line in lines.splitlines()):
            match kind:
                case "start":
                    report.sessions_started += 1
                case "finish":
                    report.sessions_finished += 1
                case "passed" | "failed" | "skipped":
                    report.tests[subject] = kind
                case "cheat":
                    report.cheats.append(subject)
        return report

    @property
    def clean(self) -> bool:
        statuses = set(self.tests.values())
        return (
            self.sessions_started == self.sessions_finished
            and "passed" in statuses
            and "failed" not in statuses
        )
