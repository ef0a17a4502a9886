"""`calibforge validate`: every check that needs no model, on any number of Harbor tasks."""

import sys
import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from calibforge.cli.common import (
    config_option,
    json_option,
    print_json,
    progress_bar,
    run_async,
    tasks_argument,
)
from calibforge.terminal import one_line, printable
from calibforge_sandbox.errors import SandboxError

if TYPE_CHECKING:
    from calibforge.evaluation.validation import Result


@click.command()
@tasks_argument
@click.option(
    "--strict", is_flag=True, help="Apply the rules for CalibForge's own tasks, and require a solution."
)
@click.option(
    "--repeats",
    type=click.IntRange(min=1),
    metavar="N",
    help="Runs that must agree. Default: validation.repeats.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    metavar="N",
    help="Tasks checked at once. Default: sandbox.builds.",
)
@config_option
@json_option
def command(
    tasks: tuple[Path, ...],
    strict: bool,
    repeats: int | None,
    concurrency: int | None,
    config_path: Path | None,
    as_json: bool,
) -> None:
    """Check Harbor tasks, with no model. Each TASK is a task folder, or a folder of them.

    Exits with 1 if a task is invalid or could not be checked.
    """
    from calibforge.config import Config
    from calibforge.evaluation.validation import validate_folders
    from calibforge_sandbox.task import find_tasks

    config = Config.load(config_path)
    folders = find_tasks(tasks)
    counts: Counter[str] = Counter()
    with progress_bar("Validating", len(folders)) as advance:

        def report(folder: Path, result: "Result") -> None:
            (_print_json if as_json else _print_text)(folder, result)
            counts[_status(result)] += 1
            advance()

        workers, runs = concurrency or config.sandbox.builds, repeats or config.validation.repeats
        run_async(
            lambda: validate_folders(folders, config.sandbox, workers, report, own=strict, repeats=runs)
        )
    counts["not reached"] = len(folders) - counts.total()
    click.echo(", ".join(f"{count} {status}" for status, count in counts.items() if count), err=as_json)
    sys.exit(0 if counts["valid"] == len(folders) else 1)


def _status(result: "Result") -> str:
    if isinstance(result, SandboxError):
        return "unchecked"
    return "valid" if result.valid else "invalid"


def _print_json(folder: Path, result: "Result") -> None:
    from calibforge_sandbox.task import task_name

    fields: dict[str, object]
    if isinstance(result, SandboxError):
        fields = {"valid": None, "findings": [], "tests": [], "fault": str(result)}
    else:
        fields = {"valid": result.valid, **result.model_dump(), "fault": None}
    print_json({"task": task_name(folder), "path": str(folder), **fields})


def _print_text(folder: Path, result: "Result") -> None:
    if isinstance(result, SandboxError):
        notes = [f"fault: {result}"]
    else:
        notes = [f"{finding.severity} [{finding.check}] {finding.message}" for finding in result.findings]
    lines = [f"{_status(result):9} {one_line(str(folder), 4096)}"]
    lines += [f"  {textwrap.indent(printable(note), '      ').lstrip()}" for note in notes]
    # `print` follows the progress bar's redirection of stdout.
    print("\n".join(lines), flush=True)
