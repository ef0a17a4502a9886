"""The figures at the top of the dashboard."""

import time
from collections.abc import Iterable
from typing import Literal

from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Static

from calibforge.monitoring import words
from calibforge.monitoring.dashboard.panes import DEMO_BADGE
from calibforge.monitoring.health import ModelHealth
from calibforge.monitoring.summary import Summary, state_phrase, warnings
from calibforge.terminal import one_line

_STATE_STYLES = {
    **dict.fromkeys(["running", "ok"], "green"),
    **dict.fromkeys(["paused", "stopping", "throttled"], "yellow"),
    **dict.fromkeys(["killed", "failing"], "red"),
}
_ROWS = 5


class Overview(Vertical):
    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        with Horizontal(id="panels"):
            for name in ("funnel", "spend", "models"):
                panel = Static(id=name, classes="panel")
                panel.border_title = name.title()
                yield panel
        yield Static(id="warnings")

    def show(self, summary: Summary) -> None:
        parts = {"heading": _heading, "funnel": _funnel, "spend": _spend, "models": _models}
        for name, draw in parts.items():
            self.query_one(f"#{name}", Static).update(draw(summary), layout=False)
        fates = f"{summary.open:,} open, {summary.discarded:,} dropped"
        self.query_one("#funnel").border_subtitle = fates
        left = summary.seconds_to_target
        self.query_one("#spend").border_subtitle = f"{words.duration(left)} to the target" if left else ""
        self.query_one("#models").border_subtitle = words.counted(sum(summary.faults.values()), "fault")
        alerts = [one_line(warning, 300) for warning in warnings(summary)]
        banner = self.query_one("#warnings", Static)
        banner.display = bool(alerts)
        banner.update(Text("\n".join(alerts)))


def _grid(rows: Iterable[Iterable[RenderableType]], *columns: str) -> Table:
    """The column marked `*` takes the spare width, and one marked `>` is aligned right."""
    grid = Table.grid(padding=(0, 1), expand=True)
    for column in columns:
        justify: Literal["left", "right"] = "right" if ">" in column else "left"
        grid.add_column(no_wrap=True, justify=justify, ratio=1 if "*" in column else None)
    for row in rows:
        grid.add_row(*row)
    return grid


def _bar(part: float, whole: float | None, colour: str) -> ProgressBar | Text:
    if not whole:
        return Text()
    return ProgressBar(whole, part, style="grey23", complete_style=colour, finished_style=colour)


def _heading(summary: Summary) -> Table:
    state = Text(f"● {one_line(state_phrase(summary), 300)}", _STATE_STYLES.get(summary.state, ""))
    facts = Text(words.spaced(summary.strategy or ("eval" if summary.command == "eval" else "")), "dim")
    demo = [DEMO_BADGE] if summary.demo else []
    return _grid([[Text("CalibForge", "bold"), state, facts, *demo]], "", "*", ">")


def _funnel(summary: Summary) -> Table:
    rows = [
        (
            Text(stage),
            _bar(count, summary.opened, "green" if stage == "retained" else "blue"),
            Text(f"{count:,}"),
        )
        for stage, count in summary.funnel.items()
    ]
    return _grid(rows, "", "*", ">")


def _spend(summary: Summary) -> Table:
    def against(label: str, usd: float, limit: float | None) -> tuple[Text, ProgressBar | Text, Text]:
        colour = "red" if limit and usd >= 0.9 * limit else "blue"
        amount = words.money(usd) + (f"/{words.money(limit).removesuffix('.00')}" if limit else "")
        return Text(label), _bar(usd, limit, colour), Text(amount)

    each, rate = summary.usd_per_task, summary.tasks_per_hour
    progress = f"{summary.retained:,}/{summary.target:,}" if summary.target else "none"
    rows = [
        against("total", summary.usd, summary.budget_usd),
        against("today", summary.usd_today, summary.daily_usd),
        (Text("cost"), Text(), Text(f"{words.money(each)} a task" if each else "-")),
        (Text("rate"), Text(), Text(f"{rate:,.1f} an hour" if rate else "-")),
        (
            Text("target"),
            _bar(summary.retained, summary.target, "green"),
            Text(progress),
        ),
    ]
    return _grid(rows, "", "*", ">")


def _models(summary: Summary) -> Table:
    # With too many models for the panel, those in trouble come first.
    models = sorted(summary.models, key=lambda model: model.state in ("ok", "idle"))
    roomy = 2 * len(models) <= _ROWS
    rows: list[RenderableType] = []
    for model in models if roomy else models[:_ROWS]:
        style = _STATE_STYLES.get(model.state, "dim")
        name = Text.assemble(("● ", style), (one_line(model.name), "bold"), " ", (model.state, style))
        rows.append(_grid([(name, Text(words.money(model.usd)))], "*", ">"))
        if roomy:
            rows.append(Text(f"  {one_line(model.detail or _activity(model, summary.alive))}", "dim"))
    return _grid(([row] for row in rows), "*")


def _activity(model: ModelHealth, alive: bool) -> str:
    facts = (
        [f"{words.percent(model.cached_tokens, model.prompt_tokens)} cached"] if model.prompt_tokens else []
    )
    if alive and model.last_reply_at:
        facts.append(f"{words.duration(time.time() - model.last_reply_at)} ago")
    return ", ".join(facts)
