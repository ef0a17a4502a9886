"""Running an evaluation. Its log makes it resumable: a rollout with a verdict is never made twice."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import anyio

from calibforge.actors.solver import roll_out
from calibforge.config import Config
from calibforge.errors import UsageError
from calibforge.evaluation.scores import Row
from calibforge.log import events as ev
from calibforge.log.folder import RunFolder
from calibforge.rounds.jobs import Solve
from calibforge.runtime.ledger import NO_LIMITS, Ledger
from calibforge.runtime.mailbox import Mailbox
from calibforge.runtime.pauses import Pauses
from calibforge.runtime.policy import solver_for
from calibforge.runtime.runner import Command, Runner
from calibforge.runtime.session import Session, open_session
from calibforge.runtime.signals import handle_signals
from calibforge_agents.prompts import prompt_hashes
from calibforge_agents.provider.model import GiveUp, Model, open_models
from calibforge_sandbox.errors import SandboxError, TaskError
from calibforge_sandbox.files import digest
from calibforge_sandbox.task import Task, task_name

_IMAGES_KEPT = 16
"""Finished tasks whose images stay, in case the next tasks share them."""


@dataclass(frozen=True)
class Evaluation:
    folders: Sequence[Path]
    model: str
    samples: int
    concurrency: int
    retries: int


async def evaluate(
    config: Config, folder: RunFolder, plan: Evaluation, on_row: Callable[[Row], None]
) -> ev.RunStopped:
    """Raises ProviderUnavailable or EngineUnavailable rather than wait for either."""
    settings = config.sandbox.model_copy(update={"containers": plan.concurrency})
    async with (
        open_session(folder, settings) as session,
        open_models({plan.model: config.models[plan.model]}, GiveUp()) as models,
    ):
        if (earlier := session.reader.latest(ev.RunStarted)) and earlier.command != "eval":
            raise UsageError(f"{folder.path} holds a daemon's run; choose another --dir")
        if earlier:
            await session.sandboxes.images.sweep()
        budget = config.limits.run_usd
        await session.bus.publish(
            ev.RunStarted(
                command="eval", version=version("calibforge"), models=(plan.model,), budget_usd=budget
            )
        )
        try:
            stopped = await _Evaluator(config, session, models[plan.model], plan, on_row).run()
        finally:
            with anyio.CancelScope(shield=True):
                await session.sandboxes.images.sweep()
        await session.bus.publish(stopped)
        return stopped


class _Evaluator:
    def __init__(
        self, config: Config, session: Session, model: Model, plan: Evaluation, on_row: Callable[[Row], None]
    ):
        self._session = session
        self._model = model
        self._plan = plan
        self._on_row = on_row
        self._solver = solver_for(config, plan.model)
        self._task_sets_time = "timeout_sec" not in config.solver.model_fields_set
        self._scaffold = prompt_hashes()["solver"]
        ledger = Ledger(session.reader, NO_LIMITS.model_copy(update={"run_usd": config.limits.run_usd}))
        self._runner = Runner(session.bus, Pauses(session.bus), ledger, self._give_up_if_engine_is_down)
        self._mailbox = Mailbox(plan.concurrency)
        self._done = {rollout.job: rollout for rollout in session.reader.events(ev.RolloutFinished)}
        self._finished_tasks: deque[str] = deque()
        self._rows = 0

    async def run(self) -> ev.RunStopped:
        # Only so many tasks are in memory, or have images, at a time.
        loaded = anyio.Semaphore(self._plan.concurrency)
        async with anyio.create_task_group() as helpers:
            async with anyio.create_task_group() as group:
                helpers.start_soon(handle_signals, self._runner.pauses.drain, group.cancel_scope)
                for number, folder in enumerate(self._plan.folders):
                    await loaded.acquire()
                    if self._runner.pauses.draining:
                        break
                    group.start_soon(self._evaluate_task, number, folder, loaded.release)
            helpers.cancel_scope.cancel()
        if self._rows == len(self._plan.folders) * self._plan.samples:
            return ev.RunStopped(reason="done")
        return ev.RunStopped(reason="budget" if self._runner.ledger.run_is_spent else "signal")

    async def _evaluate_task(self, number: int, folder: Path, unload: Callable[[], None]) -> None:
        row = partial(Row, task=task_name(folder), path=str(folder), model=self._model.name)
        try:
            task, solver = await anyio.to_thread.run_sync(self._load, folder)
        except TaskError as error:
            for sample in range(self._plan.samples):
                self._report(row(domain="unknown", sample=sample, outcome="fault", fault=str(error)))
            return unload()
        metadata = task.config.metadata
        row = partial(row, domain=str(metadata.get("domain") or metadata.get("category") or "unknown"))
        async with anyio.create_task_group() as group:
            for sample in range(self._plan.samples):
                job = Solve(task.name, 1, "solver", solver, sample)
                group.start_soon(self._evaluate_sample, task, job, number, partial(row, sample=sample))
        self._finished_tasks.append(task.name)
        unload()
        if len(self._finished_tasks) > _IMAGES_KEPT:
            await self._session.sandboxes.images.release(self._finished_tasks.popleft())

    def _load(self, folder: Path) -> tuple[Task, ev.Solver]:
        """The task's name covers all that a result depends on, so a change to any of it is not resumed."""
        task, solver = Task.load(folder), self._solver
        if self._task_sets_time and task.config.agent.timeout_sec:
            solver = solver.model_copy(update={"timeout_sec": task.config.agent.timeout_sec})
        conditions = f"{digest(task.files)} {solver.model_dump_json()} {self._scaffold} {self._model.settings.base_url}"
        return Task(ev.candidate_id(task.name, f"{task.name} {conditions}"), task.files), solver

    async def _evaluate_sample(self, task: Task, job: Solve, priority: int, row: Callable[..., Row]) -> None:
        perform = partial(roll_out, self._model, self._session.sandboxes, task, job)
        command = Command(
            job.key, job.candidate, "solver", self._model.name, self._mailbox, perform, priority
        )
        result: ev.AnyEvent | None = self._done.get(job.key)
        for _ in range(self._plan.retries + 1):
            if isinstance(result, ev.RolloutFinished) or (
                isinstance(result, ev.JobFaulted) and result.source == "task"
            ):
                break
            if (result := await self._runner.run(command)) is None:
                return
        if isinstance(result, ev.RolloutFinished):
            verdict = result.verdict.model_dump(include={"outcome", "reward", "cheats"})
            self._report(row(steps=result.steps, ending=result.ending, **verdict))
        elif isinstance(result, ev.JobFaulted) and result.counted:
            self._report(row(outcome="fault", fault=result.cause))

    def _report(self, row: Row) -> None:
        self._rows += 1
        self._on_row(row)

    async def _give_up_if_engine_is_down(self, error: SandboxError) -> bool:
        await self._session.sandboxes.backend.check()
        return False
