"""Values that agents produce and the event log stores. Cheap to import."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

ChatMessage = dict[str, Any]
"""One chat-completions message, exactly as it is sent."""

Ending = Literal["finished", "step_limit", "time_limit", "context_full"]

# The share of each domain among the paper's tasks. It gives one figure, 17%, for the last eight together.
PAPER_MIX = {
    "software-engineering": 25.5,
    "system-administration": 11.9,
    "scientific-computing": 9.4,
    "security": 8.6,
    "data-science": 8.2,
    "file-operations": 7.3,
    "debugging": 6.4,
    "data-processing": 5.7,
    **dict.fromkeys(["model-training", "mathematics", "machine-learning", "personal-assistant"], 2.125),
    **dict.fromkeys(["data-querying", "video-processing", "optimization", "games"], 2.125),
}
DOMAINS = tuple(PAPER_MIX)
PAPER_CONTEXT = 131_072


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Usage(Value):
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """A subset of the prompt tokens."""
    completion_tokens: int = 0
    usd: float = 0
    estimated: bool = False
    """The provider reported nothing, so the tokens are counted at four bytes each."""


class Source(Value):
    url: str
    title: str = ""
