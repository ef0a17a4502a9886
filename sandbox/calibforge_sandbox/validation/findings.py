"""What validation found. These are stored in the event log, so this module imports little."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

DEFAULT_REPEATS = 7
"""A coin-flip test or solution gets through seven runs once in 128 times."""

Severity = Literal["error", "advice", "skipped"]
# A file name in a sandbox need not be valid UTF-8, and the log's JSON must be.
_Text = Annotated[str, BeforeValidator(lambda text: str(text).encode(errors="replace").decode())]
_LISTED = 8


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True)

    check: str
    message: _Text
    severity: Severity = "error"
    """Only an error makes a task invalid. "skipped" is a check that could not be made."""


class Validation(BaseModel):
    model_config = ConfigDict(frozen=True)

    findings: tuple[Finding, ...] = ()
    tests: tuple[str, ...] = ()
    """The names of the task's tests, when its verifier reports them."""

    @property
    def valid(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


def strictness(own: bool) -> Severity:
    """What breaking a rule for CalibForge's own tasks amounts to."""
    return "error" if own else "advice"


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(list(names)[:_LISTED]) + more


def excerpt(title: str, log: str, characters: int = 4000) -> str:
    """A log to append to a message. Both of its ends are kept: errors come first, summaries last."""
    if len(log := log.strip()) > characters:
        log = f"{log[: characters // 2]}\n[...]\n{log[-characters // 2 :]}"
    return f"\n--- {title} ---\n{log}" if log else ""
