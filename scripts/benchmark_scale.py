"""What one daemon process can hold. Sandboxes are simulated and models scripted; the rest is real:
the round manager, actors, agent loop, model client, HTTP on loopback and the log.

usage: python -m scripts.benchmark_scale [rollouts | candidates]
"""

import multiprocessing
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import anyio
import psutil
from aiohttp import web

from calibforge.cli.common import run_async
from calibforge.config import Config
from calibforge.demo.server import completion, serve_chat
from calibforge.log import events as ev
from calibforge.log.folder import RunFolder
from calibforge.runtime.daemon import Plan
from calibforge.runtime.service import serve
from calibforge_sandbox.files import File
from calibforge_sandbox.shell import Result
from calibforge_sandbox.validation.findings import Validation
from calibforge_sandbox.verifier.verdict import Verdict
from tests.provider import bash, config_text, small_world

OUTPUT = b"a line of ordinary command output\n" * 30


class SimulatedShell:
    """Understands just the commands that the scripted models send."""

    longest_overrun = 0

    def __init__(self):
        self.files, self.solved = {}, False

    async def run(self, command, *_, **__):
        await anyio.sleep(0.003)
        if command.startswith("mkdir"):
            words = shlex.split(command)[5:]
            self.files = {
                path: File(text.encode()) for text, path in zip(words[2::5], words[4::5], strict=True)
            }
        self.solved |= "* 7" in command
        return Result(OUTPUT, b"", 0, 0)


async def nothing(*_, **__):
    pass


def simulated_sandboxes():
    async def value(result):
        return result

    @asynccontextmanager
    async def open_one(*_, **__):
        shell = SimulatedShell()

        async def grade():
            return Verdict(outcome="pass" if shell.solved else "fail", reward=shell.solved)

        yield SimpleNamespace(shell=shell, sandbox=SimpleNamespace(workdir="/app"), grade=grade)

    @asynccontextmanager
    async def open_draft(**_):
        yield SimpleNamespace(shell=partial(value, SimulatedShell()))

    @asynccontextmanager
    async def open_pool(settings, owner):
        parts = SimpleNamespace(
            check=nothing, require_isolation=nothing, pull=nothing, sweep=nothing, release=nothing
        )
        yield SimpleNamespace(settings=settings, backend=parts, images=parts, open_draft=open_draft)

    stack = ExitStack()
    for target, replacement in {
        "calibforge.runtime.session.open_sandboxes": open_pool,
        "calibforge.actors.workshop.validate": lambda *_, **__: value(Validation()),
        "calibforge_agents.solver.agent.open_attempt": open_one,
        "calibforge_agents.author.workbench.upload": nothing,
        "calibforge_agents.author.workbench.download": lambda shell, *_, **__: value(shell.files),
    }.items():
        stack.enter_context(patch(target, replacement))
    return stack


def model_server(steps, delay, pipe):
    """In a process of its own. Most requests are answered without parsing them, to leave the daemon a core."""
    import orjson

    filler = completion(
        {"model": "m", "messages": []}, bash("make test") | {"reasoning_content": "think " * 80}
    )
    filler = orjson.dumps(filler | {"usage": {"prompt_tokens": 9000, "completion_tokens": 150}})

    async def handle(http_request):
        body = await http_request.read()
        if b'"finish"' in body[:3000] and b'"submit"' not in body[:9000]:
            await anyio.sleep(delay)
            if 0 < body.count(b'"role":"assistant"') < steps - 1:
                return web.Response(body=filler, content_type="application/json")
        request = orjson.loads(body)
        return web.json_response(completion(request, small_world(request)))

    async def main():
        async with serve_chat(handle) as url:
            pipe.send(url)
            await anyio.sleep_forever()

    run_async(main)


def run_daemon(candidates, at_once, steps, delay, on_record):
    """Returns how late a 10 ms timer fired, each time."""
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=model_server, args=(steps, delay, theirs), daemon=True)
    server.start()
    extra = f"""
        [limits]
        open_candidates = {at_once}
        daily_usd = inf
        [sandbox]
        containers = {2 * at_once}
        [distillation]
        attempts = 0
    """
    text = re.sub("retry_wait_sec.*", "concurrency = 1000", config_text(ours.recv(), extra))
    plan = Plan(clues=[ev.Clue(text=f"{word(number)} split") for number in range(candidates)])
    lags = []

    async def measure_lag():
        while True:
            before = time.perf_counter()
            await anyio.sleep(0.01)
            lags.append(time.perf_counter() - before - 0.01)

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(measure_lag)
            await serve(Config.model_validate(tomllib.loads(text)), RunFolder(Path(folder)), plan, on_record)
            group.cancel_scope.cancel()

    with simulated_sandboxes(), tempfile.TemporaryDirectory() as folder:
        run_async(main)
    server.kill()
    return lags


def word(number):
    return "".join(chr(97 + int(digit)) for digit in f"{number:05}")


def megabytes():
    return psutil.Process().memory_info().rss / 1e6


def rollouts():
    running, finished, peaks = set(), [], {"rollouts": 0, "MB": 0}

    def observe(record):
        event = record.event
        if isinstance(event, ev.JobStarted) and event.role == "solver":
            running.add(event.job)
            peaks["rollouts"] = max(peaks["rollouts"], len(running))
        elif isinstance(event, ev.RolloutFinished):
            running.remove(event.job)
            finished.append(event.steps)
            peaks["MB"] = max(peaks["MB"], megabytes())

    started = time.perf_counter()
    lags = run_daemon(candidates=500, at_once=500, steps=50, delay=1, on_record=observe)
    p99 = statistics.quantiles(lags, n=100)[98] * 1000
    print(
        f"{len(finished)} rollouts of {statistics.mean(finished):g} steps, {peaks['rollouts']} at once, in "
        f"{time.perf_counter() - started:.0f} s: peak memory {peaks['MB']:.0f} MB; event-loop lag "
        f"{statistics.median(lags) * 1000:.1f} ms median, {p99:.0f} ms at the 99th percentile"
    )
    return peaks["rollouts"] == 1000 and peaks["MB"] < 1000 and p99 < 100


def candidates():
    sizes = []

    def observe(record):
        if isinstance(record.event, ev.Distilled):
            sizes.append(megabytes() if (len(sizes) + 1) % 500 == 0 else None)

    run_daemon(candidates=2000, at_once=16, steps=5, delay=0, on_record=observe)
    sizes = list(filter(None, sizes))
    print("memory after each 500 of 2,000 candidates:", ", ".join(f"{size:.0f} MB" for size in sizes))
    return len(sizes) == 4 and sizes[-1] < 1.1 * sizes[0]


if __name__ == "__main__":
    parts = {"rollouts": rollouts, "candidates": candidates}
    if sys.argv[1:]:
        sys.exit(0 if parts[sys.argv[1]]() else "a target was missed")
    # A process each, so that neither inherits the other's memory.
    sys.exit(max(subprocess.call([sys.executable, "-m", __spec__.name, part]) for part in parts))
