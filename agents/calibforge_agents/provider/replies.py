"""Reading a reply and its cost, in each provider's dialect."""

import json
import math
import re
import secrets
from dataclasses import dataclass
from typing import Any

from calibforge_agents.records import ChatMessage, Usage
from calibforge_agents.settings import Price

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any] | None
    """None if the model's JSON was malformed."""


@dataclass(frozen=True)
class Reply:
    message: ChatMessage
    """Safe to send back: reasoning is as received, and malformed arguments are `{}`."""
    calls: tuple[ToolCall, ...]
    cut_off: bool
    context_tokens: int
    seconds: float

    @property
    def text(self) -> str:
        return str(self.message["content"] or "")


def parse_json(text: str | bytes) -> Any:
    """JSON may escape a lone surrogate, which then cannot be stored or sent. Those are replaced."""
    value = json.loads(text)
    if re.search(r"(?i)\\ud[89a-f]", text if isinstance(text, str) else text.decode(errors="replace")):
        return json.loads(_LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value


def read_reply(choice: dict[str, Any], usage: Usage, seconds: float) -> Reply:
    """Raises KeyError, TypeError or AttributeError if the choice has the wrong shape."""
    received = choice["message"]
    content = received.get("content")
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content)
    message: ChatMessage = {"role": "assistant", "content": content}
    message |= {name: received[name] for name in _REASONING_FIELDS if received.get(name) is not None}
    calls: list[ToolCall] = []
    for raw in received.get("tool_calls") or ():
        call, sent = _read_call(raw, taken=[call.id for call in calls])
        calls.append(call)
        message.setdefault("tool_calls", []).append(sent)
    tokens = usage.prompt_tokens + usage.completion_tokens
    return Reply(message, tuple(calls), choice.get("finish_reason") == "length", tokens, seconds)


def _read_call(raw: dict[str, Any], taken: list[str]) -> tuple[ToolCall, dict[str, Any]]:
    call_id = str(raw["id"]) if raw.get("id") and raw["id"] not in taken else f"call_{secrets.token_hex(8)}"
    name, given = str(raw["function"].get("name") or "unnamed"), raw["function"].get("arguments") or "{}"
    text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    try:
        arguments = parse_json(text)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        arguments, text = None, "{}"
    # Some providers sign their calls in extra fields, and want those back.
    extra = {key: value for key, value in raw.items() if key != "index" and value is not None}
    sent = extra | {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
    return ToolCall(call_id, name, arguments), sent


def read_usage(body: dict[str, Any], price: Price | None) -> Usage | None:
    usage = body.get("usage")
    if not isinstance(usage, dict) or not (prompt := _count(usage, "prompt_tokens")):
        return None
    cached = (
        _count(usage.get("prompt_tokens_details"), "cached_tokens")
        or _count(usage, "prompt_cache_hit_tokens")
        or _count(usage, "cached_tokens")
        or _count(body.get("timings"), "cache_n")
    )
    priced = _priced(int(prompt), int(min(cached, prompt)), int(_count(usage, "completion_tokens")), price)
    billed = _count(usage, "cost")
    return priced.model_copy(update={"usd": billed}) if billed else priced


def estimate_usage(sent_bytes: int, received_bytes: int, price: Price | None) -> Usage:
    """For a call that was probably billed but reported nothing. A limit must not miss it."""
    priced = _priced(sent_bytes // BYTES_PER_TOKEN, 0, received_bytes // BYTES_PER_TOKEN, price)
    return priced.model_copy(update={"estimated": True})


def _count(table: object, key: str) -> float:
    value = table.get(key) if isinstance(table, dict) else None
    return value if isinstance(value, int | float) and math.isfinite(value) and value > 0 else 0


def _priced(prompt: int, cached: int, completion: int, price: Price | None) -> Usage:
    usd = 0.0
    if price:
        cached_price = price.input if price.cached is None else price.cached
        usd = ((prompt - cached) * price.input + cached * cached_price + completion * price.output) / 1e6
    return Usage(prompt_tokens=prompt, cached_tokens=cached, completion_tokens=completion, usd=usd)
