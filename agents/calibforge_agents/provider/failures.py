"""What a provider's many ways of failing mean for us."""

import json
import math
import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Trouble(Enum):
    OVERFLOW = auto()
    THROTTLED = auto()
    TRANSIENT = auto()
    FILTERED = auto()
    """This reply was withheld. Another sample may not be."""
    REJECTED = auto()
    """This request will never be accepted."""
    ACCOUNT = auto()
    """No request will be accepted until a person acts or a quota resets."""


@dataclass(frozen=True)
class Failure:
    trouble: Trouble
    cause: str
    retry_after: float = 0


_OVERFLOW = re.compile(
    r"maximum context length|longer than the model's context length|exceeded model token limit"
    r"|more than max tokens allowed|exceed_context_size_error|context_length_exceeded",
    re.IGNORECASE,
)
_NO_BALANCE = re.compile(
    r"exceeded_current_quota_error|insufficient_quota|insufficient balance", re.IGNORECASE
)
_FILTERED = re.compile(r"content_filter|content exists risk|moderation|flagged", re.IGNORECASE)
_GLM_CODES = {
    "1261": Trouble.OVERFLOW,
    "1113": Trouble.ACCOUNT,
    "1308": Trouble.ACCOUNT,
    "1310": Trouble.ACCOUNT,
    "1301": Trouble.FILTERED,
    **dict.fromkeys(["1302", "1303", "1305"], Trouble.THROTTLED),
}
_COMPLETE = (None, "", "stop", "length", "tool_calls", "function_call", "eos")
_FINISH_REASONS = {
    "model_context_window_exceeded": Trouble.OVERFLOW,
    "content_filter": Trouble.FILTERED,
    "sensitive": Trouble.FILTERED,
}


def from_error(status: int, error: object, retry_after: str | None = None) -> Failure:
    """`error` is the body's `error` object, or whatever came instead."""
    fields = error if isinstance(error, dict) else {"message": error}
    text, code = json.dumps(fields, ensure_ascii=False, default=str), str(fields.get("code"))
    if status == 200:
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
    said = f"HTTP {status}: {fields.get('message') or text}"
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("raw"):
        said += f" ({metadata['raw']})"
    wait = _seconds(retry_after)
    if _NO_BALANCE.search(text) or code == "1113" or (status == 402 and not wait):
        return Failure(Trouble.ACCOUNT, f"the balance is empty ({said})")
    if code in _GLM_CODES:
        return Failure(_GLM_CODES[code], said, wait)
    if status in (402, 429):
        return Failure(Trouble.THROTTLED, said, wait)
    if _OVERFLOW.search(text):
        return Failure(Trouble.OVERFLOW, said)
    if status < 500 and _FILTERED.search(text):
        return Failure(Trouble.FILTERED, said)
    if status in (401, 403):
        return Failure(Trouble.ACCOUNT, f"the key was refused ({said})")
    if status == 404:
        return Failure(Trouble.ACCOUNT, f"no such model or endpoint; check base_url and model ({said})")
    return Failure(
        Trouble.TRANSIENT if status >= 500 or status in (408, 409) else Trouble.REJECTED, said, wait
    )


def from_body(body: dict[str, Any], retry_after: str | None) -> Failure | None:
    """The failure that hides inside a 200, if any."""
    if body.get("error"):
        return from_error(200, body["error"], retry_after)
    if not body.get("choices"):
        return Failure(Trouble.TRANSIENT, "the reply has no choices")
    choice = body["choices"][0]
    if choice.get("error"):
        return from_error(200, choice["error"], retry_after)
    if (reason := choice.get("finish_reason")) not in _COMPLETE:
        return Failure(_FINISH_REASONS.get(reason, Trouble.TRANSIENT), f"the reply ended with {reason}")
    return None


def _seconds(retry_after: str | None) -> float:
    try:
        seconds = float(retry_after or 0)
    except ValueError:
        return 1
    return min(max(seconds, 0.001), 3600) if retry_after and math.isfinite(seconds) else 0
