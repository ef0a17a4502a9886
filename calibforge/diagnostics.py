"""Diagnostics go to stderr: readable on a terminal, JSON otherwise. The event log is the record."""

import sys
from collections.abc import Mapping
from typing import Any

import structlog

from calibforge.terminal import printable


def _as_sentence(logger: object, level: str, entry: Mapping[str, Any]) -> str:
    details = "".join(f" {key}={value}" for key, value in entry.items() if key != "event")
    return printable(f"{level}: {entry['event']}{details}")


def configure_diagnostics() -> None:
    structured: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.JSONRenderer(),
    ]
    structlog.configure(
        processors=[_as_sentence] if sys.stderr.isatty() else structured,
        # Looked up on each use, because a live display replaces sys.stderr.
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
