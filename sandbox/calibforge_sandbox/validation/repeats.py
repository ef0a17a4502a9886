"""Whether the verdicts hold when the same thing is graded again."""

from collections.abc import Awaitable, Callable
from functools import partial

from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import Finding, excerpt, listed
from calibforge_sandbox.validation.runs import first_result, grade_after
from calibforge_sandbox.verifier.grading import open_attempt
from calibforge_sandbox.verifier.verdict import Verdict


async def check_repeats(
    sandboxes: Sandboxes, task: Task, untouched: Verdict, solved: Verdict | None, more_runs: int
) -> list[Finding]:
    async def fresh(first: Verdict, solve: bool) -> Finding | None:
        again = await grade_after(sandboxes, task, solve=solve)
        return None if _agree(first, again) else _finding(first, again, solve)

    async def untouched_runs() -> Finding | None:
        if await _agrees_in_place(sandboxes, task, untouched, more_runs):
            return None
        # Tests may leave something behind that changes their next run. Only fresh sandboxes can convict.
        for _ in range(more_runs):
            if finding := await fresh(untouched, False):
                return finding
        return None

    # A solution need not work twice in one place, so each of its runs gets a fresh sandbox.
    jobs: list[Callable[[], Awaitable[Finding | None]]] = [
        untouched_runs,
        *([partial(fresh, solved, True)] * more_runs if solved else []),
    ]
    finding = await first_result(jobs) if more_runs else None
    return [finding] if finding else []


async def _agrees_in_place(sandboxes: Sandboxes, task: Task, first: Verdict, runs: int) -> bool:
    async with open_attempt(sandboxes, task) as attempt:
        # With an entrypoint, each start may differ.
        if attempt.sandbox.image.entrypoint:
            return False
        for _ in range(runs):
            if not _agree(first, await attempt.grade()):
                return False
    return True


def _changed_tests(first: Verdict, again: Verdict) -> list[str]:
    """Tests with random parameters get new names in each run, so only shared names are compared."""
    return [name for name, status in first.tests.items() if again.tests.get(name, status) != status]


def _agree(first: Verdict, again: Verdict) -> bool:
    same_reward = first.outcome == "pass" or first.reward == again.reward
    return (
        first.outcome == again.outcome and same_reward and not (again.cheats or _changed_tests(first, again))
    )


def _finding(first: Verdict, again: Verdict, solve: bool) -> Finding:
    changes = [
        f"{name} {first.tests[name]}, then {again.tests[name]}" for name in _changed_tests(first, again)
    ]
    result = again.fault or listed(again.cheats) or f"{again.reward:g}"
    difference = listed(changes) or f"the reward was {first.reward:g}, then {result}"
    message = (
        f"Two runs of {'the solution' if solve else 'the untouched environment'} disagree: {difference}. "
        "Seed every random choice, sort what has no order, and wait for a condition, not for a time."
    )
    return Finding(check="repeats", message=message + excerpt("test output of the second run", again.log))
