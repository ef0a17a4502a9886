#!/usr/bin/env python
"""Time each export format on a simulated run, against merely reading and parsing its transcripts."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from calibforge.datasets.formats import FORMATS
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from tests.datasets.runs import OPENING, Attempt, call, open_run, prose, reply, result


def conversation(steps: int) -> list[dict]:
    messages = list(OPENING)
    for step in range(steps):
        command = call(str(step), command=prose(f"command {step}", 30))
        messages.append(reply(command, reasoning_content=prose(f"reasoning {step}", 100)))
        messages.append(result(str(step), prose(f"output {step}", 250)))
    return [*messages, reply(call("last", "finish")), result("last", "Done.")]


async def write_run(path: Path, trajectories: int, steps: int) -> None:
    attempt = Attempt(conversation(steps))
    async with open_run(path) as run:
        for number in range(trajectories // 2):
            run.retain(f"task-{number}", [attempt, attempt])
            if number % 50 == 0:
                await run.stored()


def parse_transcripts(path: Path) -> float:
    """The CPU seconds that any exporter would spend with the standard library."""
    started = time.process_time()
    with LogReader(RunFolder(path)) as reader:
        for row in reader.candidates():
            sql = "SELECT body FROM events WHERE candidate = ? AND kind = 'message'"
            for (body,) in reader.query(sql, [row.id]):
                json.dumps(json.loads(body))
    return time.process_time() - started


def measure_export(run: Path, name: str, out: Path) -> tuple[float, float, int]:
    """Wall seconds, CPU seconds and peak bytes. Memory is sampled, as `ru_maxrss` includes the parent's."""
    command = [
        sys.executable,
        "-m",
        "calibforge",
        "export",
        "--dir",
        run,
        "--format",
        name,
        "--out",
        f"{out}/",
    ]
    started, used, peak = time.perf_counter(), os.times(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, cwd=run)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0, f"the {name} export failed"
    now = os.times()
    cpu = now.children_user + now.children_system - used.children_user - used.children_system
    return time.perf_counter() - started, cpu, peak


@click.command(help=__doc__)
@click.option("--trajectories", default=10_000, show_default=True)
@click.option(
    "--steps", default=25, show_default=True, help="Replies per trajectory, of about 1.8 kB a step."
)
def main(trajectories: int, steps: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run, out = Path(scratch, "run"), Path(scratch, "out")
        asyncio.run(write_run(run, trajectories, steps))
        baseline = parse_transcripts(run)
        print(f"Parsing and re-encoding every message with `json`: {baseline:.1f} s of CPU")
        print(
            "| Format | Written | Wall | CPU | CPU / baseline | Peak memory |\n|---|---:|---:|---:|---:|---:|"
        )
        for name in FORMATS:
            wall, cpu, memory = measure_export(run, name, out)
            size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
            print(
                f"| `{name}` | {size / 1e6:.0f} MB | {wall:.0f} s | {cpu:.0f} s | {cpu / baseline:.1f} "
                f"| {memory / 1e6:.0f} MB |",
                flush=True,
            )
            shutil.rmtree(out)


if __name__ == "__main__":
    main()
