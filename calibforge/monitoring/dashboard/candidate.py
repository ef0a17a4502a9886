"""One candidate: its conversations, command by command, and its story."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Footer, Static

from calibforge.log.events import MILESTONE_KINDS
from calibforge.log.reader import LogReader
from calibforge.monitoring.dashboard.activity import Conversation, list_conversations
from calibforge.monitoring.dashboard.panes import DEMO_BADGE, KeyedTable, TailPane
from calibforge.monitoring.story import tell
from calibforge.monitoring.stream import POLL_SECONDS, Cursor
from calibforge.monitoring.styled import OUTCOME_STYLES, message_lines, story_lines
from calibforge.terminal import one_line

_PASSAGE_LINES = 14
_STYLES = {**OUTCOME_STYLES, "running": "bold cyan"}


class _CandidateScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "app.pop_screen", "Back")]

    def __init__(self, reader: LogReader, candidate: str, demo: bool) -> None:
        super().__init__()
        self.reader, self.candidate, self.demo = reader, candidate, demo

    def heading(self) -> Static:
        name = (one_line(self.candidate), "bold")
        return Static(Text.assemble(name, " ", DEMO_BADGE if self.demo else ""), id="heading")


class StoryScreen(_CandidateScreen):
    def compose(self) -> ComposeResult:
        self.pane = TailPane("story")
        self.pane.label("Story")
        yield from (self.heading(), self.pane, Footer())

    def on_mount(self) -> None:
        self.drawn: tuple[int, int] | None = None
        self.call_after_refresh(self.poll)
        self.set_interval(1, self.poll)

    def poll(self) -> None:
        width = self.pane.room
        latest = self.reader.before_last(0, candidate=self.candidate, kinds=MILESTONE_KINDS)
        if width and (latest, width) != self.drawn:
            self.drawn, top = (latest, width), self.pane.scroll_y
            self.pane.clear()
            self.pane.add(story_lines(tell(self.reader, self.candidate), width))
            self.pane.scroll_to(y=top, animate=False, immediate=True)


class ConversationScreen(_CandidateScreen):
    """It follows whichever rollout is running, until the user picks one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", "Pane"),
        Binding("s", "story", "Story"),
        Binding("f", "follow", "Follow"),
        Binding("e", "expand", "Whole outputs"),
    ]

    def compose(self) -> ComposeResult:
        self.table, self.pane = (
            KeyedTable("conversations", show_header=False),
            TailPane("transcript"),
        )
        self.table.border_title = "Conversations"
        yield self.heading()
        yield Container(self.table, self.pane, id="split")
        yield Footer()

    def on_mount(self) -> None:
        self.following, self.expanded = True, False
        self.followed: str | None = None
        self.conversations: dict[str, Conversation] = {}
        self.changes = Cursor(self.reader, self.reader.last_seq(), self.candidate)
        self.messages_drawn = 0
        self.drawn: tuple[str | None, int, bool] | None = None
        self.call_after_refresh(self.list_conversations)
        self.set_interval(POLL_SECONDS, self.poll)
        # A daemon that is killed leaves no event to say that its jobs are over.
        self.set_interval(1, self.list_conversations)

    def poll(self) -> None:
        if self.changes.read():
            self.list_conversations()
        self.draw_transcript()

    def list_conversations(self) -> None:
        listed = list_conversations(self.reader, self.candidate)
        self.conversations = {str(conversation.attempt): conversation for conversation in listed}
        rows = {
            key: (Text(one_line(c.name)), Text.styled(c.outcome, _STYLES.get(c.outcome, "dim")))
            for key, c in self.conversations.items()
        }
        if self.table.current != self.followed:
            self.following = False
        self.table.show({"job": self.table.room - 15, "outcome": 11}, rows)
        if self.following and listed and not self.pane.held:
            running = [c for c in listed if c.outcome == "running"]
            best = max(
                running or listed, key=lambda c: (c.rollout, str(c.attempt) == self.followed, c.attempt)
            )
            self.followed = str(best.attempt)
            self.table.move_cursor(row=listed.index(best))
        self.table.border_subtitle = "following" if self.following else ""
        self.draw_transcript()

    def draw_transcript(self) -> None:
        key, pane = self.table.current, self.pane
        if not key or not pane.room:
            pane.label("No model has spoken yet")
            return
        conversation = self.conversations[key]
        if (view := (key, pane.room, self.expanded)) != self.drawn:
            self.drawn, self.messages_drawn, pane.held = view, 0, False
            pane.clear()
        for message in self.reader.transcript(self.candidate, conversation.attempt, self.messages_drawn):
            self.messages_drawn += 1
            pane.add(message_lines(message, pane.room, None if self.expanded else _PASSAGE_LINES))
        if not pane.held and pane.scroll_y < pane.max_scroll_y:
            pane.show_end()
        pane.label(one_line(conversation.name), one_line(conversation.result))

    def on_data_table_row_selected(self, event: KeyedTable.RowSelected) -> None:
        event.stop()
        self.following = False
        self.pane.focus()

    def action_follow(self) -> None:
        self.following, self.followed, self.pane.held = True, self.table.current, False
        self.list_conversations()

    def action_expand(self) -> None:
        self.expanded = not self.expanded

    def action_story(self) -> None:
        self.app.push_screen(StoryScreen(self.reader, self.candidate, self.demo))
