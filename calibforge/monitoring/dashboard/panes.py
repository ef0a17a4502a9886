"""Widgets that both screens use."""

from collections.abc import Iterable, Mapping, Sequence

from rich.text import Text
from textual.widgets import DataTable, RichLog

DEMO_BADGE = Text.styled(" DEMO DATA ", "bold black on yellow")


class KeyedTable(DataTable[Text]):
    """A table that is given all of its rows each time, and keeps the cursor on the same one."""

    def __init__(self, id: str, show_header: bool = True) -> None:
        super().__init__(
            id=id,
            classes="panel",
            cursor_type="row",
            show_header=show_header,
            cursor_foreground_priority="renderable",
        )
        self._widths: Mapping[str, int] = {}
        self._shown: Mapping[str, Sequence[Text]] = {}

    @property
    def current(self) -> str | None:
        return self.ordered_rows[self.cursor_row].key.value if self.row_count else None

    @property
    def room(self) -> int:
        """The width inside the border, less the scroll bar."""
        return self.content_size.width - 1

    def show(self, widths: Mapping[str, int], rows: Mapping[str, Sequence[Text]]) -> None:
        before, self._shown = self._shown, rows
        if widths != self._widths or list(rows)[: len(before)] != list(before):
            self._rebuild(widths, rows)
            return
        for key, cells in rows.items():
            if key not in before:
                self.add_row(*self._fitted(cells), key=key)
            elif cells != before[key]:
                for label, cell in zip(widths, self._fitted(cells), strict=True):
                    self.update_cell(key, label, cell)

    def _rebuild(self, widths: Mapping[str, int], rows: Mapping[str, Sequence[Text]]) -> None:
        current, index, top, self._widths = self.current, self.cursor_row, self.scroll_y, widths
        self.clear(columns=True)
        for label, width in widths.items():
            self.add_column(label, width=max(1, width), key=label)
        for key, cells in rows.items():
            self.add_row(*self._fitted(cells), key=key)
        self.scroll_target_y = self.scroll_y = top
        # The cursor goes with its row, unless that has moved out of sight.
        if (
            current
            and current in rows
            and 0 <= (moved := list(rows).index(current)) - top < self.size.height - 1
        ):
            index = moved
        self.move_cursor(row=index, scroll=False)

    def _fitted(self, cells: Sequence[Text]) -> list[Text]:
        fitted = [cell.copy() for cell in cells]
        for cell, width in zip(fitted, self._widths.values(), strict=True):
            cell.truncate(max(1, width), overflow="ellipsis")
        return fitted


class TailPane(RichLog):
    """Lines that follow their end, until the reader scrolls up."""

    def __init__(self, id: str) -> None:
        super().__init__(id=id, classes="panel", min_width=1, auto_scroll=False)
        self.held = False
        self._labels = ("", "")

    def label(self, title: str, subtitle: str = "") -> None:
        if (title, subtitle) != self._labels:
            self._labels = title, subtitle
            self.border_title, self.border_subtitle = Text(title), Text(subtitle)

    @property
    def room(self) -> int:
        """The width inside the border, less the scroll bar."""
        return max(0, self.content_size.width - 2)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.held = new_value < self.max_scroll_y

    def add(self, lines: Iterable[Text]) -> None:
        if listed := list(lines):
            self.write(Text("\n").join(listed), shrink=False)

    def show_end(self) -> None:
        self.scroll_end(animate=False, immediate=True, x_axis=False)
        self.held = False
