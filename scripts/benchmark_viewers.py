#!/usr/bin/env python
"""Time the viewers on a log from scripts/generate_log.py. It appends some events to that log.

Each figure is printed beside its limit. With Chromium and playwright installed, the report is opened too.
"""

import fcntl
import importlib.util
import os
import pty
import resource
import select
import shutil
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import anyio
import anyio.to_thread
import click
import psutil

from calibforge.log import events as ev
from calibforge.log.bus import Bus, open_bus
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader

CALIBFORGE = [sys.executable, "-m", "calibforge"]
REPEATS = 5
PROBES = 40
LONGEST_TASK = """window.longest = 0; new PerformanceObserver((list) => list.getEntries().forEach(
    (task) => window.longest = Math.max(window.longest, task.duration))).observe({type: "longtask"})"""


def show(name: str, seconds: float, limit: float | None = None, note: str = "") -> None:
    print(f"{name:<44}{seconds:7.3f} s  {f'limit {limit:g} s' if limit else '':<14}{note}", flush=True)


def time_command(name: str, limit: float, arguments: list[str], repeats: int = REPEATS) -> None:
    walls, cpu_before = [], sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([*CALIBFORGE, *arguments], stdout=subprocess.DEVNULL, check=True)
        walls.append(time.perf_counter() - start)
    cpu = (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before) / repeats
    show(name, statistics.median(walls), limit, f"CPU {cpu:.2f} s")


@contextmanager
def on_terminal(arguments: list[str]) -> Iterator[tuple[Callable[..., None], psutil.Process]]:
    """Yields a function that waits until the command has drawn some texts, and the process."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 36, 120, 0, 0))
    process = subprocess.Popen([*CALIBFORGE, *arguments], stdin=theirs, stdout=theirs, stderr=theirs)

    def wait_for(*texts: str) -> None:
        drawn = b""
        while not all(text.encode() in drawn for text in texts):
            if not select.select([ours], [], [], 60)[0]:
                raise click.ClickException(f"{texts} never appeared")
            drawn += os.read(ours, 1 << 16)

    try:
        yield wait_for, psutil.Process(process.pid)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def time_paint(where: list[str]) -> None:
    walls, cpus = [], []
    for _ in range(REPEATS):
        start = time.perf_counter()
        with on_terminal(["attach", *where]) as (wait_for, process):
            wait_for("calibrated", "▽▽", "Events:")
            walls.append(time.perf_counter() - start)
            cpus.append(sum(process.cpu_times()[:2]))
    show("attach: every pane is filled", statistics.median(walls), 2, f"CPU {statistics.median(cpus):.2f} s")


async def time_delivery(bus: Bus, name: str, arguments: list[str]) -> None:
    """From before the event is stored until it has been written to the terminal."""
    delays = []
    with on_terminal(arguments) as (wait_for, process):
        for number in range(PROBES + 3):
            if number == 3:
                delays, began, cpu = [], time.perf_counter(), sum(process.cpu_times()[:2])
            await anyio.sleep(0.11 + number % 7 / 100)
            start, scope = time.perf_counter(), f"probe{time.time_ns()}"
            await bus.publish(ev.WorkResumed(scope=scope))
            await anyio.to_thread.run_sync(wait_for, scope)
            delays.append(time.perf_counter() - start)
        load = (sum(process.cpu_times()[:2]) - cpu) / (time.perf_counter() - began)
    show(
        name,
        max(delays),
        0.25,
        f"worst of {PROBES}; median {statistics.median(delays):.3f} s; {load:.0%} of a core",
    )


async def time_storing(bus: Bus) -> float:
    delays = []
    for _ in range(200):
        await anyio.sleep(0.01)
        start = time.perf_counter()
        await bus.publish(ev.WorkResumed(scope="probe"))
        delays.append(time.perf_counter() - start)
    return statistics.median(delays)


async def time_live(folder: RunFolder, where: list[str]) -> None:
    async with open_bus(folder) as bus:
        started = await bus.publish(ev.WorkResumed(scope="probe"))
        as_json = ["attach", "--json", "--since", str(started.seq - 1), *where]
        await time_delivery(bus, "an event reaches the dashboard", ["attach", *where])
        await time_delivery(bus, "an event reaches attach --json", as_json)
        alone = await time_storing(bus)
        with ExitStack() as stack:
            for _ in range(8):
                viewer = stack.enter_context(
                    subprocess.Popen(
                        [*CALIBFORGE, *as_json], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                    )
                )
                stack.callback(viewer.kill)
                assert viewer.stdout and viewer.stdout.readline()
            watched = await time_storing(bus)
        show(
            "storing an event, with 8 viewers",
            watched,
            note=f"{watched / alone:.2f} times as long as with none",
        )


def time_browser(report: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        page.add_init_script(LONGEST_TASK)
        start = time.perf_counter()
        page.goto(report.as_uri(), timeout=120_000)
        page.wait_for_selector("body.ready")
        note = f"{report.stat().st_size / 1e6:.0f} MB; longest stall {page.evaluate('longest') / 1000:.2f} s"
        show("report: drawn in Chromium", time.perf_counter() - start, note=note)
        start = time.perf_counter()
        page.fill("#search", "cron ledger")
        show("report: a search", time.perf_counter() - start)
        page.select_option("#order", "rounds")
        start = time.perf_counter()
        page.click("#rows a")
        page.wait_for_selector("dialog[open]")
        show("report: the longest story opens", time.perf_counter() - start)


def time_restart(folder: RunFolder) -> None:
    """From starting the daemon until it has picked up an open candidate's job."""
    with LogReader(folder) as reader, tempfile.TemporaryDirectory() as scratch:
        before, start = reader.last_seq(), time.perf_counter()
        command = [*CALIBFORGE, "run", "--demo", "--dir", str(folder.path.resolve())]
        with subprocess.Popen(
            command, cwd=scratch, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        ) as daemon:
            while daemon.poll() is None and not reader.page(before, kinds=["job_started"], limit=1):
                time.sleep(0.02)
            assert daemon.poll() is None, "the daemon ended without starting a job"
            show("the daemon restarts", time.perf_counter() - start, 3)
            daemon.terminate()
            time.sleep(0.5)
            daemon.send_signal(signal.SIGINT)


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True, path_type=Path))
def main(run: Path) -> None:
    folder, where = RunFolder(run), ["--dir", str(run)]
    with LogReader(folder) as reader:
        if not all(start.demo for start in reader.events(ev.RunStarted)):
            raise click.UsageError(f"{run} is a real run, and this would add events to it")
        candidates = reader.candidates()
        print(f"{reader.last_seq():,} events, {len(candidates):,} candidates, load {os.getloadavg()[0]:.1f}")
    longest = max(candidates, key=lambda row: row.revision)
    for name in ("attach", "status", "show", "report"):
        time_command(f"{name} --help", 0.3, [name, "--help"])
    time_command("status", 1, ["status", *where])
    time_command(f"show, with {longest.revision} revisions", 1, ["show", longest.id, *where])
    with folder.claim():
        time_paint(where)
        anyio.run(time_live, folder, where)
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.html")
        time_command("report", 30, ["report", "--out", str(report), *where], repeats=1)
        if shutil.which("chromium") and importlib.util.find_spec("playwright"):
            time_browser(report)
    time_restart(folder)


if __name__ == "__main__":
    main()
