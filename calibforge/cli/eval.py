import shlex
import sys
import time
from pathlib import Path

import click

from calibforge.cli.common import (
    budget_option,
    config_option,
    json_option,
    print_json,
    progress_bar,
    run_async,
    tasks_argument,
)
from calibforge.errors import WorkFailed
from calibforge.log.folder import RunFolder
from calibforge.terminal import one_line, printable


@click.command("eval")
@tasks_argument
@click.option("--model", required=True, metavar="NAME", help="A [models.NAME] table of the config.")
@click.option("--samples", type=click.IntRange(1), default=1, show_default=True, help="Rollouts per task.")
@click.option("--concurrency", type=click.IntRange(1), help="Rollouts at once. Default: sandbox.containers.")
@click.option(
    "--retries", type=click.IntRange(0), default=2, show_default=True, help="Further tries after a fault."
)
@budget_option
@click.option(
    "--dir",
    "path",
    type=click.Path(path_type=Path),
    metavar="RUN_DIR",
    help="Resumes if it exists. Default: a new folder in runs/.",
)
@config_option
@json_option
def command(
    tasks: tuple[Path, ...],
    model: str,
    samples: int,
    concurrency: int | None,
    retries: int,
    budget: float | None,
    path: Path | None,
    config_path: Path | None,
    as_json: bool,
) -> None:
    """Measure a model on Harbor tasks, or on folders of them.

    Exits with 1 if any rollout has no verdict.
    """
    from calibforge.config import Config, require_keys, require_prices
    from calibforge_sandbox.task import find_tasks

    config = Config.load(config_path).with_budget(budget)
    settings = config.model(model, "--model")
    require_keys([(f"models.{model}", settings)])
    if config.limits.run_usd:
        require_prices({model: settings}, "the budget")
    folders = find_tasks(tasks)

    from calibforge.evaluation.rollouts import Evaluation, evaluate
    from calibforge.evaluation.scores import Row, score, score_lines
    from calibforge_agents.errors import ProviderUnavailable

    folder = RunFolder(path or _new_folder())
    plan = Evaluation(folders, model, samples, concurrency or config.sandbox.containers, retries)
    resume = f"The same command with --dir {shlex.quote(str(folder.path))} carries on from here."
    rows: list[Row] = []
    with progress_bar("Rollouts", len(folders) * samples) as advance:

        def report(row: Row) -> None:
            rows.append(row)
            advance()
            if as_json:
                print_json(row.model_dump(mode="json"))
            else:
                remark = row.fault or "; ".join([f"{row.steps} steps", *row.cheats])
                print(one_line(f"{row.outcome}: {row.task} #{row.sample} ({remark})", 300), flush=True)

        try:
            stopped = run_async(lambda: evaluate(config, folder, plan, report))
        except ProviderUnavailable as error:
            raise WorkFailed(f"{error}\n{resume}") from error

    scores = score(rows)
    (folder.path / "scores.json").write_text(scores.model_dump_json(indent=2), encoding="utf-8")
    complete = stopped.reason == "done"
    notes = [] if complete else [f"Stopped early ({stopped.reason}), so these figures are partial."]
    notes.append(
        f"Scores and transcripts are in {folder.path}." if complete and not scores.faults else resume
    )
    click.echo(printable("\n".join(["", *score_lines(scores), "", *notes])), err=as_json)
    sys.exit(0 if complete and not scores.faults else 1)


def _new_folder() -> Path:
    return Path("runs", f"eval-{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() // 1000 % 10**6:06}")
