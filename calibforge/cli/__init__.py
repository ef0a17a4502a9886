"""The command line. Each command is a module with a `command`, imported only when it is used."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from calibforge.errors import UsageError, WorkFailed
from calibforge.terminal import printable

# name: (module and attribute, summary)
COMMANDS = {
    "init": ("init:command", "Write a config.toml to start from."),
    "doctor": ("doctor:command", "Check the config, the engine, search and each model."),
    "run": ("run:command", "Turn clues into calibrated tasks."),
    "calibrate": ("run:calibrate", "Put existing Harbor tasks through calibration."),
    "add": ("control:add", "Give a run another clue."),
    "pause": ("control:pause", "Hold a running daemon's work."),
    "resume": ("control:resume", "Let a paused daemon go on."),
    "stop": ("control:stop", "Stop a running daemon once its jobs are done."),
    "attach": ("attach:command", "Watch a run's live event log."),
    "status": ("status:command", "Summarise a run's progress and cost."),
    "show": ("show:command", "Tell one candidate's story."),
    "report": ("report:command", "Write a run's HTML report."),
    "export": ("export:command", "Write a run's tasks or trajectories as a dataset."),
    "validate": ("validate:command", "Check Harbor tasks, with no model."),
    "eval": ("eval:command", "Measure a model on Harbor tasks."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, attribute = COMMANDS[cmd_name][0].partition(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from calibforge_sandbox.errors import SandboxError, TaskError

        try:
            return super().invoke(ctx)
        except (UsageError, TaskError, WorkFailed, SandboxError) as error:
            click.echo(f"error: {printable(str(error))}", err=True)
            sys.exit(2 if isinstance(error, UsageError | TaskError) else 1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="calibforge")
def main() -> None:
    """Turn vague clues into solver-calibrated terminal tasks for training AI agents."""
    # Tasks hold any text, and the locale may not.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
