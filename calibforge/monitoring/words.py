"""The wording of figures and outcomes, shared by every viewer."""

from collections.abc import Mapping

from calibforge.log.events import Tally

DEMO_NOTICE = "Demo data: the models' replies were scripted."

REASONS = {
    "on_target": "on target",
    "too_easy": "too easy",
    "too_hard": "too hard",
    "inverted": "the weak solver passed and the strong one failed",
    "feedback": "one solver's attempt, as feedback",
    "unfair": "the judge found an unfair failure or a dishonest pass",
    "invalid": "it failed validation",
    "unchanged": "nothing that solvers see had changed",
    "unsolved": "it has no solution",
    "specification": "the tests and the instruction disagree",
    "verifier": "it could not be run and graded",
    "unsubmitted": "the author submitted nothing",
    "max_rounds": "out of rounds",
    "max_repairs": "too many repairs in a row",
    "author_gave_up": "the author gave up",
    "candidate_budget": "over the candidate budget",
    "faults": "repeated faults",
    "unusable": "the task cannot be used",
}
STOP_REASONS = {
    "target": "the target was reached",
    "budget": "the budget is spent",
    "clues": "no clues are left",
    "signal": "it was interrupted",
    "stop": "it was asked to stop",
    "error": "an error",
    "done": "the work is done",
}


def spaced(name: str) -> str:
    return name.replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def money(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}" if usd < 1000 else f"${usd:,.0f}"


def percent(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "-"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    return f"{hours}h {minutes}m" if hours else f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def scores(tallies: Mapping[str, Tally]) -> str:
    """Passes out of attempts, for the solvers that ran."""
    return ", ".join(f"{name} {t.passes}/{t.attempts}" for name, t in tallies.items() if t.attempts)
