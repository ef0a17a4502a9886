"""The two verdicts that define a task: it fails untouched, and passes after its solution."""

import re
from collections.abc import Iterator

from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import Finding, excerpt, listed, strictness
from calibforge_sandbox.validation.runs import Work
from calibforge_sandbox.verifier.verdict import Verdict

_COLLECTING = "collecting "
_NO_TESTS = re.compile(r"no tests ran in [\d.]+ ?s|^Ran 0 tests in", re.MULTILINE)
_MISSING_NAME = re.compile(r"(?:No module named|cannot import name|No such file or directory:) '([^']+)'")


def names_of_tests(verdict: Verdict, status: str | None = None) -> list[str]:
    """Tests that really exist: a module that fails to load is not one."""
    return [
        name
        for name, result in verdict.tests.items()
        if not name.startswith(_COLLECTING) and status in (None, result)
    ]


def failed_to_collect(verdict: Verdict) -> bool:
    return (
        any(name.startswith(_COLLECTING) for name in verdict.tests) or "while loading conftest" in verdict.log
    )


def check_untouched(verdict: Verdict, *, own: bool) -> Iterator[Finding]:
    log = excerpt("test output", verdict.log)
    passed, skipped = names_of_tests(verdict, "passed"), names_of_tests(verdict, "skipped")
    if verdict.outcome == "fault" or verdict.cheats:
        cause = verdict.fault or f"it looks like cheating: {listed(verdict.cheats)}"
        message = (
            f"Grading the untouched environment gave no usable verdict: {cause}. It must write a reward of 0."
        )
        yield Finding(check="verifier", message=message + log)
    elif not verdict.tests and _NO_TESTS.search(verdict.log):
        message = "No test ran. pytest runs functions whose names start with `test`."
        yield Finding(check="tests", message=message + log)
    elif skipped and len(skipped) == len(verdict.tests):
        message = "Every test is skipped before any work is done. Make them fail instead."
        yield Finding(check="tests", message=message + log)
    elif verdict.outcome == "pass":
        message = "The untouched environment gets full reward. The tests must fail until the work is done."
        yield Finding(check="untouched", message=message + log)
    else:
        yield from _weak_spots(verdict, passed, skipped, own)


def _weak_spots(verdict: Verdict, passed: list[str], skipped: list[str], own: bool) -> Iterator[Finding]:
    if passed:
        message = (
            f"These tests pass before any work is done: {listed(passed)}. Every test must fail at first. "
            "Put a check that something is preserved inside a test that also needs the work."
        )
        yield Finding(check="untouched", message=message, severity=strictness(own))
    elif verdict.reward and verdict.reward > 0:
        message = f"The untouched environment earns a reward of {verdict.reward:g}."
        yield Finding(check="untouched", message=message, severity=strictness(own))
    if skipped:
        message = (
            f"These tests are skipped before any work is done: {listed(skipped)}. Make them fail instead."
        )
        yield Finding(check="untouched", message=message, severity=strictness(own))
    if not verdict.tests and not failed_to_collect(verdict):
        message = "The verifier does not report single tests, so only its reward was checked."
        yield Finding(check="tests", message=message, severity="skipped")


def collection_finding(task: Task, untouched: Verdict, *, own: bool, solved: bool) -> Finding:
    """Other people's tests often import what the solver is to write. That is told apart from broken tests."""
    missing = [name.partition(".")[0] for name in _MISSING_NAME.findall(untouched.log)]
    explained = solved or any(name and name in task.instruction for name in missing)
    return Finding(
        check="tests",
        message=(
            "The tests cannot be loaded in the untouched environment, and that is not the same as failing. "
            "Mend the error below. Import or read the solver's work inside the test functions."
            + excerpt("test output", untouched.log)
        ),
        severity="advice" if explained and not own else "error",
    )


def check_solution(work: Work, *, own: bool) -> Iterator[Finding]:
    verdict, run = work.verdict, work.run
    ending = "timed out" if run.timed_out else f"exit status {run.exit_code}"
    logs = excerpt(f"solve.sh, {ending}", run.output or "(no output)", 2000) + excerpt(
        "test output", verdict.log
    )
    not_passed = [name for name, status in verdict.tests.items() if status != "passed"]
    if verdict.cheats:
        problem = f"The solution is marked as cheating: {listed(verdict.cheats)}. It must do the work itself."
    elif verdict.outcome == "fault":
        problem = f"After the solution, grading gave no verdict: {verdict.fault}."
    elif run.timed_out:
        problem = (
            "The solution does not finish within the agent's time limit. Start any service in the background."
        )
    elif verdict.outcome == "fail":
        which = f" Not passed: {listed(not_passed)}." if not_passed else ""
        problem = (
            f"The solution earns {verdict.reward:g}, not full reward.{which} Mend whichever side is wrong."
        )
    else:
        if not_passed:
            message = f"These tests do not pass even after the solution: {listed(not_passed)}."
            yield Finding(check="solution", message=message, severity=strictness(own))
        if not run.ok:
            yield Finding(
                check="solution", message=f"The solution passes, but ends with {ending}.", severity="advice"
            )
        return
    yield Finding(check="solution", message=problem + logs)
