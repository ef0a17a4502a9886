from pathlib import Path

import click

from calibforge.cli.common import progress_bar, run_option
from calibforge.log.folder import RunFolder
from calibforge.terminal import printable


@click.command("report")
@run_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Default: report.html in the run folder.",
)
def command(folder: RunFolder, out: Path | None) -> None:
    """Write a run's charts and tasks as one HTML file that needs no network."""
    from calibforge.log.reader import LogReader
    from calibforge.monitoring.report.page import write_report
    from calibforge.monitoring.summary import summarise

    out = out or folder.path / "report.html"
    with LogReader(folder) as reader:
        summary, candidates = summarise(reader), reader.candidates()
        with progress_bar("Reading candidates", len(candidates)) as advance:
            write_report(reader, summary, candidates, out, advance)
    click.echo(printable(f"Wrote {out}"))
