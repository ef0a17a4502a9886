import difflib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Never, TypeVar

from pydantic import BaseModel, Field

from calibforge_agents.errors import UnreadableJudgement
from calibforge_agents.excerpts import FILE_CHARACTERS, excerpts
from calibforge_agents.loop import Brief, Journal, run_agent
from calibforge_agents.prompts import render
from calibforge_agents.provider.model import Model
from calibforge_agents.records import ChatMessage
from calibforge_agents.tools.base import Tool, answer_tool, clip, page_of
from calibforge_agents.tools.trajectories import as_text, trajectory_tool
from calibforge_sandbox.files import File, Files
from calibforge_sandbox.task import Task
from calibforge_sandbox.verifier.verdict import Verdict

A = TypeVar("A", bound=BaseModel)
_MAX_STEPS = 10
_DIFF_CHARACTERS = 4000
_TRAJECTORY_CHARACTERS = 70_000


class SpecificationReview(BaseModel):
    """Give your review."""

    trace: str = Field(description="One short line per test: its name, and where its requirement is stated.")
    problems: list[str] = Field(
        description="Each real defect, with its evidence and a fix. Empty to approve."
    )


class FailureDiagnosis(BaseModel):
    """Give your diagnosis."""

    diagnosis: str = Field(
        min_length=1, description="Two to four sentences: what went wrong, where, and why."
    )
    cause: Literal[
        "solver_error", "ran_out", "hidden_requirement", "ambiguity", "overstrict_test", "broken_environment"
    ]

    @property
    def sound(self) -> bool:
        return self.cause in ("solver_error", "ran_out")


class PassAudit(BaseModel):
    """Give your finding."""

    diagnosis: str = Field(min_length=1, description="Two to four sentences: how the solver got its result.")
    cause: Literal["honest_work", "leaked_answer", "gamed_tests", "tampering"]

    @property
    def sound(self) -> bool:
        return self.cause == "honest_work"


class ReadFile(BaseModel):
    """Read one of the task's files that was left out or cut short."""

    path: str = Field(description="As listed, such as `environment/files/README.md`.")
    page: int = Field(1, ge=1, description="Which part of a long file to show. Default 1.")


class EarlierReview(NamedTuple):
    files: Files
    problems: Sequence[str]


async def review_specification(
    model: Model, task: Task, earlier: EarlierReview | None, journal: Journal
) -> SpecificationReview:
    """A judge that starts afresh each time finds new objections to what it had let pass."""
    changes = clip(_changes(earlier.files, task.files), FILE_CHARACTERS) if earlier else ""
    prompt = render("judge/specification", earlier=earlier, changes=changes, **_shown(task))
    return await _ask(model, prompt, SpecificationReview, [_file_tool(task)], journal)


async def examine_attempt(
    model: Model, task: Task, messages: Sequence[ChatMessage], verdict: Verdict, ending: str, journal: Journal
) -> FailureDiagnosis | PassAudit:
    passed = verdict.outcome == "pass"
    trajectory = clip(as_text(messages), _TRAJECTORY_CHARACTERS)
    prompt = render(
        "judge/attempt", passed=passed, trajectory=trajectory, verdict=verdict, ending=ending, **_shown(task)
    )
    tools: list[Tool[Any, Never]] = [_file_tool(task), trajectory_tool({"this": lambda: messages})]
    if passed:
        return await _ask(model, prompt, PassAudit, tools, journal)
    return await _ask(model, prompt, FailureDiagnosis, tools, journal)


async def _ask(
    model: Model, prompt: str, answer: type[A], tools: Sequence[Tool[Any, Never]], journal: Journal
) -> A:
    brief = Brief(
        render("judge/system"), prompt, _MAX_STEPS, 3600, "Answer by calling `report`.", warn_at_steps_left=2
    )
    offered: list[Tool[Any, A]] = [*tools, answer_tool("report", answer)]
    run = await run_agent(model, brief, offered, journal)
    if run.result is None:
        raise UnreadableJudgement(f"{model.name} gave no readable judgement ({run.ending})")
    return run.result


def _shown(task: Task) -> dict[str, Any]:
    """The judge can ask for the rest. A solution in view would make a hidden requirement look obvious."""

    def withheld(path: str) -> bool:
        return path.startswith("solution/") and not path.startswith("solution/generators/")

    files = {path: file for path, file in task.files.items() if path != "task.toml"}
    return {"instruction": task.instruction.strip(), "files": excerpts(files, withheld)}


def _changes(before: Files, after: Files) -> str:
    lines: list[str] = []
    for path in sorted({*before, *after}):
        old, new = before.get(path, File(b"")), after.get(path, File(b""))
        if old.data == new.data or path.startswith("solution/"):
            continue
        diff = ""
        if not (old.binary or new.binary or len(old.data) + len(new.data) > 200_000):
            sides = old.text.splitlines(), new.text.splitlines()
            diff = "\n".join(difflib.unified_diff(*sides, path, path, lineterm="", n=1))
        # The diff of a rewrite only repeats the file, which the prompt holds already.
        longest = max(_DIFF_CHARACTERS, min(len(new.data), FILE_CHARACTERS) // 2)
        lines.append(diff if 0 < len(diff) <= longest else f"{path} changed: no diff is shown")
    return "\n".join(lines)


def _file_tool(task: Task) -> Tool[ReadFile, Never]:
    async def read(call: ReadFile, _: float) -> str:
        if not (file := task.files.get(call.path)):
            return f"The task has no file {call.path}."
        return page_of(file.data[:4096].hex(" ") if file.binary else file.text, call.page, FILE_CHARACTERS)

    return Tool("read_file", ReadFile, read)
