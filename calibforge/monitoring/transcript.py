"""Chat messages as a reader wants them: what was said, which command ran, and what it printed."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from calibforge_agents.records import ChatMessage


@dataclass(frozen=True)
class Passage:
    """`text` is as the model or the command wrote it, and is not yet safe to print."""

    kind: Literal["prompt", "thought", "speech", "call", "output"]
    text: str


def passages(message: ChatMessage) -> list[Passage]:
    content = str(message.get("content") or "")
    if message.get("role") == "tool":
        return [Passage("output", content or "(no output)")]
    if message.get("role") != "assistant":
        return [Passage("prompt", content)]
    thought = str(message.get("reasoning_content") or message.get("reasoning") or "")
    calls = [Passage("call", _call(call.get("function", {}))) for call in message.get("tool_calls") or ()]
    return [p for p in (Passage("thought", thought), Passage("speech", content), *calls) if p.text.strip()]


def _call(function: dict[str, Any]) -> str:
    name, written = function.get("name", ""), function.get("arguments") or "{}"
    try:
        arguments = dict(json.loads(written))
    except (ValueError, TypeError, RecursionError):
        return f"{name} {written}"
    if name == "execute_bash" and "command" in arguments:
        return f"$ {arguments['command']}"
    if name == "str_replace_editor":
        name = f"{arguments.pop('command', name)} {arguments.pop('path', '')}"
    return "\n".join([name, *(f"{key}: {value}" for key, value in arguments.items())])
