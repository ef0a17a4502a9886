"""The order of the checks: cheap ones first, and none after an error that makes it moot."""

from calibforge_sandbox.errors import BuildFailed, TaskError
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import Finding, Validation
from calibforge_sandbox.verifier.grading import open_attempt

DEFAULT_REPEATS = 8


async def validate(
    sandboxes: Sandboxes, task: Task, *, own: bool, repeats: int = DEFAULT_REPEATS
) -> Validation:
    """Raises SandboxError for trouble that is not the task's. The caller releases the task's images."""
    solvable = "solve.sh" in task.solution
    if own and not solvable:
        return _one("solution", "solution/solve.sh is missing. Write a script that does the task.")
    try:
        async with open_attempt(sandboxes, task) as attempt:
            untouched = await attempt.grade()
        if untouched.outcome == "fault":
            return _one("verifier", f"{untouched.fault}\n{untouched.log}")
        passing = [name for name, status in untouched.tests.items() if status != "failed"]
        if untouched.outcome == "pass" or (own and passing):
            return _one("untouched", f"Tests do not fail before any work is done: {passing}")
        tests = tuple(untouched.tests)
        if not solvable:
            skipped = Finding(check="solution", message="There is no solution/solve.sh.", severity="skipped")
            return Validation(findings=(skipped,), tests=tests)
        async with open_attempt(sandboxes, task) as attempt:
            run = await attempt.run_solution()
            solved = await attempt.grade()
        if solved.outcome != "pass" or solved.cheats:
            return _one("solution", f"The solution does not pass.\n{run.output}\n{solved.log}")
        return Validation(tests=tuple(solved.tests))
    except TaskError as error:
        return _one("build" if isinstance(error, BuildFailed) else "environment", str(error))


def _one(check: str, message: str) -> Validation:
    return Validation(findings=(Finding(check=check, message=message),))
