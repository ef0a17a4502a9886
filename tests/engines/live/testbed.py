"""What scripts/cluster/testbed.sh has set up around these tests."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import anyio

TESTBED = Path(os.environ["TESTBED"])


@contextmanager
def frozen(*servers):
    pids = [int((TESTBED / "pids" / server).read_text()) for server in servers]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


async def eventually(condition, seconds=120):
    with anyio.fail_after(seconds):
        while not (value := await condition()):
            await anyio.sleep(0.5)
        return value
