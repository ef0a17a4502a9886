"""Which of the teacher's trajectories are fit to train on."""

import re
from dataclasses import dataclass
from typing import Literal

import orjson

from calibforge.datasets.trajectories import Trajectory, arguments_of
from calibforge_agents.provider.replies import BYTES_PER_TOKEN
from calibforge_agents.records import PAPER_CONTEXT

DropReason = Literal["cheating", "failed", "no_reply", "too_long", "invalid_tool_call", "special_token"]

# What the tokenizers and templates of ChatML, Llama, DeepSeek, GLM, Gemma and Mistral read as structure.
_SPECIAL_TOKENS = (
    re.compile(
        r"<(?:\|[\w.:-]{1,40}\|>|\uff5c[^\uff5c<>]{1,40}\uff5c|/?(?:think|tool_call|tool_response)>"
        r"|(?:start|end)_of_turn>|[be]os>|/s>)"
    ),
    re.compile(r"\[(?:/?INST|TOOL_CALLS|/?TOOL_RESULTS|gMASK)\]"),
)


@dataclass(frozen=True)
class TrajectoryFilter:
    max_tokens: int = PAPER_CONTEXT
    include_failed: bool = False

    def drop_reason(self, trajectory: Trajectory) -> DropReason | None:
        """The first that applies, or None for a trajectory that is kept."""
        rollout = trajectory.rollout
        if trajectory.dishonest:
            return "cheating"
        if not (trajectory.passed or (self.include_failed and rollout.verdict.outcome == "fail")):
            return "failed"
        if not trajectory.messages:
            return "no_reply"
        text = orjson.dumps(trajectory.messages)
        # Some providers leave earlier reasoning out of their count. A trainer sees all of it.
        if max(rollout.context_tokens, len(text) // BYTES_PER_TOKEN) > self.max_tokens:
            return "too_long"
        calls = [call for message in trajectory.messages for call in message.get("tool_calls", ())]
        try:
            # Parsed, because JSON may spell a token with escapes.
            arguments = orjson.dumps([arguments_of(call) for call in calls])
        except (ValueError, orjson.JSONEncodeError):
            return "invalid_tool_call"
        if rollout.invalid_calls:
            return "invalid_tool_call"
        seen = (text + arguments).decode()
        return "special_token" if any(pattern.search(seen) for pattern in _SPECIAL_TOKENS) else None
