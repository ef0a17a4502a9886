"""The one agent loop. The author, the solvers and the judge differ only in prompts and tools."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import anyio

from calibforge_agents.errors import ContextFull
from calibforge_agents.provider.conversation import Conversation
from calibforge_agents.provider.model import Meter, Model
from calibforge_agents.provider.replies import Reply, ToolCall
from calibforge_agents.records import ChatMessage, Ending
from calibforge_agents.tools.base import Done, InvalidCall, Tool

T = TypeVar("T")


class Journal(Meter, Protocol):
    def message(self, message: ChatMessage) -> None:
        """Record a message, once."""


@dataclass(frozen=True)
class Brief:
    system: str
    prompt: str
    max_steps: int
    timeout_sec: float
    nudge: str
    """The answer to a reply that calls no tool."""
    warn_at_steps_left: int = 0


@dataclass
class AgentRun(Generic[T]):
    tools: bytes
    """The tool definitions, as sent."""
    ending: Ending = "step_limit"
    result: T | None = None
    steps: int = 0
    seconds: float = 0
    """Working time: replies and tools, but no queue, retry or pause."""
    invalid_calls: int = 0
    context_tokens: int = 0
    last_text: str = ""


async def run_agent(
    model: Model, brief: Brief, tools: Sequence[Tool[Any, T]], journal: Journal
) -> AgentRun[T]:
    """Converse until a tool returns Done or a limit is reached. Infrastructure faults propagate."""
    conversation = Conversation([tool.definition for tool in tools])
    run: AgentRun[T] = AgentRun(conversation.tools)

    def add(message: ChatMessage) -> None:
        conversation.append(message)
        journal.message(message)

    add({"role": "system", "content": brief.system})
    add({"role": "user", "content": brief.prompt})
    while run.steps < brief.max_steps:
        try:
            reply = await model.complete(conversation, journal)
        except ContextFull:
            run.ending = "context_full"
            return run
        _count(run, reply)
        # Providers reject an assistant message with neither text nor calls.
        if reply.calls or reply.text.strip():
            add(reply.message)
        for call in reply.calls:
            output = await _answer(call, tools, run, brief.timeout_sec - run.seconds)
            # A file name that is not UTF-8 can reach any tool's output.
            add(
                {"role": "tool", "tool_call_id": call.id, "content": output.encode(errors="replace").decode()}
            )
        if run.ending == "finished":
            return run
        if run.seconds >= brief.timeout_sec:
            run.ending = "time_limit"
            return run
        if reminder := _reminder(brief, reply, brief.max_steps - run.steps):
            add({"role": "user", "content": reminder})
    return run


def _count(run: AgentRun[T], reply: Reply) -> None:
    run.steps += 1
    run.seconds += reply.seconds
    run.context_tokens = reply.context_tokens
    run.last_text = reply.text.strip() or run.last_text


async def _answer(
    call: ToolCall, tools: Sequence[Tool[Any, T]], run: AgentRun[T], seconds_left: float
) -> str:
    """Every call gets an answer, or the provider would reject the next request."""
    if run.ending == "finished" or seconds_left <= 0:
        return "Not run: the attempt is over."
    started = anyio.current_time()
    try:
        tool = next((tool for tool in tools if tool.name == call.name), None)
        if tool is None:
            raise InvalidCall(
                f"there is no tool named {call.name!r}. Use {', '.join(t.name for t in tools)}."
            )
        output = await tool.call(call.arguments, seconds_left)
    except InvalidCall as error:
        run.invalid_calls += 1
        return f"Error: {error}"
    if tool.timed:
        run.seconds += anyio.current_time() - started
    if isinstance(output, Done):
        run.ending, run.result = "finished", output.result
        return output.message
    return output


def _reminder(brief: Brief, reply: Reply, steps_left: int) -> str:
    if not steps_left:
        return ""
    parts = [] if reply.calls else ["Your reply reached the output limit."] * reply.cut_off + [brief.nudge]
    if steps_left == brief.warn_at_steps_left:
        parts.append(f"You have {steps_left} replies left. Bring your work to an end.")
    return " ".join(parts)
