"""The order of the checks: cheap ones first, and none after an error that makes it moot."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import anyio

from calibforge_sandbox.errors import BuildFailed, TaskError
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import DEFAULT_REPEATS, Finding, Validation
from calibforge_sandbox.validation.hollow import check_hollow
from calibforge_sandbox.validation.inventory import take_inventory
from calibforge_sandbox.validation.leaks import check_leaks
from calibforge_sandbox.validation.repeats import check_repeats
from calibforge_sandbox.validation.runs import observe_solution
from calibforge_sandbox.validation.structure import check_structure
from calibforge_sandbox.validation.style import check_style
from calibforge_sandbox.validation.verdicts import (
    check_solution,
    check_untouched,
    collection_finding,
    failed_to_collect,
    names_of_tests,
)
from calibforge_sandbox.verifier.grading import open_attempt


@dataclass
class _Report:
    findings: list[Finding] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)

    def add(self, findings: Iterable[Finding]) -> bool:
        """True while there is no error."""
        self.findings += findings
        return self.result().valid

    def result(self) -> Validation:
        errors_first = sorted(self.findings, key=lambda finding: finding.severity != "error")
        return Validation(findings=tuple(errors_first), tests=tuple(self.tests))


async def validate(
    sandboxes: Sandboxes, task: Task, *, own: bool, repeats: int = DEFAULT_REPEATS
) -> Validation:
    """Check `task`, grading it `repeats` times untouched and as often after its solution.

    With `own`, style rules are errors and a solution is required. Trouble that is not the task's raises
    SandboxError. The caller releases the task's images.
    """
    report = _Report()
    try:
        if report.add(await anyio.to_thread.run_sync(_check_files, task, own)):
            await _check_runs(sandboxes, task, own, repeats, report)
    except TaskError as error:
        check = "build" if isinstance(error, BuildFailed) else "environment"
        report.add([Finding(check=check, message=str(error))])
    return report.result()


def _check_files(task: Task, own: bool) -> list[Finding]:
    findings = [*check_structure(task), *check_style(task, own=own)]
    if "solve.sh" in task.solution:
        return findings
    if own:
        message = "solution/solve.sh is missing. Write a script that does the task as a solver would."
        return [*findings, Finding(check="solution", message=message)]
    unchecked = {
        "solution": "whether the task can be solved, and solved again with the same verdict",
        "hollow": "whether the tests reject empty or junk output files",
        "leak": "whether the image holds the solution's outputs",
    }
    return findings + [
        Finding(check=check, message=f"With no solution/solve.sh, it is unknown {what}.", severity="skipped")
        for check, what in unchecked.items()
    ]


async def _check_runs(sandboxes: Sandboxes, task: Task, own: bool, repeats: int, report: _Report) -> None:
    async with open_attempt(sandboxes, task) as attempt:
        inventory = await take_inventory(sandboxes, attempt)
        untouched = await attempt.grade()
    report.tests = names_of_tests(untouched)
    usable = report.add(check_untouched(untouched, own=own))
    unloadable = failed_to_collect(untouched)
    if unloadable and own:
        usable = report.add([collection_finding(task, untouched, own=own, solved=False)])
    if not usable:
        return

    work = await observe_solution(sandboxes, task) if "solve.sh" in task.solution else None
    if unloadable:
        solved = work is not None and work.verdict.outcome == "pass"
        if not report.add([collection_finding(task, untouched, own=own, solved=solved)]):
            return
    if work:
        report.tests = names_of_tests(work.verdict) or report.tests
        if not report.add(check_solution(work, own=own)):
            return

    report.add(await check_leaks(sandboxes, task, inventory, work, own=own))
    if report.add(await check_hollow(sandboxes, task, work) if work else []):
        report.add(
            await check_repeats(sandboxes, task, untouched, work.verdict if work else None, repeats - 1)
        )
