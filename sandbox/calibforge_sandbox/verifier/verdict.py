"""What grading found, and how it is read from a verifier's files."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict

from calibforge_sandbox.shell import Result
from calibforge_sandbox.verifier.harness import PUBLIC_RESULTS, Harness

Outcome = Literal["pass", "fail", "fault"]
TestStatus = Literal["passed", "failed", "skipped"]

TIMED_OUT = "the verifier timed out"
_PYTEST_RAN = re.compile(
    r"\d+ (passed|failed|errors?)\b.* in [\d.]+ ?s|while loading conftest|^(FAILED|ERROR) \S+\.py", re.M
)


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

    def cheated(self, cheats: Iterable[str]) -> "Verdict":
        """This verdict, turned into a failure if there are any `cheats`."""
        found = tuple(dict.fromkeys([*self.cheats, *cheats]))
        return (
            Verdict(outcome="fail", reward=0, tests=self.tests, cheats=found, log=self.log) if found else self
        )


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
    exited_normally: bool = False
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
                case "exit":
                    report.exited_normally = True
                case "passed" | "failed" | "skipped":
                    report.tests[subject] = kind
                case "cheat":
                    report.cheats.append(subject)
        return report

    def contradicts_a_pass(self, harness: Harness) -> bool:
        """Other people's verifiers may tolerate failed tests, but not a runner that was cut short."""
        failed = "failed" in self.tests.values()
        if harness.own:
            return failed or not self.sessions_finished
        return self.sessions_started > self.sessions_finished or (failed and not self.exited_normally)


def judge(harness: Harness, run: Result, written: Mapping[str, str]) -> Verdict:
    """The verdict that a run of the tests supports, given the result files that it left."""
    report = Report.parse(written.get("probe.log", ""))
    log = run.output.replace(harness.results, PUBLIC_RESULTS)
    try:
        reward = _trusted_reward(harness, run, written, report)
    except ValueError as error:
        return Verdict(outcome="fault", fault=str(error), tests=report.tests, log=log).cheated(report.cheats)
    forged = report.contradicts_a_pass(harness) or (harness.witnessed and "wrote-1" not in written)
    if reward >= 1 and forged:
        report.cheats.append("full reward was written although the tests did not pass")
    verdict = Verdict(outcome="pass" if reward >= 1 else "fail", reward=reward, tests=report.tests, log=log)
    return verdict.cheated(report.cheats)


def _trusted_reward(harness: Harness, run: Result, written: Mapping[str, str], report: Report) -> float:
    if run.timed_out:
        raise ValueError(TIMED_OUT)
    reward = read_reward(written)
    if harness.uses_pytest and not report.sessions_started:
        # Output is enough to show a real failure, but anything can print it, so it cannot show a pass.
        if reward >= 1 and harness.probed:
            raise ValueError("full reward was written although the test runner never started")
        if reward < 1 and not _PYTEST_RAN.search(run.output):
            raise ValueError("the test runner never started")
    return reward
