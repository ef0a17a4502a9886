"""The author's draft sandbox, and the tools that act on the task in it."""

import stat
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import anyio
from pydantic import BaseModel, Field

from calibforge_agents.solver.agent import replay
from calibforge_agents.tools.base import Done, Tool, clip
from calibforge_agents.tools.bash import MAX_SECONDS, bash_tool, describe
from calibforge_agents.tools.editor import editor_tool
from calibforge_agents.tools.trajectories import Trajectories, load
from calibforge_sandbox.errors import SandboxError, TaskError
from calibforge_sandbox.files import MEGABYTE, Files
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.shell import Shell
from calibforge_sandbox.task import Task
from calibforge_sandbox.transfer import download, upload
from calibforge_sandbox.validation.findings import Validation
from calibforge_sandbox.verifier.grading import open_attempt

FOLDER = "/task"
MAX_DRAFT_BYTES = 32 * MEGABYTE
_LITTER = "--exclude=__pycache__ --exclude=.pytest_cache ."
_SLOW_TEST_SECONDS = 40
_TOO_SLOW = (
    "That is slow, and validation runs the tests about 16 times. Make them quicker before you validate."
)


class TryInTask(BaseModel):
    """Build the task in /task and start a fresh copy of it, exactly as a solver would get it. Then, in
    this order and each optional: run your solution or replay a solver, run a command, run the tests.
    Nothing carries over to the next call. Use it to look at the image, to debug, and to see that a wrong
    approach fails.
    """

    solve: bool = Field(False, description="Run solution/solve.sh first.")
    replay: str | None = Field(
        None,
        description="An earlier attempt's id. Its commands run again, blindly, on the task as it is now.",
    )
    command: str | None = Field(None, description="A bash command to run as the solver.")
    test: bool = Field(False, description="Run the tests last, and show their output.")


class ValidateTask(BaseModel):
    """Run the checks that every submission must pass, and list what they find."""


class Submit(BaseModel):
    """Hand in the task in /task, and end your turn."""

    note: str = Field(
        description="Two or three sentences that you will be shown in later rounds: where the difficulty "
        "lies, or what this revision changed and why."
    )


class GiveUp(BaseModel):
    """Drop this clue for good. Only for a clue from which no safe, testable task can be made."""

    reason: str


@dataclass(frozen=True)
class Submission:
    task: Task
    note: str


@dataclass(frozen=True)
class Workbench:
    shell: Shell
    sandboxes: Sandboxes
    assemble: Callable[[Files], Task]
    validate: Callable[[Task], Awaitable[Validation]]
    initial: Files
    trajectories: Trajectories

    async def lay_out(self) -> None:
        await upload(
            self.shell,
            {path: file for path, file in self.initial.items() if not stat.S_ISLNK(file.mode)},
            FOLDER,
        )
        # Unbuffered, so that an experiment which times out still shows what it printed.
        await self.shell.run(f"cd {FOLDER}; export PYTHONUNBUFFERED=1", remember=True)

    async def task(self) -> Task:
        """The task as it stands. Raises TaskError."""
        # An imported task may be larger than any that we would write.
        limit = max(MAX_DRAFT_BYTES, sum(len(file.data) for file in self.initial.values()) + 4 * MEGABYTE)
        return self.assemble(await download(self.shell, FOLDER, limit, tar_arguments=_LITTER))

    def tools(self) -> list[Tool[Any, Submission | GiveUp]]:
        return [
            bash_tool(self.shell),
            editor_tool(self.shell),
            Tool("try_in_task", TryInTask, self._with_task(self._try), timed=False),
            Tool("validate_task", ValidateTask, self._with_task(self._validate), timed=False),
            Tool("submit", Submit, self._with_task(self._submit)),
        ]

    def _with_task(
        self, action: Callable[[Task, Any], Awaitable[str | Done[Submission]]]
    ) -> Callable[[Any, float], Awaitable[str | Done[Submission]]]:
        async def handle(call: Any, _: float) -> str | Done[Submission]:
            try:
                return await action(await self.task(), call)
            except TaskError as error:
                return f"The task in {FOLDER} is not usable yet: {clip(str(error), 8000)}"
            except SandboxError as error:
                # This raises if the workbench is lost too. If it is not, a turn's paid work need not be.
                await self.shell.run("true")
                return f"The sandbox failed, through no fault of the task. Call this tool again. ({error})"

        return handle

    async def _try(self, task: Task, call: TryInTask) -> str:
        parts, earlier = [], load(self.trajectories, call.replay) if call.replay else ()
        async with open_attempt(self.sandboxes, task) as attempt:
            if call.solve:
                seconds = task.config.agent.timeout_sec or 0
                parts.append(f"--- solve.sh\n{describe(await attempt.run_solution(), seconds)}")
            if earlier:
                whole = await replay(attempt.shell, earlier, MAX_SECONDS)
                parts.append(f"--- {call.replay}: replayed{'' if whole else ' in part, as time ran out'}")
            if call.command:
                parts.append(
                    f"--- command\n{describe(await attempt.shell.run(call.command, MAX_SECONDS), MAX_SECONDS)}"
                )
            if call.test:
                started = anyio.current_time()
                verdict = await attempt.grade()
                seconds = anyio.current_time() - started
                took = f"{seconds:.0f} s of the {task.config.verifier.timeout_sec:g} allowed"
                # Validation never runs a solver's code, however slow that is.
                too_slow = seconds > _SLOW_TEST_SECONDS and not earlier
                notes = [verdict.fault, *verdict.cheats, _TOO_SLOW * too_slow]
                remarks = "".join(f"\n{note}" for note in filter(None, notes))
                parts.append(f"--- tests: {verdict.outcome}, in {took}{remarks}\n{verdict.log}")
        return "\n".join(parts) or "The image builds and starts."

    async def _validate(self, task: Task, call: ValidateTask) -> str:
        validation = await self.validate(task)
        verdict = f"Valid, with {len(validation.tests)} tests." if validation.valid else "Not valid."
        findings = [f"[{found.severity}] {found.check}: {found.message}" for found in validation.findings]
        return clip("\n\n".join([verdict, *findings]), 24_000)

    async def _submit(self, task: Task, call: Submit) -> Done[Submission]:
        return Done(Submission(task, call.note[:1500]), "Submitted.")
