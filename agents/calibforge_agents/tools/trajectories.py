"""A solver's transcript as text that another model can read."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Never

from pydantic import BaseModel, Field

from calibforge_agents.records import ChatMessage
from calibforge_agents.tools.base import InvalidCall, Tool, clip, page_of

Trajectories = Mapping[str, Callable[[], Sequence[ChatMessage]]]
"""How to load each attempt, by its id."""

_PAGE_CHARACTERS = 32_000
_PART_CHARACTERS = 2500


def as_text(messages: Sequence[ChatMessage], whole: bool = False, only_step: int | None = None) -> str:
    """Every step after the opening prompts. Unless `whole`, long parts are cut: most repeat the task's files.

    A call's arguments get far more room, as they hold the solver's code.
    """
    parts, step, clip_at = [], 0, 1 << 30 if whole or only_step else _PART_CHARACTERS
    for message in messages[2:]:
        step += message["role"] == "assistant"
        if only_step not in (None, step):
            continue
        if message["role"] != "assistant":
            parts.append(f"<{message['role']}>\n{clip(message['content'], clip_at)}\n</{message['role']}>")
            continue
        parts.append(f"## Step {step}")
        if thinking := message.get("reasoning_content") or message.get("reasoning"):
            parts.append(f"<thinking>\n{clip(str(thinking), clip_at)}\n</thinking>")
        if message["content"]:
            parts.append(clip(str(message["content"]), clip_at))
        for call in message.get("tool_calls", ()):
            arguments = json.loads(call["function"]["arguments"])
            shown = "".join(
                f"\n{name}: {clip(str(value), 16 * clip_at)}" for name, value in arguments.items()
            )
            parts.append(f"<call {call['function']['name']}>{shown}\n</call>")
    return "\n".join(parts)


class ReadTrajectory(BaseModel):
    """Read what a solver thought, ran and saw in one attempt."""

    id: str = Field(description="The attempt's id, such as `r1/weak/0`.", coerce_numbers_to_str=True)
    whole: bool = Field(False, description="Do not cut long outputs and thoughts short.")
    step: int | None = Field(None, ge=1, description="Show only this step, uncut.")
    page: int = Field(1, ge=1, description="Which part of a long trajectory to show. Default 1.")


def load(loaders: Trajectories, attempt: str) -> Sequence[ChatMessage]:
    if attempt not in loaders:
        raise InvalidCall(
            f"there is no attempt {attempt}. The latest are: {', '.join(list(loaders)[-30:]) or 'none'}"
        )
    return loaders[attempt]()


def trajectory_tool(loaders: Trajectories) -> Tool[ReadTrajectory, Never]:
    async def read(call: ReadTrajectory, _: float) -> str:
        text = as_text(load(loaders, call.id), call.whole, call.step)
        return page_of(text or "The attempt has no such step.", call.page, _PAGE_CHARACTERS)

    return Tool("read_trajectory", ReadTrajectory, read)
