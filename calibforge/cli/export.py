import math
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from calibforge.cli.common import config_option, json_option, print_json, progress_bar, run_option
from calibforge.datasets.formats import FORMATS, load_format
from calibforge.errors import UsageError
from calibforge.log.folder import RunFolder
from calibforge.rounds.strategies import STRATEGIES
from calibforge.terminal import printable
from calibforge_agents.records import DOMAINS, PAPER_CONTEXT

if TYPE_CHECKING:
    from calibforge.datasets.selection import Selection
    from calibforge.datasets.summary import ExportSummary

_NOT_WRITTEN = (".parquet", ".arrow", ".csv", ".xlsx", ".zip", ".tar", ".tgz", ".gz", ".zst")
_RATE = click.FloatRange(0, 1)


@click.command("export")
@click.option("--format", "name", required=True, type=click.Choice(list(FORMATS)), help="What to write.")
@click.option(
    "--out", required=True, metavar="PATH", help="A folder. For sft: a file, or a folder ending in /."
)
@click.option(
    "--strategy",
    "strategies",
    multiple=True,
    type=click.Choice(list(STRATEGIES)),
    help="Only tasks calibrated this way. May be repeated.",
)
@click.option(
    "--domain",
    "domains",
    multiple=True,
    type=click.Choice(DOMAINS),
    metavar="DOMAIN",
    help="Only tasks of this domain. May be repeated.",
)
@click.option("--min-pass-rate", type=_RATE, metavar="RATE", help="Only tasks passed at least this often.")
@click.option("--max-pass-rate", type=_RATE, metavar="RATE", help="Only tasks passed at most this often.")
@click.option("--solver", metavar="NAME", help="Whose pass rate counts. Default: all solvers together.")
@click.option(
    "--test-fraction",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.0,
    metavar="SHARE",
    help="Hold out about this share of the tasks.",
)
@click.option("--size", type=click.IntRange(1), metavar="N", help="Take exactly N training tasks.")
@click.option("--seed", default=0, show_default=True, help="Decides the split, the subset and the order.")
@click.option("--include-failed", is_flag=True, help="Keep trajectories that failed the tests.")
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    default=PAPER_CONTEXT,
    show_default=True,
    metavar="N",
    help="Drop longer trajectories.",
)
@click.option("--string-arguments", is_flag=True, help="For sft: keep calls' arguments as JSON strings.")
@config_option
@run_option
@json_option
def command(
    name: str,
    out: str,
    include_failed: bool,
    max_tokens: int,
    string_arguments: bool,
    config_path: Path | None,
    folder: RunFolder,
    as_json: bool,
    **choices: Any,
) -> None:
    """Write a run's tasks or trajectories as a dataset.

    It works while the daemon runs. The config's benchmarks are checked once more.
    """
    from calibforge.config import Config
    from calibforge.datasets.destination import names_beside
    from calibforge.datasets.export import Export, ExportSettings
    from calibforge.datasets.filters import TrajectoryFilter
    from calibforge.datasets.selection import Selection
    from calibforge.log.reader import LogReader

    _require_sense(selection := Selection(**choices), out)
    benchmarks = Config.load(config_path).novelty.benchmarks
    rule = TrajectoryFilter(max_tokens, include_failed)
    path = Path(os.path.expanduser(out))
    as_file = load_format(name).fits_one_file and not (out.endswith("/") or os.path.isdir(path))
    # As an exception, a scheduler's signal also removes the half-written export.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with LogReader(folder) as reader:
        export = Export(reader, ExportSettings(name, selection, rule, benchmarks, string_arguments))
        with progress_bar("Exporting", export.retained) as advance:
            summary = export.write(path, as_file, advance)
    card = path.with_name(names_beside(path)["README.md"]) if as_file else path / "README.md"
    if as_json:
        print_json({"format": name, "out": str(path), "card": str(card), **summary.to_json()})
    else:
        click.echo(printable("\n".join(_report(summary, path, card))))
    for warning in _warnings(summary, selection):
        click.echo(f"warning: {printable(warning)}", err=True)


def _require_sense(selection: "Selection", out: str) -> None:
    bounds = [bound for bound in (selection.min_pass_rate, selection.max_pass_rate) if bound is not None]
    if not out.strip() or out == "-":
        raise UsageError("--out must name a file or a folder")
    if (suffix := Path(out).suffix.lower()) in _NOT_WRITTEN and not out.endswith("/"):
        raise UsageError(f"no format writes a {suffix} file; --out names a folder, or a .jsonl file for sft")
    if any(map(math.isnan, [*bounds, selection.test_fraction])):
        raise UsageError("a pass rate or --test-fraction must be a number from 0 to 1")
    if bounds != sorted(bounds):
        raise UsageError("--min-pass-rate is above --max-pass-rate")
    if selection.solver and not bounds:
        raise UsageError("--solver needs --min-pass-rate or --max-pass-rate")


def _report(summary: "ExportSummary", out: Path, card: Path) -> list[str]:
    def amount(tasks: int, trajectories: int) -> str:
        of = f"{trajectories:,} {'trajectory' if trajectories == 1 else 'trajectories'} of "
        return f"{of if trajectories else ''}{tasks:,} {'task' if tasks == 1 else 'tasks'}"

    lines = [f"Wrote {amount(summary.tasks.total(), summary.trajectories.total())} to {out}"]
    if summary.tasks["test"]:
        lines.append(f"Held out for testing: {amount(summary.tasks['test'], summary.trajectories['test'])}")
    lines += summary.drops()
    checked = ", ".join(name for name, _ in summary.benchmarks)
    lines.append(f"Benchmarks checked: {checked or 'none, as novelty.benchmarks is not set'}")
    lines += [f"  {task}: {leak}" for task, leak in summary.leaks]
    return [*lines, f"Dataset card: {card}"]


def _warnings(summary: "ExportSummary", selection: "Selection") -> list[str]:
    possible = {
        "this is demo data, from scripted replies": summary.demo,
        "no task fell into the test split": selection.test_fraction and not summary.tasks["test"],
        f"the run named {', '.join(summary.unchecked)}, but this config does not; pass the run's --config": (
            summary.unchecked
        ),
    }
    return [warning for warning, applies in possible.items() if applies]
