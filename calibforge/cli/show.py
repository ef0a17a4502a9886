from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from calibforge.cli.common import json_option, print_json, run_option
from calibforge.errors import UsageError
from calibforge.log.folder import RunFolder

if TYPE_CHECKING:
    from rich.text import Text

    from calibforge.log.reader import LogReader


@click.command("show")
@click.argument("typed", metavar="ID")
@run_option
@json_option
@click.option("--full", is_flag=True, help="Do not shorten long diffs.")
@click.option(
    "--attempt", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Print that attempt's conversation."
)
def command(typed: str, folder: RunFolder, as_json: bool, full: bool, attempt: int | None) -> None:
    """Tell one candidate's story: its clue, revisions, rollouts and fate.

    ID may be shortened to any part that no other candidate has.
    """
    from calibforge.log.reader import LogReader
    from calibforge.monitoring.lookup import find_candidate

    with LogReader(folder) as reader:
        candidate = find_candidate(reader, typed)
        if attempt is None:
            _show_story(reader, candidate, as_json, full)
        else:
            _show_conversation(reader, candidate, attempt, as_json)


def _show_story(reader: "LogReader", candidate: str, as_json: bool, full: bool) -> None:
    from shutil import get_terminal_size

    from calibforge.monitoring.story import SHORT, WHOLE, tell
    from calibforge.monitoring.styled import story_lines

    story = tell(reader, candidate, WHOLE if full or as_json else SHORT)
    if as_json:
        print_json(asdict(story))
    else:
        _print(story_lines(story, get_terminal_size((110, 24)).columns))


def _show_conversation(reader: "LogReader", candidate: str, attempt: int, as_json: bool) -> None:
    from rich.text import Text

    from calibforge.log.events import RunStarted
    from calibforge.monitoring.styled import message_lines
    from calibforge.monitoring.words import DEMO_NOTICE

    if not (messages := reader.transcript(candidate, attempt)):
        raise UsageError(f"{candidate} has no attempt {attempt}; `calibforge show {candidate}` lists them")
    if as_json:
        for message in messages:
            print_json(message)
        return
    notice = (
        [Text.styled(DEMO_NOTICE, "yellow")] if any(start.demo for start in reader.events(RunStarted)) else []
    )
    _print([*notice, *(line for message in messages for line in message_lines(message))])


def _print(lines: Iterable["Text"]) -> None:
    from rich.console import Console
    from rich.segment import Segments

    # The lines are already laid out, and Rich's own layout would take most of the command's time.
    console = Console()
    console.print(Segments(part for line in lines for part in line.render(console, "\n")), crop=False)
