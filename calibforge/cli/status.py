import click

from calibforge.cli.common import json_option, print_json, run_option
from calibforge.log.folder import RunFolder


@click.command("status")
@run_option
@json_option
def command(folder: RunFolder, as_json: bool) -> None:
    """Summarise a run's progress and cost, while it runs or afterwards."""
    from calibforge.log.reader import LogReader
    from calibforge.monitoring.summary import summarise, summary_lines

    with LogReader(folder) as reader:
        summary = summarise(reader)
    if as_json:
        print_json(summary.to_json())
    else:
        click.echo("\n".join(summary_lines(summary)))
