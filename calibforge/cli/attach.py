import select
import sys
from typing import TYPE_CHECKING

import click

from calibforge.cli.common import json_option, run_async, run_option
from calibforge.errors import UsageError
from calibforge.log.folder import RunFolder

if TYPE_CHECKING:
    from calibforge.monitoring.stream import Cursor


@click.command("attach")
@run_option
@json_option
@click.option("--no-follow", is_flag=True, help="Print what the log holds, and end.")
@click.option("--since", type=click.IntRange(min=0), metavar="SEQ", help="Start after this event.")
@click.option("--candidate", "typed", metavar="ID", help="Only this candidate's events.")
@click.option(
    "--kind", "kinds", multiple=True, metavar="KIND", help="Only these kinds. Repeat it or use commas."
)
@click.option("--all", "everything", is_flag=True, help="Include each message and each call's cost.")
@click.option("--plain", is_flag=True, help="Print lines on a terminal too.")
def command(
    folder: RunFolder,
    as_json: bool,
    no_follow: bool,
    since: int | None,
    typed: str | None,
    kinds: tuple[str, ...],
    everything: bool,
    plain: bool,
) -> None:
    """Watch a run: a dashboard on a terminal, and one line for each event otherwise.

    It only reads the log, so leaving never disturbs the daemon.
    """
    from calibforge.log.reader import LogReader
    from calibforge.monitoring.lines import READABLE_KINDS
    from calibforge.monitoring.lookup import find_candidate
    from calibforge.monitoring.stream import Cursor, require_kinds

    kinds = tuple(name for listed in kinds for name in listed.replace(",", " ").split())
    require_kinds(kinds)
    if not (kinds or as_json or everything):
        kinds = READABLE_KINDS
    with LogReader(folder) as reader:
        if since and since > (last := reader.last_seq()):
            raise UsageError(f"--since {since} is past the end of this log, whose last event is {last}")
        cursor = Cursor(reader, since or 0, None if typed is None else find_candidate(reader, typed), kinds)
        if as_json or no_follow or plain or not (sys.stdout.isatty() and sys.stdin.isatty()):
            try:
                run_async(lambda: _print_events(cursor, as_json, wait=not no_follow))
            except KeyboardInterrupt:
                return
        else:
            from calibforge.monitoring.dashboard.app import Dashboard

            dashboard = Dashboard(cursor, replay=since is not None)
            dashboard.run()
            sys.exit(dashboard.return_code)


async def _print_events(cursor: "Cursor", as_json: bool, wait: bool) -> None:
    from calibforge.log.events import RunStarted
    from calibforge.monitoring.lines import describe
    from calibforge.monitoring.stream import pages
    from calibforge.monitoring.words import DEMO_NOTICE

    if any(start.demo for start in cursor.reader.events(RunStarted)):
        click.echo(DEMO_NOTICE, err=True)
    caught_up = False
    async for page in pages(cursor, wait):
        if page:
            lines = (r.json_line() if as_json else f"{r.seq:>7}  {describe(r)}" for r in page)
            click.echo("\n".join(lines))
        elif wait:
            if _nobody_reads():
                return
            if not caught_up and not cursor.reader.folder.in_use:
                click.echo("No daemon is running here. Waiting for one; Ctrl-C leaves.", err=True)
            caught_up = True


def _nobody_reads() -> bool:
    """Whether the pipe has closed, as after `| head`. A quiet log gives no write that would say so."""
    poll = select.poll()
    poll.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return any(event & (select.POLLERR | select.POLLHUP) for _, event in poll.poll(0))
