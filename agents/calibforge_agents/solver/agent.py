import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
from pydantic import BaseModel

from calibforge_agents.loop import AgentRun, Brief, Journal, run_agent
from calibforge_agents.prompts import render
from calibforge_agents.provider.model import Model
from calibforge_agents.records import ChatMessage
from calibforge_agents.tools.base import InvalidCall, Tool, answer_tool
from calibforge_agents.tools.bash import bash_tool
from calibforge_agents.tools.editor import editor_tool
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.shell import Shell
from calibforge_sandbox.task import Task
from calibforge_sandbox.verifier.grading import open_attempt
from calibforge_sandbox.verifier.overload import require_fair_chance
from calibforge_sandbox.verifier.verdict import Verdict

_NUDGE = "Go on by calling a tool. If the task is complete, call `finish`."


class Finish(BaseModel):
    """End the attempt. Call it when the task is complete, or when you can get no further."""


@dataclass(frozen=True)
class Rollout:
    run: AgentRun[Finish]
    verdict: Verdict


def _tools(shell: Shell) -> list[Tool[Any, Finish]]:
    return [bash_tool(shell), editor_tool(shell), answer_tool("finish", Finish)]


async def replay(shell: Shell, messages: Sequence[ChatMessage], seconds: float) -> bool:
    """Make an earlier attempt's calls again, whatever they return now. False if the time ran out first."""
    tools, deadline = {tool.name: tool for tool in _tools(shell)}, anyio.current_time() + seconds
    for call in (call["function"] for message in messages for call in message.get("tool_calls", ())):
        if (left := deadline - anyio.current_time()) <= 0:
            return False
        if tool := tools.get(call["name"]):
            with suppress(InvalidCall):
                await tool.call(json.loads(call["arguments"]), left)
    return anyio.current_time() < deadline


async def solve(
    model: Model, sandboxes: Sandboxes, task: Task, journal: Journal, *, max_steps: int, timeout_sec: float
) -> Rollout:
    """One attempt in a fresh sandbox. However it ends, the tests alone decide."""
    network = (task.config.agent.network_mode or task.config.environment.network_mode) == "public"
    async with open_attempt(sandboxes, task) as attempt:
        prompt = render(
            "solver/task",
            instruction=task.instruction.strip(),
            workdir=attempt.sandbox.workdir,
            network=network,
        )
        brief = Brief(render("solver/system"), prompt, max_steps, timeout_sec, _NUDGE)
        run = await run_agent(model, brief, _tools(attempt.shell), journal)
        started = anyio.current_time()
        verdict = await attempt.grade()
        await require_fair_chance(attempt, verdict, anyio.current_time() - started)
        return Rollout(run, verdict)
