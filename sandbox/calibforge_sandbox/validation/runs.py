"""The runs that validation is made of, each in a fresh sandbox."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

import anyio

from calibforge_sandbox.errors import SandboxError, TaskError
from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.shell import Result
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.filesystem import Listing, fetch, is_software, list_files, within, words
from calibforge_sandbox.verifier.grading import open_attempt
from calibforge_sandbox.verifier.survey import running_processes
from calibforge_sandbox.verifier.verdict import Verdict

T = TypeVar("T")
_AT_ONCE = 2
_OUTPUT_BYTES = 16 * MEGABYTE
# What any run leaves behind, and what a sandbox cannot work without.
_NOT_AN_OUTPUT = re.compile(
    r"/(solution|logs/(agent|verifier)|run)/|/etc/(passwd|group|g?shadow|ld\.so|sub[ug]id)|.*/\.(git|pytest_cache)/"
)


@dataclass(frozen=True)
class Work:
    """What the solution did."""

    run: Result
    verdict: Verdict
    written: Listing
    edited: frozenset[str]
    """The written files that were there before."""
    contents: dict[str, bytes]
    processes_ran: bool


async def observe_solution(sandboxes: Sandboxes, task: Task, without: Collection[str] = ()) -> Work:
    """Run and grade the solution, after removing the files in `without`."""
    async with open_attempt(sandboxes, task) as attempt:
        root = await attempt.sandbox.shell("root")
        if without:
            await root.run(b"printf '%%s\\0' %s | xargs -0 rm -f" % words(without))
        before = await list_files(root, libraries=False)
        run = await attempt.run_solution()
        written = {
            path: stamp
            for path, stamp in (await list_files(root, libraries=False)).items()
            if (path not in before or before[path][:2] != stamp[:2])
            and not (is_software(path) or _NOT_AN_OUTPUT.match(path))
        }
        smallest_first = sorted(written, key=lambda path: written[path].size)
        contents = await fetch(root, within(smallest_first, written, _OUTPUT_BYTES), written)
        processes_ran = bool(await running_processes(attempt.sandbox))
        edited = frozenset(written.keys() & before.keys())
        return Work(run, await attempt.grade(), written, edited, contents, processes_ran)


async def grade_after(sandboxes: Sandboxes, task: Task, *, solve: bool, script: bytes = b"") -> Verdict:
    """Grade the sandbox after the solution, if `solve`, and then `script` as root."""
    async with open_attempt(sandboxes, task) as attempt:
        if solve:
            await attempt.run_solution()
        if script:
            await (await attempt.sandbox.shell("root")).run(script)
        return await attempt.grade()


async def first_result(jobs: Sequence[Callable[[], Awaitable[T | None]]]) -> T | None:
    """Run jobs, a few at once, until one has a result. Errors leave as they are, not as a group."""
    pending = iter(jobs)
    results: list[T] = []
    errors: list[Exception] = []

    async def work() -> None:
        for job in pending:
            try:
                if (result := await job()) is None:
                    continue
                results.append(result)
            except (TaskError, SandboxError) as error:
                errors.append(error)
            group.cancel_scope.cancel()
            return

    async with anyio.create_task_group() as group:
        for _ in range(_AT_ONCE):
            group.start_soon(work)
    if errors:
        raise errors[0]
    return next(iter(results), None)
