"""The dashboard's first screen: is it working, what is it costing, and are the tasks any good?"""

from typing import ClassVar

import anyio
import anyio.to_thread
from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer, Input

from calibforge.log.reader import LogReader
from calibforge.monitoring import words
from calibforge.monitoring.dashboard.activity import CandidateView, list_candidates
from calibforge.monitoring.dashboard.candidate import ConversationScreen
from calibforge.monitoring.dashboard.events import EventPane
from calibforge.monitoring.dashboard.overview import Overview
from calibforge.monitoring.dashboard.panes import KeyedTable
from calibforge.monitoring.stream import Cursor
from calibforge.monitoring.styled import OUTCOME_STYLES
from calibforge.monitoring.summary import Summary, summarise
from calibforge.terminal import one_line, printable

# Shapes as well as colours, so that a row reads without colour.
_MARKS = {"on_target": "●", "too_easy": "▽", "too_hard": "▲", "inverted": "◆", "feedback": "○"}
_REFRESH_SECONDS = 1
_CANDIDATES_PER_SECOND = 2000
"""A large run is read less often, as its figures cost more and move less."""
# Black, red, green, yellow, blue, magenta, cyan and white.
_COLOURS = [
    (18, 18, 18),
    (240, 113, 120),
    (110, 205, 140),
    (235, 185, 90),
    (90, 155, 245),
    (200, 145, 240),
    (110, 195, 225),
    (224, 224, 224),
]


def _mark(outcome: str) -> Text:
    return Text.styled(_MARKS[outcome], OUTCOME_STYLES.get(outcome, ""))


class RunScreen(Screen[None]):
    AUTO_FOCUS = "#candidates"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", "Pane"),
        Binding("slash", "search", "Search"),
        Binding("c", "only_candidate", "Its events"),
        Binding("k", "next_kinds", "Kinds"),
        Binding("l", "go_live", "Live"),
        Binding("escape", "clear", show=False),
    ]

    def __init__(self, cursor: Cursor, replay: bool) -> None:
        super().__init__()
        self.reader, self.demo = cursor.reader, False
        self.views: list[CandidateView] = []
        self.wake = anyio.Event()
        self.table, self.events = KeyedTable("candidates"), EventPane(cursor, replay)
        self.search = Input(placeholder="Search ids, clues, domains and statuses", id="search", compact=True)

    def compose(self) -> ComposeResult:
        self.table.border_title = "Candidates (Enter opens)"
        legend = (Text.assemble(_mark(outcome), f" {words.spaced(outcome)}") for outcome in list(_MARKS)[:4])
        self.table.border_subtitle = Text("  ").join(legend)
        yield from (Overview(), self.search, self.table, self.events, Footer())

    def on_mount(self) -> None:
        self.run_worker(self.keep_fresh())

    async def keep_fresh(self) -> None:
        while True:
            self.wake = anyio.Event()
            summary, self.views = await anyio.to_thread.run_sync(
                self.read, printable(self.search.value).strip()
            )
            self.demo = summary.demo
            self.query_one(Overview).show(summary)
            self.call_after_refresh(self.draw_table)
            with anyio.move_on_after(max(_REFRESH_SECONDS, summary.opened / _CANDIDATES_PER_SECOND)):
                await self.wake.wait()

    def read(self, search: str) -> tuple[Summary, list[CandidateView]]:
        """In a thread and on a connection of its own, so that the event stream never waits for it."""
        with LogReader(self.reader.folder) as reader:
            return summarise(reader), list_candidates(reader, search)

    def draw_table(self) -> None:
        room = self.table.room - 8 - 8
        name, now = min(49, room * 44 // 100), min(25, room * 28 // 100)
        widths = {"candidate": name, "now": now, "rounds": room - name - now, "    cost": 8}
        self.table.show(widths, {view.id: _cells(view, widths["rounds"]) for view in self.views})

    def on_resize(self) -> None:
        self.call_after_refresh(self.draw_table)

    def on_data_table_row_selected(self) -> None:
        if candidate := self.table.current:
            self.app.push_screen(ConversationScreen(self.reader, candidate, self.demo))

    def on_input_changed(self) -> None:
        self.wake.set()

    def on_input_submitted(self) -> None:
        self.search.display = bool(self.search.value)
        self.table.focus()

    def action_search(self) -> None:
        self.search.display = True
        self.search.focus()

    def action_clear(self) -> None:
        self.search.clear()
        self.on_input_submitted()

    def action_only_candidate(self) -> None:
        self.events.only(None if self.events.cursor.candidate else self.table.current)

    def action_next_kinds(self) -> None:
        self.events.next_kinds()

    def action_go_live(self) -> None:
        self.events.action_go_live()


def _cells(view: CandidateView, rounds_width: int) -> list[Text]:
    count = f"{len(view.outcomes) or '':>2} "
    fitting = max(1, rounds_width - len(count))
    return [
        Text(one_line(view.id)),
        Text.styled(one_line(view.doing), OUTCOME_STYLES.get(view.status, "cyan")),
        Text.assemble((count, "dim"), *map(_mark, view.outcomes[-fitting:])),
        Text(f"{words.money(view.usd):>8}"),
    ]


class Dashboard(App[None]):
    CSS_PATH = "dashboard.tcss"
    TITLE = "CalibForge"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, cursor: Cursor, replay: bool = False) -> None:
        """With `replay` the stream starts at the cursor, and otherwise near the end of the log."""
        super().__init__()
        self._cursor, self._replay = cursor, replay
        self.ansi_theme_dark = TerminalTheme(_COLOURS[0], _COLOURS[-1], _COLOURS)

    def get_default_screen(self) -> RunScreen:
        return RunScreen(self._cursor, self._replay)
