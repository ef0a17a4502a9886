import shlex
from pathlib import Path

import click

from calibforge.errors import UsageError
from calibforge.terminal import printable


@click.command("init")
@click.option(
    "--config",
    "path",
    type=click.Path(path_type=Path),
    default="config.toml",
    metavar="FILE",
    show_default=True,
)
def command(path: Path) -> None:
    """Write a config to start from. An existing file is never replaced."""
    from calibforge.config import packaged_config

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(packaged_config().read_bytes())
    except FileExistsError as error:
        raise UsageError(f"{path} already exists; edit it, or name another file with --config") from error
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    option = "" if path == Path("config.toml") else f" --config {shlex.quote(str(path))}"
    steps = [
        "export DEEPSEEK_API_KEY=...",
        f"calibforge doctor{option}",
        f"calibforge run{option} --target 3",
    ]
    click.echo(printable("\n  ".join([f"Wrote {path}. Next:", *steps])))
