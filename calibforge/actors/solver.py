"""One rollout, for calibration, distillation or evaluation."""

from calibforge.log.events import RolloutFinished
from calibforge.rounds.jobs import Solve
from calibforge.runtime.journal import JobJournal
from calibforge.runtime.runner import NoVerdict
from calibforge_agents.provider.model import Model
from calibforge_agents.solver.agent import solve
from calibforge_sandbox.files import File
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.task import Task


async def roll_out(
    model: Model, sandboxes: Sandboxes, task: Task, job: Solve, journal: JobJournal
) -> RolloutFinished:
    limits = job.solver
    rollout = await solve(
        model, sandboxes, task, journal, max_steps=limits.max_steps, timeout_sec=limits.timeout_sec
    )
    run, verdict = rollout.run, rollout.verdict
    if verdict.outcome == "fault":
        raise NoVerdict(f"{verdict.fault}\n{verdict.log[-3000:]}".strip())
    journal.bus.keep([tools := File(run.tools)])
    return RolloutFinished(
        candidate=job.candidate,
        revision=job.revision,
        role=job.role,
        model=model.name,
        sample=job.sample,
        # A pass's log says nothing that its test results do not.
        verdict=verdict.model_copy(update={"log": ""}) if verdict.outcome == "pass" else verdict,
        steps=run.steps,
        ending=run.ending,
        self_assessment=run.last_text[:2000],
        invalid_calls=run.invalid_calls,
        context_tokens=run.context_tokens,
        seconds=round(run.seconds, 3),
        tools=tools.digest,
        **journal.ids,
    )
