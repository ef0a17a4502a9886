import json
import signal

import pytest
from click.testing import CliRunner

from calibforge.cli import main
from tests.datasets.runs import open_run


@pytest.fixture
async def run(tmp_path, monkeypatch):
    """It stays open, as under a running daemon."""
    monkeypatch.chdir(tmp_path)
    async with open_run(tmp_path / "run") as run:
        yield run


@pytest.fixture
def export(run):
    """Runs the command. Returns its JSON summary, or with `status`, its error text."""

    async def export(format, out, *options, status=0):
        await run.stored()
        arguments = ["export", "--dir", "run", "--json", "--format", format, "--out", out, *map(str, options)]
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.stderr if status else json.loads(done.stdout)

    handler = signal.getsignal(signal.SIGTERM)
    yield export
    signal.signal(signal.SIGTERM, handler)
