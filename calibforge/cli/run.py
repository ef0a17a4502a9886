"""`run` and `calibrate`: two ways to feed the same daemon."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from calibforge.cli.common import (
    DEFAULT_RUN,
    DEMO_RUN,
    budget_option,
    config_option,
    run_async,
    tasks_argument,
)
from calibforge.errors import UsageError
from calibforge.log.folder import RunFolder
from calibforge.terminal import printable

if TYPE_CHECKING:
    from calibforge.config import Config
    from calibforge.log.events import RunStopped
    from calibforge.runtime.daemon import Plan

_dir_option = click.option(
    "--dir",
    "path",
    type=click.Path(path_type=Path),
    metavar="RUN_DIR",
    help=f"The run folder; the same command carries on from it. Default: {DEFAULT_RUN}.",
)
_target_option = click.option(
    "--target",
    type=click.IntRange(1),
    metavar="N",
    help="Stop once the folder holds this many retained tasks.",
)
_WHY = {
    "target": "The target is reached.",
    "budget": "The budget is spent. A higher --budget carries on from here.",
    "clues": "Nothing is left to work on.",
    "signal": "Stopped by a signal. The same command carries on from here.",
    "stop": "Stopped on request. The same command carries on from here.",
    "error": "Stopped. Mend the cause, and the same command carries on from here:",
}


@click.command("run")
@click.option(
    "--demo", is_flag=True, help=f"Scripted models, real containers; needs no key. Writes to {DEMO_RUN}."
)
@click.option(
    "--clues",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Text, JSON Lines or CSV. Default: the daemon makes its own, without end.",
)
@_target_option
@budget_option
@_dir_option
@config_option
def command(
    demo: bool,
    clues: Path | None,
    target: int | None,
    budget: float | None,
    path: Path | None,
    config_path: Path | None,
) -> None:
    """Turn clues into calibrated tasks, in RUN_DIR/tasks.

    A first Ctrl-C lets running jobs finish, and a second stops at once.
    """
    from calibforge.clues.reading import read_clues
    from calibforge.config import Config

    config = Config.load(config_path).with_budget(budget)
    if demo and clues:
        raise UsageError("--demo has scripted replies for its own clues only, so it cannot take --clues")
    if not demo:
        _check_before_spending(config)
    listed = read_clues(clues) if clues else []

    from calibforge.runtime.daemon import Plan

    plan = Plan(clues=listed, endless=not (clues or demo), target=target, demo=demo)
    _serve(config, RunFolder(path or (DEMO_RUN if demo else DEFAULT_RUN)), plan)


@click.command("calibrate")
@tasks_argument
@_target_option
@budget_option
@_dir_option
@config_option
def calibrate(
    tasks: tuple[Path, ...],
    target: int | None,
    budget: float | None,
    path: Path | None,
    config_path: Path | None,
) -> None:
    """Put existing Harbor tasks, or folders of them, through calibration.

    The originals are never changed. Exits with 1 if a task could not be read.
    """
    from calibforge.config import Config
    from calibforge_sandbox.task import find_tasks

    config = Config.load(config_path).with_budget(budget)
    _check_before_spending(config)
    folders = find_tasks(tasks)

    from calibforge.runtime.daemon import Plan

    _serve(config, RunFolder(path or DEFAULT_RUN), Plan(imports=folders, target=target))


def _check_before_spending(config: "Config") -> None:
    config.check_keys()
    for warning in config.check_prices():
        click.echo(f"warning: {printable(warning)}", err=True)


def _serve(config: "Config", folder: RunFolder, plan: "Plan") -> None:
    from calibforge.log.reader import LogReader
    from calibforge.monitoring.progress import show_progress
    from calibforge.monitoring.summary import summarise, summary_lines
    from calibforge.runtime.service import serve

    async def main() -> "RunStopped":
        if not plan.demo:
            return await serve(config, folder, plan, progress)
        from calibforge.demo.setup import open_demo

        async with open_demo(config, plan) as (demo_config, demo_plan):
            return await serve(demo_config, folder, demo_plan, progress)

    with show_progress(folder) as progress:
        stopped = run_async(main)
    with LogReader(folder) as reader:
        summary = summarise(reader)
    where = shlex.quote(str(folder.path))
    next_command = (
        f"export --format sft --out sft.jsonl --dir {where}" if summary.retained else f"status --dir {where}"
    )
    lines = [
        *summary_lines(summary),
        "",
        f"{_WHY[stopped.reason]} {stopped.detail}".strip(),
        f"Tasks are in {folder.tasks}. Next:" if summary.retained else "No task is retained yet. Next:",
        f"  calibforge report --out report.html --dir {where}",
        f"  calibforge {next_command}",
    ]
    click.echo(printable("\n".join(lines)))
    sys.exit(1 if stopped.reason == "error" or progress.unusable else 0)
