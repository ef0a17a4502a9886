"""What `run` itself shows: concise lines above a running total on a terminal, structured logs otherwise."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from calibforge.log import events as ev
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge.monitoring.lines import describe
from calibforge.monitoring.summary import summarise

_ON_A_TERMINAL = {
    *("run_started", "run_stopping", "work_paused", "work_resumed", "candidate_opened"),
    *("round_decided", "revision_ordered", "job_faulted", "retained", "discarded"),
}
_WHILE_A_MODEL_IS_DOWN = (
    "Its calls keep trying. To change its key or settings: Ctrl-C, then the same command."
)


class Progress:
    """A subscriber to the daemon's bus."""

    def __init__(self, folder: RunFolder, write: Callable[[ev.Record], None]) -> None:
        self._folder = folder
        self._write = write
        self._counts = dict.fromkeys(["retained", "discarded", "open", "jobs running"], 0)
        self._usd = 0.0
        self.unusable = 0
        """Imported tasks that could not be read."""

    def __call__(self, record: ev.Record) -> None:
        match event := record.event:
            case ev.RunStarted():
                with LogReader(self._folder) as reader:
                    summary = summarise(reader)
                self._counts |= {
                    "retained": summary.retained,
                    "discarded": summary.discarded,
                    "open": summary.open,
                }
                self._usd = summary.usd
            case ev.Spent():
                self._usd += event.usage.usd
            case ev.CandidateOpened():
                self._counts["open"] += 1
            case ev.Retained() | ev.Discarded():
                self._counts["open"] -= 1
                self._counts[event.kind] += 1
                self.unusable += isinstance(event, ev.Discarded) and event.reason == "unusable"
            case ev.JobStarted():
                self._counts["jobs running"] += 1
            case ev.JobEvent(attempt=attempt) if attempt and event.kind != "message":
                self._counts["jobs running"] -= 1
        if event.kind not in ev.BULK_KINDS:
            self._write(record)

    def __str__(self) -> str:
        return ", ".join([*(f"{count} {what}" for what, count in self._counts.items()), f"${self._usd:.2f}"])


@contextmanager
def show_progress(folder: RunFolder) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress(folder, _log)
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True)

    def write(record: ev.Record) -> None:
        if record.event.kind in _ON_A_TERMINAL:
            console.print(
                Text(describe(record)), no_wrap=record.event.kind != "work_paused", overflow="ellipsis"
            )
        if isinstance(record.event, ev.WorkPaused) and record.event.scope.startswith("model:"):
            console.print(Text(_WHILE_A_MODEL_IS_DOWN))

    progress = Progress(folder, write)
    with Live(console=console, get_renderable=lambda: Text(str(progress), "bold"), transient=True):
        yield progress


def _log(record: ev.Record) -> None:
    event = record.event
    structlog.get_logger().info(event.kind, seq=record.seq, candidate=event.candidate, line=describe(record))
