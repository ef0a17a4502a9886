"""What validating one small task costs, against grading it once in the same run.

    python scripts/benchmark_validate.py [--rounds N]

Needs Docker. The task is built from the base image with one COPY, and has one pytest test.
"""

import argparse
import secrets
import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.files import EXECUTABLE, File
from calibforge_sandbox.sandbox import Sandboxes, open_sandboxes
from calibforge_sandbox.settings import SandboxSettings
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import DEFAULT_REPEATS
from calibforge_sandbox.validation.runs import grade_after
from calibforge_sandbox.validation.validate import validate
from calibforge_sandbox.verifier.harness import own_harness

BASELINE = "one graded run of the solution"
TEXTS = {
    "task.toml": '[environment]\nnetwork_mode = "no-network"\n',
    "instruction.md": "Write the sum of the numbers in /app/numbers.txt to /app/sum.txt.\n",
    "environment/Dockerfile": f"FROM {BASE_IMAGE}\nCOPY numbers.txt /app/\n",
    "environment/numbers.txt": "".join(f"{number}\n" for number in range(1000)),
    "solution/solve.sh": "#!/bin/bash\nawk '{ sum += $1 } END { print sum }' numbers.txt > sum.txt\n",
    "tests/test_outputs.py": "def test_sum():\n    assert open('/app/sum.txt').read() == '499500\\n'\n",
}


async def accept(sandboxes: Sandboxes, task: Task, repeats: int) -> None:
    if not (result := await validate(sandboxes, task, own=True, repeats=repeats)).valid:
        raise SystemExit(f"the task was rejected: {result.findings}")


async def measure(sandboxes: Sandboxes, rounds: int) -> dict[str, list[float]]:
    files = {name: File(text.encode(), EXECUTABLE) for name, text in TEXTS.items()}
    task = Task("sum", files | {f"tests/{name}": file for name, file in own_harness().items()})
    jobs: dict[str, Callable[[], Awaitable[object]]] = {
        BASELINE: partial(grade_after, sandboxes, task, solve=True),
        **{f"validate, repeats = {n}": partial(accept, sandboxes, task, n) for n in (1, DEFAULT_REPEATS)},
    }
    # Builds the image and lists the base image, which a batch does once.
    await accept(sandboxes, task, 1)
    seconds = defaultdict(list)
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            await job()
            seconds[name].append(time.perf_counter() - start)
    return seconds


async def main(rounds: int) -> None:
    async with open_sandboxes(SandboxSettings(), f"benchmark-{secrets.token_hex(4)}") as sandboxes:
        try:
            seconds = await measure(sandboxes, rounds)
        finally:
            with anyio.CancelScope(shield=True):
                await sandboxes.images.sweep()
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"{name:32} {median:6.2f} s {median / statistics.median(seconds[BASELINE]):5.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    anyio.run(main, parser.parse_args().rounds)
