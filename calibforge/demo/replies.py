"""Which scripted reply a request gets. It depends on the request alone, so a restart changes nothing."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from calibforge.demo.server import Request, calling, step_of
from calibforge.demo.stories import SOLVERS, Revision, Steps, Story, Table
from calibforge_agents.records import ChatMessage

AUTHOR, JUDGE, STRONG, WEAK, TEACHER = (
    f"demo-{role}" for role in ("author", "judge", "strong", "weak", "teacher")
)
_PLAYS = {STRONG: "strong", WEAK: "weak", TEACHER: "strong"}


class Unscripted(Exception):
    """The run has gone somewhere that the scripts do not cover."""


def reply_to(stories: Sequence[Story], request: Request) -> ChatMessage:
    """Raises Unscripted."""
    model, prompt, step = request["model"], request["messages"][1]["content"], step_of(request)
    if model == AUTHOR:
        return _author(stories, prompt, step)
    # A solver sees only the instruction, so revisions that share one are attempted alike.
    revisions = [r for story in stories for r in story.revisions if _quotes(prompt, r, "instruction.md")]
    if model == JUDGE:
        revision = _latest([r for r in revisions if _quotes(prompt, r, "tests/test_outputs.py")])
        return _message({"tool": "report", **_finding(revision, prompt)})
    return _message(_nth(_latest(revisions).solvers[_PLAYS[model]], step))


def _author(stories: Sequence[Story], prompt: str, step: int) -> ChatMessage:
    number = int(match[1]) if (match := re.match(r"Make revision (\d+)", prompt)) else 1
    for story in stories:
        if f"<clue>\n{story.clue.text}\n</clue>" in prompt and number <= len(story.revisions):
            revision = story.revisions[number - 1]
            reply = dict(_nth(revision.author, step))
            if reply.pop("write_files", False):
                reply |= {"tool": "execute_bash", "command": _writing(revision.changed)}
            return _message(reply)
    return calling("give_up", reason=f"The demo has no script for revision {number} of this clue.")


def _finding(revision: Revision, prompt: str) -> Table:
    _, examining, trajectory = prompt.partition("<trajectory>")
    subject = "review"
    if examining:
        subject = next((s for s in SOLVERS if revision.solvers[s]["finish"]["say"].strip() in trajectory), "")
    if subject not in revision.judge:
        raise Unscripted("the demo's judge has no script for this attempt")
    return revision.judge[subject]


def _quotes(prompt: str, revision: Revision, path: str) -> bool:
    return path in revision.files and revision.files[path].strip() in prompt


def _latest(revisions: Sequence[Revision]) -> Revision:
    if not revisions:
        raise Unscripted("the demo has no script for this task")
    return revisions[-1]


def _nth(steps: Steps, step: int) -> Table:
    if step >= len(steps):
        raise Unscripted(f"the demo's script ends after {len(steps)} replies")
    return list(steps.values())[step]


def _writing(files: Mapping[str, str]) -> str:
    folders = sorted({posixpath.dirname(f"/task/{path}") for path in files})
    writes = [f"cat > /task/{path} <<'END_OF_FILE'\n{text}END_OF_FILE" for path, text in files.items()]
    return "\n".join([f"mkdir -p {' '.join(folders)}", *writes])


def _message(step: Table) -> ChatMessage:
    """`tool`, `think` and `say` make the reply. The other keys are the tool's arguments."""
    arguments = dict(step)
    tool, thinking = arguments.pop("tool"), arguments.pop("think", None)
    return calling(tool, **arguments) | ({"reasoning_content": thinking} if thinking else {})
