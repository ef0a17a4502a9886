"""A run in figures. They come from the log's running sums, so the log's length hardly matters."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from calibforge.monitoring import words
from calibforge.monitoring.health import ModelHealth, current_pauses, model_health
from calibforge.monitoring.solver_gap import SolverGap, measure_gap
from calibforge.terminal import one_line

RunState = Literal["new", "running", "paused", "stopping", "stopped", "killed"]


@dataclass(frozen=True)
class Summary:
    state: RunState
    state_detail: str
    command: str
    demo: bool
    strategy: str | None
    events: int
    last_event_at: float | None
    running_seconds: float
    """Time with a daemon alive, pauses included."""
    pauses: dict[str, str]
    queued: int
    opened: int
    drafted: int
    validated: int
    calibrated: int
    """Candidates that have had a round."""
    retained: int
    discarded: int
    open: int
    target: int | None
    usd: float
    usd_today: float
    budget_usd: float | None
    daily_usd: float | None
    usd_by_role: dict[str, float]
    first_rounds: dict[str, int]
    drop_reasons: dict[str, int]
    faults: dict[str, int]
    models: tuple[ModelHealth, ...]
    solver_gap: SolverGap | None

    @property
    def alive(self) -> bool:
        return self.state in ("running", "paused", "stopping")

    @property
    def funnel(self) -> dict[str, int]:
        stages = ("opened", "drafted", "validated", "calibrated", "retained")
        return {stage: getattr(self, stage) for stage in stages}

    @property
    def usd_per_task(self) -> float | None:
        """Everything spent, on dropped and open candidates too, for each retained task."""
        return self.usd / self.retained if self.retained else None

    @property
    def tasks_per_hour(self) -> float | None:
        return self.retained * 3600 / self.running_seconds if self.retained and self.running_seconds else None

    @property
    def tasks_to_target(self) -> int:
        return max(0, (self.target or 0) - self.retained)

    @property
    def seconds_to_target(self) -> float | None:
        rate = self.tasks_per_hour
        return self.tasks_to_target * 3600 / rate if rate and self.tasks_to_target else None

    @property
    def usd_at_target(self) -> float | None:
        each = self.usd_per_task
        return self.usd + self.tasks_to_target * each if each and self.tasks_to_target else None

    def to_json(self) -> dict[str, Any]:
        derived = ("usd_per_task", "tasks_per_hour", "seconds_to_target", "usd_at_target")
        return asdict(self) | {name: getattr(self, name) for name in derived} | {"warnings": warnings(self)}


def summarise(reader: LogReader) -> Summary:
    # Asked first: a daemon that stops in between then shows as stopped, and not as killed.
    in_use = reader.folder.in_use
    with reader.snapshot():
        return _summarise(reader, in_use)


def _summarise(reader: LogReader, in_use: bool) -> Summary:
    starts = list(reader.records(kinds=["run_started"]))
    started = reader.latest(ev.RunStarted) or ev.RunStarted()
    started_seq, last_seq = starts[-1].seq if starts else 0, reader.last_seq()
    stopped = next((r.event for r in reader.records(started_seq, kinds=["run_stopped"])), None)
    alive = in_use and not stopped
    pauses = current_pauses(reader, started_seq) if alive else {}
    state, detail = _state(bool(starts), alive, stopped, pauses)
    if alive and reader.page(started_seq, kinds=["run_stopping"], limit=1):
        state, detail = "stopping", "the running jobs are finishing"
    ends = [_time_of(reader, start.seq - 1) for start in starts[1:]]
    ends.append(time.time() if alive else _time_of(reader, last_seq))
    opened, drafted, validated, calibrated, retained, discarded = reader.query(
        """SELECT count(*), total(revision > 0), total(validated), total(rounds > 0 OR status = 'retained'),
        total(status = 'retained'), total(status = 'discarded') FROM candidates"""
    )[0]
    spend = reader.query(
        "SELECT role, sum(usd), total(usd * (day = date('now'))) FROM spend GROUP BY role ORDER BY 2 DESC"
    )
    return Summary(
        state=state,
        state_detail=detail,
        command=started.command,
        demo=any(isinstance(start.event, ev.RunStarted) and start.event.demo for start in starts),
        strategy=started.policy.strategy if started.policy else None,
        events=last_seq,
        last_event_at=_time_of(reader, last_seq) if last_seq else None,
        running_seconds=sum(max(0, end - start.at) for start, end in zip(starts, ends, strict=False)),
        pauses=pauses,
        queued=reader.query("SELECT count(*) FROM waiting_clues")[0][0],
        opened=opened,
        drafted=int(drafted),
        validated=int(validated),
        calibrated=int(calibrated),
        retained=int(retained),
        discarded=int(discarded),
        open=int(opened - retained - discarded),
        target=started.target,
        usd=sum((usd for _, usd, _ in spend), 0.0),
        usd_today=sum((today for _, _, today in spend), 0.0),
        budget_usd=_limit(started.budget_usd),
        daily_usd=_limit(started.daily_usd),
        usd_by_role={role: usd for role, usd, _ in spend},
        first_rounds=_counts(reader, "outcome, count(*) FROM rounds WHERE round = 1"),
        drop_reasons=_counts(reader, "reason, count(*) FROM candidates WHERE status = 'discarded'"),
        faults=_counts(reader, "source, sum(count) FROM faults WHERE source != 'interrupted'"),
        models=model_health(reader, started.models, started_seq if alive else None, pauses),
        solver_gap=measure_gap(reader, started.policy),
    )


def _state(
    ever_started: bool, alive: bool, stopped: ev.AnyEvent | None, pauses: dict[str, str]
) -> tuple[RunState, str]:
    if isinstance(stopped, ev.RunStopped):
        return "stopped", ": ".join(filter(None, [words.STOP_REASONS[stopped.reason], stopped.detail]))
    if not alive:
        return ("killed", "the daemon ended without stopping") if ever_started else ("new", "nothing has run")
    # Other models go on while one is paused.
    causes = [cause for scope, cause in pauses.items() if not scope.startswith("model:")]
    return ("paused", "; ".join(causes)) if causes else ("running", "")


def _time_of(reader: LogReader, seq: int) -> float:
    return float(reader.query("SELECT total(at) FROM events WHERE seq = ?", [seq])[0][0])


def _counts(reader: LogReader, selection: str) -> dict[str, int]:
    return dict(reader.query(f"SELECT {selection} GROUP BY 1 ORDER BY 2 DESC, 1"))


def _limit(usd: float | None) -> float | None:
    return None if usd == float("inf") else usd


def warnings(summary: Summary) -> list[str]:
    """What the user should act on. The text is not yet safe to print."""
    found = [f"{m.name} is {m.state}: {m.detail}" for m in summary.models if m.state in ("paused", "failing")]
    if (gap := summary.solver_gap) and gap.finding == "not_weaker":
        found.append(gap.headline)
    needed, budget = summary.usd_at_target, summary.budget_usd
    # Early on, open candidates hold most of the spend and inflate the cost per task.
    if needed and budget and needed > budget and summary.retained > summary.open:
        found.append(
            f"At this cost per task the target needs {words.money(needed)}, which is over the budget."
        )
    return found


def summary_lines(summary: Summary) -> list[str]:
    """What `status` prints. Safe on a terminal."""
    rows = [("State", state_phrase(summary))]
    if summary.command != "eval":
        rows += _task_rows(summary)
    rows += [("Spent", spend_phrase(summary)), ("By role", _listing(summary.usd_by_role, words.money))]
    rows += [("" if index else "Models", _model_phrase(model)) for index, model in enumerate(summary.models)]
    rows.append(("Faults", _listing(summary.faults, "{:,}".format)))
    gap = summary.solver_gap
    if gap:
        rows += [("Solvers", gap.headline), ("", gap.evidence)]
    rows += [("Warning", warning) for warning in warnings(summary) if not gap or warning != gap.headline]
    lines = [f"{label:<9}{one_line(text, 300)}" for label, text in rows if text]
    return [words.DEMO_NOTICE, *lines] if summary.demo else lines


def state_phrase(summary: Summary) -> str:
    if summary.state == "new":
        return summary.state_detail
    elapsed = f"{'for' if summary.state == 'running' else 'after'} {words.duration(summary.running_seconds)}"
    return ": ".join(filter(None, [f"{summary.state} {elapsed}", summary.state_detail]))


def spend_phrase(summary: Summary) -> str:
    parts = [
        words.money(summary.usd) + (f" of {words.money(summary.budget_usd)}" if summary.budget_usd else "")
    ]
    if summary.daily_usd:
        parts.append(f"{words.money(summary.usd_today)} of {words.money(summary.daily_usd)} today")
    if summary.usd_per_task:
        parts.append(f"{words.money(summary.usd_per_task)} per retained task")
    return ", ".join(parts)


def _task_rows(summary: Summary) -> list[tuple[str, str]]:
    retained = f"{summary.retained:,}" + (f" of {summary.target:,}" if summary.target else "")
    queued = f", {words.counted(summary.queued, 'clue')} waiting" if summary.queued else ""
    rate = f"{summary.tasks_per_hour:,.1f} tasks an hour" if summary.tasks_per_hour else ""
    if summary.seconds_to_target and summary.alive:
        rate += f", {words.duration(summary.seconds_to_target)} to the target"
    first_rounds = sum(summary.first_rounds.values())
    return [
        ("Tasks", f"{retained} retained, {summary.discarded:,} dropped, {summary.open:,} open{queued}"),
        ("Funnel", " > ".join(f"{count:,} {stage}" for stage, count in summary.funnel.items())),
        ("Round 1", _listing(summary.first_rounds, lambda count: words.percent(count, first_rounds))),
        ("Dropped", _listing(summary.drop_reasons, "{:,}".format)),
        ("Rate", rate),
    ]


def _model_phrase(model: ModelHealth) -> str:
    facts = [
        model.state != "idle" and model.state + (f" ({model.detail})" if model.state == "throttled" else ""),
        words.counted(model.calls, "call"),
        words.money(model.usd),
        model.prompt_tokens and f"{words.percent(model.cached_tokens, model.prompt_tokens)} cached",
        model.rollouts and f"passed {model.passes:,} of {words.counted(model.rollouts, 'rollout')}",
    ]
    return f"{model.name}: {', '.join(map(str, filter(None, facts)))}"


def _listing(values: Mapping[str, Any], show: Callable[[Any], str]) -> str:
    return ", ".join(f"{words.spaced(name)} {show(value)}" for name, value in values.items())
