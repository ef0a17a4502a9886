"""Widgets that both screens use."""

from collections.abc import Iterable, Mapping, Sequence

from rich.text import Text
from textual.widgets import DataTable, RichLog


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
        self._shown: tuple[object, ...] = ()

    @property
    def current(self) -> str | None:
        return self.ordered_rows[self.cursor_row].key.value if self.row_count else None

    @property
    def room(self) -> int:
        """The width inside the border, less the scroll bar."""
        return self.content_size.width - 1

    def show(self, widths: Mapping[str, int], rows: Mapping[str, Sequence[Text]]) -> None:
        if (shown := (widths, list(rows.items()))) == self._shown:
            return
        current, index, top, self._shown = self.current, self.cursor_row, self.scroll_y, shown
        with self.prevent(DataTable.RowHighlighted):
            self.clear(columns=True)
            for label, width in widths.items():
                self.add_column(label, width=max(1, width))
            for key, cells in rows.items():
                fitted = [cell.copy() for cell in cells]
                for cell, width in zip(fitted, widths.values(), strict=True):
                    cell.truncate(max(1, width), overflow="ellipsis")
                self.add_row(*fitted, key=key)
            self.scroll_target_y = self.scroll_y = top
            self.move_cursor(
                row=list(rows).index(current) if current and current in rows else index, scroll=False
            )


class TailPane(RichLog):
    """Lines that follow their end, until the reader scrolls up."""

    def __init__(self, id: str, wrap: bool) -> None:
        super().__init__(id=id, classes="panel", wrap=wrap, min_width=1, auto_scroll=False)
        self.held = False
        self._labels = ("", "")

    def label(self, title: str, subtitle: str = "") -> None:
        if (title, subtitle) != self._labels:
            self._labels = title, subtitle
            self.border_title, self.border_subtitle = Text(title), Text(subtitle)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.held = new_value < self.max_scroll_y

    def add(self, lines: Iterable[Text]) -> None:
        for line in lines:
            self.write(line, shrink=self.wrap)

    def show_end(self) -> None:
        self.scroll_end(animate=False, immediate=True, x_axis=False)
        self.held = False
