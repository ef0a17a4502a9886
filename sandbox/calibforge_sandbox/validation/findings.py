"""What validation found. These are stored in the event log, so this module imports little."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Severity = Literal["error", "advice", "skipped"]


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True)

    check: str
    message: str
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
