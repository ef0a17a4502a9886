import sys
from pathlib import Path

import click

from calibforge.cli.common import config_option, json_option, print_json, run_async, run_option
from calibforge.log.folder import RunFolder
from calibforge.terminal import printable


@click.command("doctor")
@config_option
@run_option
@json_option
def command(config_path: Path | None, folder: RunFolder, as_json: bool) -> None:
    """Check the config, the engine, disk, the base image, search, and each model with one real tool call.

    Exits with 2 for a config that cannot be read, and 1 for any other problem.
    """
    from calibforge.config import Config

    config = Config.load(config_path)

    from calibforge.doctor import Check, examine

    checks: list[Check] = []

    def report(check: Check) -> None:
        checks.append(check)
        if as_json:
            print_json(check.model_dump())
        else:
            click.echo(printable(f"{check.status:<8}{check.check}: {check.message}"))

    run_async(lambda: examine(config, folder, report))
    sys.exit(any(check.status == "problem" for check in checks))
