"""A retained task's teacher attempts, read back from the log."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson

from calibforge.log.events import RolloutFinished
from calibforge.log.reader import LogReader
from calibforge.rounds.state import Candidate
from calibforge_agents.records import ChatMessage

_INLINE_REASONING = re.compile(r"\s*<think>(.*?)</think>\s*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Entry:
    at: float
    message: ChatMessage
    """In one dialect: `content` is text, and reasoning is `reasoning_content`."""
    usage: dict[str, Any] | None
    """Of the call that brought a reply."""


@dataclass(frozen=True)
class Trajectory:
    id: str
    model: str
    rollout: RolloutFinished
    dishonest: bool
    """The verifier caught a cheat, or the judge found the pass unsound."""
    tools: list[dict[str, Any]]
    entries: list[Entry]
    calls: list[dict[str, Any]]
    """The usage of every model call, failed ones included."""

    @property
    def passed(self) -> bool:
        return self.rollout.verdict.outcome == "pass"

    @cached_property
    def messages(self) -> list[ChatMessage]:
        """Up to the last reply, since the teacher saw nothing after it."""
        messages = [entry.message for entry in self.entries]
        while messages and messages[-1]["role"] != "assistant":
            messages.pop()
        return messages


def teacher_trajectories(reader: LogReader, state: Candidate) -> list[Trajectory]:
    """Passed or not, and unfiltered. Empty until the task is distilled."""
    if not (state.distilled and state.current and (teacher := state.policy.teacher)):
        return []
    rollouts = {rollout.attempt: rollout for rollout in state.current.rollouts}
    trajectories = []
    # Not in the order in which they finished, which would differ between two runs of one script.
    chosen = sorted(
        (rollouts[n] for n in state.distilled.rollouts), key=lambda r: (r.role, r.model, r.sample)
    )
    for number, rollout in enumerate(chosen):
        examined = state.current.examined.get(rollout.attempt)
        unsound = rollout.verdict.outcome == "pass" and examined is not None and not examined.sound
        entries, calls = _conversation(reader, rollout)
        trajectories.append(
            Trajectory(
                id=f"{state.id}__{number}",
                model=str(teacher.request.get("model", teacher.name)),
                rollout=rollout,
                dishonest=bool(rollout.verdict.cheats) or unsound,
                tools=orjson.loads(reader.blob(rollout.tools)) if rollout.tools else [],
                entries=entries,
                calls=calls,
            )
        )
    return trajectories


def arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError unless they are a JSON object."""
    arguments = orjson.loads(call["function"]["arguments"])
    if not isinstance(arguments, dict):
        raise ValueError("the arguments are not an object")
    return arguments


def _conversation(reader: LogReader, rollout: RolloutFinished) -> tuple[list[Entry], list[dict[str, Any]]]:
    rows = reader.query(
        "SELECT seq, at, body FROM events INDEXED BY events_by_candidate "
        "WHERE candidate = ? AND kind IN ('message', 'spent') AND attempt = ?",
        [rollout.candidate, rollout.attempt],
    )
    entries: list[Entry] = []
    calls: list[dict[str, Any]] = []
    for _, at, body in sorted(rows):
        event = orjson.loads(body)
        if event["kind"] == "spent":
            calls.append(event["usage"])
        elif event["message"]["role"] == "assistant":
            entries.append(Entry(at, _reply(event["message"]), calls[-1] if calls else None))
        else:
            entries.append(Entry(at, event["message"], None))
    return entries, calls


def _reply(sent: ChatMessage) -> ChatMessage:
    """Signatures and encrypted reasoning, which only the provider can read, are left out."""
    content = str(sent.get("content") or "")
    reasoning = sent.get("reasoning_content") or sent.get("reasoning") or _readable(sent)
    if not reasoning and (inline := _INLINE_REASONING.match(content)):
        reasoning, content = inline[1].strip(), content[inline.end() :]
    reply: ChatMessage = {"role": "assistant", "content": content, "reasoning_content": str(reasoning)}
    if calls := sent.get("tool_calls"):
        reply["tool_calls"] = [
            {"id": call["id"], "type": "function", "function": call["function"]} for call in calls
        ]
    return reply


def _readable(sent: ChatMessage) -> str:
    details = [detail for detail in sent.get("reasoning_details") or () if isinstance(detail, dict)]
    return "".join(str(detail.get("text") or detail.get("summary") or "") for detail in details)
