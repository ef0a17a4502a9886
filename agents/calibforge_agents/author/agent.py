"""One turn of the author. Each starts a fresh conversation, so context stays bounded over any number of rounds."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from calibforge_agents.author.assembly import assemble_imported, assemble_own
from calibforge_agents.author.workbench import GiveUp, Submission, Workbench
from calibforge_agents.excerpts import excerpts
from calibforge_agents.loop import Brief, Journal, run_agent
from calibforge_agents.prompts import render
from calibforge_agents.provider.model import Model
from calibforge_agents.records import DOMAINS
from calibforge_agents.settings import AuthorSettings
from calibforge_agents.tools.base import Tool, answer_tool, clip
from calibforge_agents.tools.trajectories import Trajectories, trajectory_tool
from calibforge_agents.tools.web import Research
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import Files
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import Validation
from calibforge_sandbox.verifier.harness import own_harness

_NUDGE = "Go on by calling a tool. When the task is ready, call `submit`."
_RECENT_REVISIONS = 10
_ATTEMPTS_IN_FULL = 8


@dataclass(frozen=True)
class AttemptSummary:
    """What the paper gives the author about one solver attempt."""

    id: str
    solver: str
    outcome: str
    steps: int
    ending: str
    failed_tests: Sequence[str]
    self_assessment: str
    diagnosis: str
    sound: bool


@dataclass(frozen=True)
class Assignment:
    candidate: str
    clue: str
    domain: str | None
    goal: str | None
    """What solvers must do for the task to be kept, if that decides it."""
    solver_timeout_sec: float
    imported: bool = False
    revision: int = 1
    files: Files = field(default_factory=dict)
    reason: str | None = None
    """Why the task came back. None for a first draft."""
    problems: Sequence[str] = ()
    scores: Sequence[str] = ()
    attempts: Sequence[AttemptSummary] = ()
    history: Sequence[str] = ()
    rounds_left: int = 0
    trajectories: Trajectories = field(default_factory=dict)


@dataclass(frozen=True)
class NothingSubmitted:
    reason: str


async def write_task(
    model: Model,
    sandboxes: Sandboxes,
    assignment: Assignment,
    journal: Journal,
    *,
    settings: AuthorSettings,
    research: Research,
    validate: Callable[[Task], Awaitable[Validation]],
) -> Submission | GiveUp | NothingSubmitted:
    if assignment.imported:
        files = assignment.files
        assemble = partial(assemble_imported, assignment.candidate, before=files)
    else:
        harness = {f"tests/{name}" for name in own_harness()}
        files = {path: file for path, file in assignment.files.items() if path not in harness}
        assemble = partial(
            assemble_own, assignment.candidate, agent_timeout_sec=assignment.solver_timeout_sec
        )
    async with sandboxes.open_draft(network=settings.network, waits_for_others=True) as sandbox:
        bench = Workbench(
            await sandbox.shell(), sandboxes, assemble, validate, files, assignment.trajectories
        )
        await bench.lay_out()
        tools: list[Tool[Any, Submission | GiveUp]] = [
            *bench.tools(),
            answer_tool("give_up", GiveUp),
            *research.tools(),
        ]
        if assignment.trajectories:
            tools.append(trajectory_tool(assignment.trajectories))
        run = await run_agent(
            model, _brief(assignment, files, settings, bool(research.tools())), tools, journal
        )
        if run.result:
            return run.result
        # The work was paid for: whatever is complete goes to validation, and the next turn builds on it.
        try:
            return Submission(await bench.task(), f"Taken unfinished, when my turn ended ({run.ending}).")
        except TaskError as error:
            return NothingSubmitted(f"The turn ended ({run.ending}) with no usable task: {error}")


def _brief(assignment: Assignment, files: Files, settings: AuthorSettings, can_search: bool) -> Brief:
    system = render(
        "author/system",
        base_image=BASE_IMAGE,
        domains=DOMAINS,
        can_search=can_search,
        network=settings.network,
    )
    # One of each solver and outcome comes first, so that the cut drops only repeats.
    attempts = sorted(assignment.attempts, key=lambda attempt: _rank(attempt, assignment.attempts))
    prompt = render(
        "author/revise" if files else "author/draft",
        it=assignment,
        max_steps=settings.max_steps,
        files=excerpts(files),
        can_search=can_search,
        instruction=clip(files["instruction.md"].text, 12_000) if files else "",
        problems=[clip(problem, 5000) for problem in assignment.problems[:8]],
        history=assignment.history[-_RECENT_REVISIONS:],
        attempts=attempts[:_ATTEMPTS_IN_FULL],
        more_attempts=attempts[_ATTEMPTS_IN_FULL:],
    )
    return Brief(system, prompt, settings.max_steps, settings.timeout_sec, _NUDGE, warn_at_steps_left=10)


def _rank(attempt: AttemptSummary, attempts: Sequence[AttemptSummary]) -> tuple[bool, int]:
    alike = [
        other for other in attempts if (other.solver, other.outcome) == (attempt.solver, attempt.outcome)
    ]
    return attempt.sound, alike.index(attempt)
