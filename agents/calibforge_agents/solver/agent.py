from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from calibforge_agents.loop import AgentRun, Brief, Journal, run_agent
from calibforge_agents.prompts import render
from calibforge_agents.provider.model import Model
from calibforge_agents.tools.base import Tool, answer_tool
from calibforge_agents.tools.bash import bash_tool
from calibforge_agents.tools.editor import editor_tool
from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.task import Task
from calibforge_sandbox.verifier.grading import open_attempt
from calibforge_sandbox.verifier.verdict import Verdict

_NUDGE = "Go on by calling a tool. If the task is complete, call `finish`."


class Finish(BaseModel):
    """End the attempt. Call it when the task is complete, or when you can get no further."""


@dataclass(frozen=True)
class Rollout:
    run: AgentRun[Finish]
    verdict: Verdict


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
        tools: list[Tool[Any, Finish]] = [
            bash_tool(attempt.shell),
            editor_tool(attempt.shell),
            answer_tool("finish", Finish),
        ]
        brief = Brief(render("solver/system"), prompt, max_steps, timeout_sec, _NUDGE)
        return Rollout(await run_agent(model, brief, tools, journal), await attempt.grade())
