"""The real command line, as a separate process."""

import json
import subprocess
import sys
import time

from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge.runtime.session import owner_of
from calibforge_sandbox.backend import OWNER_LABEL

COMMAND = [sys.executable, "-m", "calibforge"]


def calibforge(*arguments, cwd, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, **options
    )


def start(*arguments, cwd):
    with (cwd / "output").open("a") as output:
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=cwd, stdout=output, stderr=output)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def events(run, kind):
    folder = RunFolder(run)
    if not folder.log.exists():
        return []
    with LogReader(folder) as reader:
        return list(reader.events(kind))


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def owned(run, what):
    """The ids of the run's containers (`ps`) or `images`."""
    with LogReader(RunFolder(run)) as reader:
        label = f"label={OWNER_LABEL}={owner_of(reader)}"
    return subprocess.check_output(["docker", what, "-aq", "--filter", label], text=True).split()
