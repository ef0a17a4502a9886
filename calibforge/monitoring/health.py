"""What holds work back now, and how each model is doing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from calibforge.log import events as ev
from calibforge.log.reader import LogReader

ModelState = Literal["ok", "idle", "throttled", "failing", "paused"]


@dataclass(frozen=True)
class ModelHealth:
    name: str
    state: ModelState
    detail: str
    calls: int
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    usd: float
    last_reply_at: float | None
    faults: int
    """Jobs that the model's provider ended."""
    passes: int
    rollouts: int


def current_pauses(reader: LogReader, started_seq: int) -> dict[str, str]:
    """The cause of each pause, by scope, in the daemon that started at `started_seq`."""
    pauses = {}
    for record in reader.records(started_seq, kinds=["work_paused", "work_resumed"]):
        if isinstance(event := record.event, ev.WorkPaused):
            pauses[event.scope] = event.cause
        elif isinstance(event, ev.WorkResumed):
            pauses.pop(event.scope, None)
    return pauses


def model_health(
    reader: LogReader, configured: Iterable[str], started_seq: int | None, pauses: Mapping[str, str]
) -> tuple[ModelHealth, ...]:
    """`started_seq` is where the live daemon started, or None when there is none."""
    usage = _by_model(
        reader,
        """SELECT model, sum(calls), sum(prompt_tokens), sum(cached_tokens), sum(completion_tokens), sum(usd),
        max(last_at) FROM spend GROUP BY model""",
    )
    faults = _by_model(
        reader,
        "SELECT model, count, last_at, last_cause FROM faults WHERE source = 'provider' AND model != ''",
    )
    outcomes = _by_model(
        reader,
        """SELECT model, sum(count * (outcome = 'pass')), sum(count) FROM rollouts
        WHERE role = 'solver' AND outcome != 'fault' GROUP BY model""",
    )
    throttles = _throttles(reader, started_seq) if started_seq else {}
    models = []
    for name in dict.fromkeys([*configured, *usage, *outcomes]):
        calls, prompt, cached, completion, usd, replied_at = usage.get(name, (0, 0, 0, 0, 0.0, None))
        fault_count, faulted_at, cause = faults.get(name, (0, 0, ""))
        state: ModelState
        if not started_seq:
            state, detail = "idle", ""
        elif f"model:{name}" in pauses:
            state, detail = "paused", pauses[f"model:{name}"]
        elif faulted_at > (replied_at or 0):
            state, detail = "failing", cause
        elif name in throttles:
            state, detail = "throttled", throttles[name]
        else:
            state, detail = "ok" if calls else "idle", ""
        passes, rollouts = outcomes.get(name, (0, 0))
        used = (calls, prompt, cached, completion, usd, replied_at)
        models.append(ModelHealth(name, state, detail, *used, fault_count, passes, rollouts))
    return tuple(models)


def _by_model(reader: LogReader, sql: str) -> dict[str, Any]:
    return {model: rest for model, *rest in reader.query(sql)}


def _throttles(reader: LogReader, started_seq: int) -> dict[str, str]:
    latest = reader.query(
        """SELECT json_extract(body, '$.model') AS model, json_extract(body, '$.concurrency'),
        json_extract(body, '$.configured'), max(seq)
        FROM events WHERE kind = 'model_throttled' AND seq > ? GROUP BY model""",
        [started_seq],
    )
    return {model: f"{now} of {full} calls at once" for model, now, full, _ in latest if now < full}
