"""The report's charts, as Plotly figures."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from calibforge.log.reader import CandidateRow, LogReader
from calibforge.monitoring import words
from calibforge.monitoring.report import figures
from calibforge.monitoring.summary import Summary
from calibforge.terminal import one_line
from calibforge_agents.records import PAPER_MIX

OURS, PAPER, GREEN, AMBER = "#2f6fde", "#b4bccb", "#1f9d6b", "#e0a030"
TAGS_SHOWN = 16
Json = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: Json | None
    """None when the run has nothing to draw yet."""


def draw_charts(reader: LogReader, summary: Summary, candidates: Sequence[CandidateRow]) -> list[Chart]:
    tags = dict(figures.retained_tags(reader).most_common(TAGS_SHOWN))
    drops = {words.REASONS[reason]: count for reason, count in summary.drop_reasons.items()}
    cached = {m.name: m.cached_tokens / m.prompt_tokens for m in summary.models if m.prompt_tokens}
    pass_rates = _pass_rates(reader, summary)
    dollars = "$,.2f" if summary.usd >= 1 else "$.4f"
    costs = [
        Chart("Cost by role", "All that was spent, kept or not.", _ranking(summary.usd_by_role, dollars)),
        Chart("Cache hit rate", "Prompt tokens served from the provider's cache.", _ranking(cached, ".0%")),
    ]
    if summary.command == "eval":
        return [pass_rates, *costs]
    return [
        _first_rounds(summary),
        _retention(candidates),
        pass_rates,
        _domains(candidates),
        Chart("Tags", "The commonest tags of retained tasks.", _ranking(tags, ",d")),
        Chart("Drop reasons", "Why candidates were dropped.", _ranking(drops, ",d", AMBER)),
        *costs,
    ]


def _label(text: str) -> str:
    """Plotly reads a subset of HTML in labels."""
    return html.escape(one_line(text, 32), quote=False)


def _bars(name: str, values: Mapping[str, float], colour: str, number: str, across: bool = False) -> Json:
    labels, amounts = ("y", "x") if across else ("x", "y")
    return {
        "type": "bar",
        "name": name,
        "orientation": "h" if across else "v",
        labels: [_label(label) for label in values],
        amounts: list(values.values()),
        "marker": {"color": colour, "cornerradius": 3},
        "texttemplate": f"%{{{amounts}:{number}}}",
        "hovertemplate": f"%{{{labels}}}: %{{{amounts}:{number}}}<extra>{name}</extra>",
        "textposition": "outside",
        "cliponaxis": False,
    }


def _figure(traces: list[Json], xaxis: Json, yaxis: Json, height: int = 270) -> Json:
    axis = {
        "automargin": True,
        "fixedrange": True,
        "gridcolor": "#e9ecf2",
        "zeroline": False,
        "ticklabelstandoff": 5,
    }
    layout = {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": "#3a4356"},
        "showlegend": len(traces) > 1,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "xaxis": axis | xaxis,
        "yaxis": axis | yaxis,
    }
    return {"data": traces, "layout": layout}


def _across(traces: list[Json], height: int) -> Json:
    names = {"type": "category", "autorange": "reversed", "showgrid": False, "dtick": 1}
    figure = _figure(traces, {"visible": False, "rangemode": "tozero"}, names, height)
    figure["layout"]["margin"]["r"] = 48
    return figure


def _ranking(values: Mapping[str, float], number: str, colour: str = OURS) -> Json | None:
    return (
        _across([_bars("", values, colour, number, across=True)], 30 + 23 * len(values)) if values else None
    )


def _first_rounds(summary: Summary) -> Chart:
    counts, total = summary.first_rounds, sum(summary.first_rounds.values())
    caption = (
        f"How {words.counted(total, 'first draft')} fared. The paper's figures are for contrastive rounds."
    )
    outcomes = dict.fromkeys([*figures.PAPER_FIRST_ROUNDS, *counts])
    ours = {words.spaced(outcome): counts.get(outcome, 0) / max(1, total) for outcome in outcomes}
    paper = {words.spaced(outcome): share for outcome, share in figures.PAPER_FIRST_ROUNDS.items()}
    traces = [_bars("This run", ours, OURS, ".0%"), _bars("Paper", paper, PAPER, ".0%")]
    return Chart(
        "First-round outcomes",
        caption,
        _figure(traces, {"showgrid": False}, {"tickformat": ".0%"}) if total else None,
    )


def _retention(candidates: Sequence[CandidateRow]) -> Chart:
    curve = figures.retention_by_round(candidates)
    traces = [
        {
            "name": name,
            "x": list(points),
            "y": list(points.values()),
            "mode": "lines+markers",
            "line": {"color": colour, "dash": dash},
            "marker": {"size": 4 if len(points) > 20 else 7},
            "cliponaxis": False,
            "hovertemplate": "%{y:.0%} by round %{x}",
        }
        for name, points, colour, dash in [
            ("This run", curve, OURS, "solid"),
            ("Paper", figures.PAPER_RETAINED_BY_ROUND, PAPER, "dot"),
        ]
    ]
    rounds = {"title": {"text": "round", "standoff": 4, "font": {"size": 12}}, "rangemode": "tozero"}
    figure = _figure(traces, rounds, {"tickformat": ".0%", "range": [0, 1.02]}) if curve else None
    caption = "Of candidates that reached the solvers. An open one counts for the rounds that it has had."
    return Chart("Retained by round", caption, figure)


def _domains(candidates: Sequence[CandidateRow]) -> Chart:
    counts = Counter(row.domain or "unknown" for row in candidates if row.status == "retained")
    ours = {domain: count / counts.total() for domain, count in counts.most_common()}
    paper = {domain: share / 100 for domain, share in PAPER_MIX.items()}
    ours = dict.fromkeys(paper, 0.0) | ours
    marks = {
        "name": "Paper",
        "mode": "markers",
        "x": list(paper.values()),
        "y": list(paper),
        "marker": {"symbol": "line-ns", "size": 10, "line": {"color": "#59637a", "width": 2}},
        "hovertemplate": "%{y}: %{x:.1%}",
    }
    bars = _bars("This run", ours, OURS, ".0%", across=True) | {"textposition": "none"}
    figure = _across([bars, marks], 30 + 23 * len(ours))
    figure["layout"]["xaxis"] |= {"visible": True, "tickformat": ".0%"}
    caption = "Retained tasks. The paper gives one figure for its last eight domains, shared evenly here."
    return Chart("Domain mix", caption, figure if counts else None)


def _pass_rates(reader: LogReader, summary: Summary) -> Chart:
    first = figures.first_attempt_rates(reader)
    every = {
        model.name: figures.Rate(model.passes, model.rollouts) for model in summary.models if model.rollouts
    }
    traces = []
    for name, rates, colour in [
        ("First attempt, first draft", first, OURS),
        ("All rollouts", every, PAPER),
        ("Retained tasks", figures.retained_task_rates(reader), GREEN),
    ]:
        if not rates:
            continue
        bars = _bars(name, {model: rate.share for model, rate in rates.items()}, colour, ".0%")
        bars["customdata"] = [[rate.passes, rate.attempts] for rate in rates.values()]
        bars["hovertemplate"] = "%{customdata[0]:,} of %{customdata[1]:,}"
        if rates is first:
            bars |= {"textposition": "inside", "insidetextanchor": "start"}
            bars["error_y"] = {
                "array": [rate.interval[1] - rate.share for rate in rates.values()],
                "arrayminus": [rate.share - rate.interval[0] for rate in rates.values()],
                "color": "#1b2333",
                "thickness": 1,
            }
        traces.append(bars)
    caption = "Faults are left out."
    if summary.command != "eval":
        caption = (
            "Only first attempts (with 95% intervals) compare solvers fairly. Calibration selects the rest."
        )
    figure = _figure(
        traces, {"type": "category", "showgrid": False}, {"tickformat": ".0%", "range": [0, 1.1]}
    )
    return Chart("Solver pass rates", caption, figure if traces else None)
