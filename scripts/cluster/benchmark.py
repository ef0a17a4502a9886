"""The cost of a rollout on Kubernetes beside Docker, with no model.

usage: scripts/test-kubernetes -- python -m scripts.cluster.benchmark

A rollout here is a fresh sandbox with network, 30 commands that print 2 kB each, and one pytest test.
CPU time is read from every process of the testbed, less what it uses when idle.
"""

import os
import statistics
import time
import tomllib
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import anyio
import psutil

from calibforge_sandbox.sandbox import Sandboxes, open_sandboxes
from calibforge_sandbox.settings import SandboxSettings
from calibforge_sandbox.verifier.grading import open_attempt
from tests.tasks import PREBUILT, SOLVE, make_task

ROLLOUTS, COMMANDS, HELD_OPEN = 15, 30, 40
TASK = make_task({"task.toml": PREBUILT.replace("no-network", "public")})
PARTS = {
    "kube-apiserver": "API server",
    **dict.fromkeys(["etcd", "kube-scheduler", "kube-controller-manager"], "etcd, scheduler, controllers"),
}


def part_of(process: psutil.Process) -> str:
    if process.pid == os.getpid():
        return "daemon"
    if any("enforcer" in word for word in process.cmdline()):
        return "test enforcer"
    return PARTS.get(process.name(), "node or engine, with the sandbox")


def usage() -> tuple[Counter[str], Counter[str]]:
    """CPU seconds, with those of ended children, and memory in use."""
    cpu: Counter[str] = Counter()
    memory: Counter[str] = Counter()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            cpu[part_of(process)] += sum(process.cpu_times()[:4])
            memory[part_of(process)] += process.memory_full_info().pss
    return cpu, memory


async def rollout(sandboxes: Sandboxes, times: defaultdict[str, list[float]]) -> None:
    last = time.monotonic()

    def lap(name: str) -> None:
        nonlocal last
        times[name].append(time.monotonic() - last)
        last += times[name][-1]

    async with open_attempt(sandboxes, TASK) as attempt:
        lap("start")
        for _ in range(COMMANDS):
            await attempt.shell.run(f"printf %2000s; {SOLVE}", remember=True)
            lap("command")
        assert (await attempt.grade()).outcome == "pass"
        lap("grading")
    lap("removal")


async def measure(settings: SandboxSettings) -> dict[str, float]:
    async with open_sandboxes(settings, "benchmark") as sandboxes:
        await rollout(sandboxes, defaultdict(list))
        await anyio.sleep(10)
        times: defaultdict[str, list[float]] = defaultdict(list)
        (before, _), started = usage(), time.monotonic()
        for _ in range(ROLLOUTS):
            await rollout(sandboxes, times)
        await anyio.sleep(10)
        after, _ = usage()
        await anyio.sleep(time.monotonic() - started)
        rested, empty = usage()
        async with AsyncExitStack() as stack:
            for _ in range(HELD_OPEN):
                await stack.enter_async_context(sandboxes.open(TASK, queue=False))
            _, full = usage()
        await sandboxes.images.sweep()
    cpu = {part: 2 * after[part] - before[part] - rested[part] for part in after}
    return {
        **{f"{name}, median ms": 1000 * statistics.median(laps) for name, laps in times.items()},
        **{f"CPU ms: {part}": 1000 * seconds / ROLLOUTS for part, seconds in sorted(cpu.items())},
        **{f"kB while open: {part}": (full[part] - empty[part]) / 1000 / HELD_OPEN for part in sorted(full)},
    }


async def main() -> None:
    table = tomllib.loads(Path(os.environ["CALIBFORGE_TEST_CONFIG"]).read_text())["sandbox"]
    cluster = await measure(SandboxSettings(**table))
    docker = await measure(SandboxSettings())
    print(f"{'per rollout':<52}{'Docker':>10}{'Kubernetes':>12}")
    for name, value in cluster.items():
        print(f"{name:<52}{docker[name]:>10.1f}{value:>12.1f}")
    print("load average:", *(f"{load:.1f}" for load in os.getloadavg()))


if __name__ == "__main__":
    anyio.run(main)
