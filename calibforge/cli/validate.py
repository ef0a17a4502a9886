"""`calibforge validate`: every check that needs no model, on any number of Harbor tasks."""

import secrets
import signal
import sys
import textwrap
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
import click

from calibforge.cli.common import (
    config_option,
    json_option,
    print_json,
    progress_bar,
    run_async,
    tasks_argument,
)
from calibforge.config import Config
from calibforge.terminal import one_line, printable
from calibforge_sandbox.errors import EngineUnavailable, SandboxError, TaskError
from calibforge_sandbox.sandbox import Sandboxes, open_sandboxes
from calibforge_sandbox.settings import SandboxSettings
from calibforge_sandbox.task import Task, find_tasks, task_name
from calibforge_sandbox.validation.findings import Finding, Validation
from calibforge_sandbox.validation.validate import DEFAULT_REPEATS, validate

Result = Validation | SandboxError


@click.command()
@tasks_argument
@click.option(
    "--strict", is_flag=True, help="Apply the rules for CalibForge's own tasks, and require a solution."
)
@click.option(
    "--repeats",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Runs that must agree. Default: validation.repeats, else {DEFAULT_REPEATS}.",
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
    config = Config.load(config_path)
    folders = find_tasks(tasks)
    check = partial(_check, own=strict, repeats=repeats or config.validation.repeats or DEFAULT_REPEATS)
    counts: Counter[str] = Counter()
    with progress_bar("Validating", len(folders)) as advance:

        async def check_and_report(sandboxes: Sandboxes, folder: Path) -> None:
            result = await check(sandboxes, folder)
            (_print_json if as_json else _print_text)(folder, result)
            counts[_status(result)] += 1
            advance()

        workers = concurrency or config.sandbox.builds
        run_async(partial(_for_each, folders, check_and_report, config.sandbox, workers))
    counts["not reached"] = len(folders) - counts.total()
    click.echo(", ".join(f"{count} {status}" for status, count in counts.items() if count), err=as_json)
    sys.exit(0 if counts["valid"] == len(folders) else 1)


async def _for_each(
    folders: list[Path],
    job: Callable[[Sandboxes, Path], Awaitable[None]],
    settings: SandboxSettings,
    workers: int,
) -> None:
    """Stops at a signal. It cleans up on every way out, as no later run knows this owner."""
    pending = iter(folders)

    async def work() -> None:
        for folder in pending:
            await job(sandboxes, folder)

    async def stop_at_a_signal() -> None:
        await anext(signals)
        outer.cancel_scope.cancel()

    async with open_sandboxes(settings, f"validate-{secrets.token_hex(4)}") as sandboxes:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            try:
                async with anyio.create_task_group() as outer:
                    outer.start_soon(stop_at_a_signal)
                    await sandboxes.backend.check()
                    async with anyio.create_task_group() as group:
                        for _ in range(min(workers, len(folders))):
                            group.start_soon(work)
                    outer.cancel_scope.cancel()
            finally:
                with anyio.move_on_after(120, shield=True), suppress(SandboxError):
                    await sandboxes.images.sweep()


async def _check(sandboxes: Sandboxes, folder: Path, *, own: bool, repeats: int) -> Result:
    """Only a lost engine stops the batch."""
    try:
        # Images are held by name, and two folders may share one.
        task = await anyio.to_thread.run_sync(lambda: replace(Task.load(folder), name=str(folder)))
    except TaskError as error:
        return Validation(findings=(Finding(check="structure", message=str(error)),))
    result: Result
    try:
        result = await validate(sandboxes, task, own=own, repeats=repeats)
    except EngineUnavailable:
        raise
    except SandboxError as error:
        await sandboxes.backend.check()
        result = error
    await sandboxes.images.release(task.name)
    return result


def _status(result: Result) -> str:
    if isinstance(result, SandboxError):
        return "unchecked"
    return "valid" if result.valid else "invalid"


def _print_json(folder: Path, result: Result) -> None:
    if isinstance(result, SandboxError):
        fields = {"valid": None, **Validation().model_dump(), "fault": str(result)}
    else:
        fields = {"valid": result.valid, **result.model_dump(), "fault": None}
    print_json({"task": task_name(folder), "path": str(folder), **fields})


def _print_text(folder: Path, result: Result) -> None:
    if isinstance(result, SandboxError):
        notes = [f"fault: {result}"]
    else:
        notes = [f"{finding.severity} [{finding.check}] {finding.message}" for finding in result.findings]
    lines = [f"{_status(result):9} {one_line(str(folder), 4096)}"]
    lines += [f"  {textwrap.indent(printable(note), '      ').lstrip()}" for note in notes]
    # `print` follows the progress bar's redirection of stdout.
    print("\n".join(lines), flush=True)
