"""What commands share. Keep heavy imports inside functions: `--help` loads this module."""

import gc
import json
import math
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from calibforge.log.folder import RunFolder

T = TypeVar("T")
DEFAULT_RUN = Path("runs/main")
DEMO_RUN = Path("runs/demo")


def _existing_run(ctx: click.Context, param: click.Parameter, path: Path | None) -> RunFolder:
    runs = [RunFolder(path)] if path else [RunFolder(DEFAULT_RUN), RunFolder(DEMO_RUN)]
    return next((run for run in runs if run.log.exists()), runs[0])


def _amount(ctx: click.Context, param: click.Parameter, typed: str | None) -> float | None:
    if typed is None:
        return None
    with suppress(ValueError):
        if 0 < (usd := float(typed.removeprefix("$"))) < math.inf:
            return usd
    raise click.BadParameter(f"{typed!r} is not an amount of USD above 0, such as 25 or 2.50")


config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Default: ./config.toml, else the packaged copy.",
)
run_option = click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path),
    metavar="RUN_DIR",
    callback=_existing_run,
    help=f"The run folder. Default: {DEFAULT_RUN}, or {DEMO_RUN} if only that exists.",
)
budget_option = click.option(
    "--budget",
    callback=_amount,
    metavar="USD",
    help="Stop once the run folder's total spend reaches this.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Write JSON Lines to stdout.")
tasks_argument = click.argument(
    "tasks", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="TASK..."
)


def print_json(value: Any) -> None:
    """One line on stdout. ASCII escapes keep control characters away from a terminal."""
    click.echo(json.dumps(value))


def run_async(main: Callable[[], Awaitable[T]]) -> T:
    """Run on uvloop with diagnostics on stderr. A lone exception leaves without its exception group."""
    import anyio

    from calibforge.diagnostics import configure_diagnostics

    configure_diagnostics()
    # The imported modules are permanent, and scanning them would lengthen every full collection.
    gc.freeze()
    try:
        return anyio.run(main, backend_options={"use_uvloop": True})
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len({type(e) for e in error.exceptions}) == 1:
            error = error.exceptions[0]
        raise error from error.__cause__


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields a function that counts one item. Drawn on stderr, and only if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        item = bar.add_task(description, total=total)
        yield lambda: bar.advance(item)
