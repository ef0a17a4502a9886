"""The event stream. It reads only as fast as it is read, so holding it loses nothing."""

import time
from collections.abc import Collection
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from calibforge.log.events import KINDS, Record
from calibforge.monitoring.dashboard.panes import TailPane
from calibforge.monitoring.lines import READABLE_KINDS, sentence, tone
from calibforge.monitoring.stream import POLL_SECONDS, Cursor
from calibforge.terminal import one_line

KIND_CHOICES: dict[str, Collection[str]] = {
    "progress": READABLE_KINDS,
    "decisions": ("round_decided", "revision_ordered", "retained", "discarded"),
    "trouble": ("job_faulted", "work_paused", "work_resumed", "model_throttled", "discarded", "run_stopped"),
    "everything": tuple(KINDS),
}
_TONE_STYLES = {"good": "green", "bad": "red", "warning": "yellow", "plain": "", "quiet": "dim"}
_PAGE = 100
_KEPT_LINES = 2000


class EventPane(TailPane):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("end", "go_live", show=False)]

    def __init__(self, cursor: Cursor, replay: bool) -> None:
        super().__init__("events")
        self.cursor, self.replaying = cursor, replay
        cursor.kinds = cursor.kinds or KIND_CHOICES["everything"]
        self.choices = dict(KIND_CHOICES)
        if cursor.kinds not in self.choices.values():
            self.choices[", ".join(cursor.kinds)] = cursor.kinds

    def on_mount(self) -> None:
        if not self.replaying:
            self.action_go_live()
        self.set_interval(POLL_SECONDS, self.poll)

    def action_go_live(self) -> None:
        cursor = self.cursor
        cursor.after = cursor.reader.before_last(_PAGE - 1, candidate=cursor.candidate, kinds=cursor.kinds)
        self.clear()
        self.held = self.replaying = False

    def next_kinds(self) -> None:
        choices = list(self.choices.values())
        self.cursor.kinds = choices[(choices.index(self.cursor.kinds) + 1) % len(choices)]
        self.action_go_live()

    def only(self, candidate: str | None) -> None:
        self.cursor.candidate = candidate
        self.action_go_live()

    def poll(self) -> None:
        if not self.room:
            return
        if not self.held:
            page = self.cursor.read(_PAGE)
            # Dropping old lines would move a replay under its reader.
            self.max_lines = None if self.replaying else _KEPT_LINES
            self.add(map(self._line, page))
            if self.replaying:
                self.held, self.replaying = self.scroll_y < self.max_scroll_y, len(page) == _PAGE
            elif self.scroll_y < self.max_scroll_y:
                self.show_end()
        self._label()

    def _label(self) -> None:
        kinds = next(name for name, kinds in self.choices.items() if kinds == self.cursor.kinds)
        title = f"Events: {kinds}" + (
            f" of {one_line(self.cursor.candidate)}" if self.cursor.candidate else ""
        )
        subtitle = f"held at {self.cursor.after}: scroll on, or l for live" if self.held else ""
        self.label(title, subtitle)

    def _line(self, record: Record) -> Text:
        clock = time.strftime("%H:%M:%S", time.localtime(record.at))
        width = max(16, self.size.width // 5)
        subject = Text.styled(one_line(record.event.candidate or ""), "cyan")
        subject.truncate(width, overflow="ellipsis", pad=True)
        said = (sentence(record.event), _TONE_STYLES[tone(record.event)])
        return Text.assemble((clock, "dim"), " ", subject, " ", said)
