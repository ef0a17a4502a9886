"""Prometheus metrics. Each scrape reads the log, so counters survive a restart."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from calibforge.errors import UsageError
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge.monitoring.summary import Summary, summarise

if TYPE_CHECKING:
    from prometheus_client import Metric

    from calibforge.config import MetricsSettings

Samples = Mapping[tuple[str, ...], float | None]


@contextmanager
def serve_metrics(settings: "MetricsSettings", folder: RunFolder) -> Iterator[None]:
    """Serve `/metrics` from a thread, if a port is set. Raises UsageError if it cannot be bound."""
    if settings.port is None:
        yield
        return
    from prometheus_client import CollectorRegistry, start_http_server

    registry = CollectorRegistry()
    registry.register(_LogCollector(folder))
    try:
        server, thread = start_http_server(settings.port, settings.host, registry)
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"cannot serve metrics on {settings.host}:{settings.port}: {error}. "
            "Change metrics.port or metrics.host"
        ) from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


@dataclass(frozen=True)
class _LogCollector:
    folder: RunFolder

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        if not self.folder.log.exists():
            return
        with LogReader(self.folder) as reader:
            summary = summarise(reader)
            rollouts = {tuple(labels): count for *labels, count in reader.query("SELECT * FROM rollouts")}
        for name, meaning, labels, samples in _families(summary, rollouts):
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"calibforge_{name}", meaning, labels=labels.split())
            for values, value in samples.items():
                if value is not None:
                    family.add_metric(values, value)
            yield family


def _families(summary: Summary, rollouts: Samples) -> list[tuple[str, str, str, Samples]]:
    """Each metric's name, meaning, label names and samples."""
    models, gap = summary.models, summary.solver_gap
    statuses = {status: getattr(summary, status) for status in ("queued", "open", "retained", "discarded")}
    tokens: Samples = {
        (model.name, kind): getattr(model, f"{kind}_tokens")
        for model in models
        for kind in ("prompt", "cached", "completion")
    }
    healthy = {model.name: model.state in ("ok", "idle") for model in models}
    return [
        ("candidates", "Candidates by status.", "status", _by(statuses)),
        ("target", "Tasks to retain.", "", {(): summary.target}),
        ("budget_usd", "The run's budget.", "", {(): summary.budget_usd}),
        ("spent_usd_total", "Money spent.", "role", _by(summary.usd_by_role)),
        ("spent_today_usd", "Money spent in this UTC day.", "", {(): summary.usd_today}),
        ("model_calls_total", "Replies received.", "model", _by({m.name: m.calls for m in models})),
        ("tokens_total", "Tokens. Cached ones are part of the prompt's.", "model type", tokens),
        ("model_healthy", "0 while a model is paused, failing or throttled.", "model", _by(healthy)),
        ("rollouts_total", "Graded rollouts.", "role model outcome", rollouts),
        ("faults_total", "Tries that ended without a result.", "source", _by(summary.faults)),
        ("paused", "1 while all work waits.", "", {(): summary.state == "paused"}),
        ("solver_gap_p_value", "Low when the weak solver is weaker.", "", {(): gap.p_value if gap else None}),
        ("events_total", "Events in the log.", "", {(): summary.events}),
        ("last_event_timestamp_seconds", "When the last event was logged.", "", {(): summary.last_event_at}),
        ("demo", "1 if the run holds demo data.", "", {(): summary.demo}),
    ]


def _by(values: Mapping[str, float]) -> Samples:
    return {(label,): value for label, value in values.items()}
