"""Steering a daemon from outside."""

import os
import time
from pathlib import Path

import click

from calibforge.cli.common import DEFAULT_RUN, run_option
from calibforge.errors import UsageError, WorkFailed
from calibforge.log.folder import RunFolder
from calibforge.terminal import printable

_ANSWER_SECONDS = 30


@click.command()
@click.argument("clue", nargs=-1, required=True)
@click.option("--domain", help="One of the 16 domains.")
@click.option(
    "--dir",
    "path",
    type=click.Path(path_type=Path),
    default=DEFAULT_RUN,
    metavar="RUN_DIR",
    show_default=True,
)
def add(clue: tuple[str, ...], domain: str | None, path: Path) -> None:
    """Give a run another clue. It goes ahead of those still waiting."""
    from calibforge.clues.reading import known_domain, make_clue
    from calibforge.log.events import RunStarted
    from calibforge.log.reader import LogReader
    from calibforge.runtime.inbox import Request, send
    from calibforge_agents.records import DOMAINS

    if len(clue) == 1 and "." in clue[0] and os.path.isfile(clue[0]):
        raise UsageError(
            f"{clue[0]} is a file, and `add` takes a clue's words; use `calibforge run --clues FILE`"
        )
    if domain and not known_domain(domain):
        raise UsageError(f"there is no domain {domain!r}; choose from {', '.join(DOMAINS)}")
    folder, made = RunFolder(path), make_clue(" ".join(clue), domain)
    if folder.log.exists():
        with LogReader(folder) as reader:
            if (started := reader.latest(RunStarted)) and (started.demo or started.command == "eval"):
                raise UsageError(f"{folder.path} holds a demo or an evaluation, which takes no clues")
            if reader.query("SELECT 1 FROM candidates WHERE id = ?", [made.id]):
                return click.echo(f"This run already has that clue, as {made.id}.")
    send(folder, Request(action="add", clue=made))
    when = "" if folder.in_use else f" No daemon is running; the next one in {folder.path} will take it."
    click.echo(printable(f"Queued as {made.id}.{when}"))


@click.command()
@run_option
def pause(folder: RunFolder) -> None:
    """Hold every job before its next model call. The wait is not charged to solvers."""
    _order(folder, "pause")
    click.echo("Paused. Calls in flight will still complete.")


@click.command()
@run_option
def resume(folder: RunFolder) -> None:
    """Let a paused daemon go on."""
    from calibforge.log.reader import LogReader
    from calibforge.monitoring.health import current_pauses

    _order(folder, "resume")
    with LogReader(folder) as reader:
        pauses = current_pauses(reader, reader.before_last(0, kinds=["run_started"]))
    # The daemon has ended the user's pause, but may not have logged that yet.
    others = [f"Still waiting: {cause}" for scope, cause in pauses.items() if scope != "user"]
    for line in others or ["Resumed."]:
        click.echo(printable(line))


@click.command()
@run_option
@click.option("--wait", is_flag=True, help="Return only when the daemon has ended.")
def stop(folder: RunFolder, wait: bool) -> None:
    """Stop a daemon once its running jobs are done."""
    _order(folder, "stop")
    click.echo("The daemon is finishing its running jobs.")
    while wait and folder.in_use:
        time.sleep(0.2)


def _order(folder: RunFolder, action: str) -> None:
    from calibforge.runtime.inbox import Request, send

    if not folder.in_use:
        raise WorkFailed(f"no daemon is running in {folder.path}")
    request = send(folder, Request.model_validate({"action": action}))
    deadline = time.monotonic() + _ANSWER_SECONDS
    while request.exists():
        if time.monotonic() > deadline or not folder.in_use:
            request.unlink(missing_ok=True)
            raise WorkFailed(
                f"the process in {folder.path} did not answer: it is starting, ending or an evaluation"
            )
        time.sleep(0.02)
