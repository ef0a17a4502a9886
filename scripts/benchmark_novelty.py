#!/usr/bin/env python
"""Measure the novelty guard on a simulated run: loading, one check, memory, and what it finds.

Words are drawn from a Zipf distribution, and all tasks share some stock sentences and test idioms.
"""

import asyncio
import itertools
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import click
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from calibforge.config import NoveltySettings
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge.novelty.guard import NoveltyGuard
from calibforge.novelty.shingles import Words
from calibforge_sandbox.task import Task
from tests.datasets.runs import VOCABULARY, open_run
from tests.tasks import make_task

WORDS = [first + second for first in VOCABULARY[::25] for second in VOCABULARY]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
STOCK = (
    "Work only inside /app and do not change the input files. The program must exit with status 0 on success."
)
IDIOM = (
    "def test_{0}():\n    done = subprocess.run([{1!r}, {2!r}], capture_output=True, text=True, timeout=60)\n"
    "    assert done.returncode == 0, done.stderr\n    assert {3!r} in done.stdout\n"
)
CHECKS = 200


def texts(seed: object) -> tuple[str, str]:
    """An instruction of 300 words, and seven tests of about 600 in all."""
    rng = random.Random(str(seed))

    def words(count: int) -> str:
        return " ".join(rng.choices(WORDS, cum_weights=ZIPF, k=count))

    tests = (IDIOM.format(words(1), words(1), words(25), words(40)) for _ in range(7))
    return f"{words(280)} {STOCK}", "\n".join(tests)


def task(instruction: str, tests: str) -> Task:
    return make_task({"instruction.md": instruction, "tests/test_outputs.py": tests})


async def write_run(path: Path, tasks: int) -> None:
    async with open_run(path) as run:
        for number in range(tasks):
            run.retain(f"task-{number}", task=task(*texts(number)), distilled=False)
            if number % 200 == 0:
                await run.stored()


async def load(guard: NoveltyGuard, what: str) -> None:
    process, lags = psutil.Process(), []
    memory, cpu, started = process.memory_info().rss, time.process_time(), time.perf_counter()
    loading = asyncio.create_task(guard.check("new", task(*texts("first"))))
    while not loading.done():
        before = time.perf_counter()
        await asyncio.sleep(0.01)
        lags.append(time.perf_counter() - before - 0.01)
    await loading
    print(f"{what}: {time.perf_counter() - started:.0f} s, {time.process_time() - cpu:.0f} s of CPU")
    print(f"Event-loop lag meanwhile: {statistics.quantiles(lags, n=100)[98] * 1000:.0f} ms at p99")
    now = process.memory_info().rss
    print(
        f"Memory: {now / 1e6:.0f} MB, of which {(now - memory) / 1e6:.0f} MB came with the index and imports"
    )


async def check_new_tasks(guard: NoveltyGuard) -> float:
    wall, cpu, flagged = [], [], 0
    for number in range(CHECKS):
        draft = task(*texts(f"new {number}"))
        started, used = time.perf_counter(), time.process_time()
        flagged += bool(await guard.check("new", draft))
        wall.append(time.perf_counter() - started)
        cpu.append(time.process_time() - used)
    for name, times in (("wall", wall), ("CPU", cpu)):
        cuts = statistics.quantiles(times, n=100)
        print(f"One check, {name}: median {cuts[49] * 1000:.1f} ms, p99 {cuts[98] * 1000:.1f} ms")
    print(f"New tasks flagged: {flagged} of {CHECKS}")
    return statistics.median(cpu)


def shingles(text: str) -> set[int]:
    return set(Words(text).masked().tolist())


async def check_edited_copies(guard: NoveltyGuard, tasks: int) -> None:
    rng, found = random.Random(0), {"0.5 to 0.6": [], "above 0.6": []}
    for number in rng.choices(range(tasks), k=3 * CHECKS):
        original, share = texts(number)[0], rng.uniform(0.02, 0.09)
        copy = " ".join(rng.choice(WORDS) if rng.random() < share else word for word in original.split())
        ours, theirs = shingles(copy), shingles(original)
        if (similarity := len(ours & theirs) / len(ours | theirs)) >= 0.5:
            findings = await guard.check("new", task(copy, texts("other")[1]))
            found["above 0.6" if similarity > 0.6 else "0.5 to 0.6"].append(bool(findings))
    for band, hits in found.items():
        print(f"Edited copies found, at a similarity of {band}: {sum(hits)} of {len(hits)}")


def compare_with_all(tasks: int) -> float:
    """The CPU seconds of one check with no index, scaled up from 300 tasks."""
    sample = [tuple(map(shingles, texts(number))) for number in range(301)]
    started = time.process_time()
    for other in sample[1:]:
        for ours, theirs in zip(sample[0], other, strict=True):
            len(ours & theirs)
    return (time.process_time() - started) * tasks / 300


async def measure(scratch: Path, tasks: int) -> None:
    await write_run(scratch / "run", tasks)
    rows = (texts(f"benchmark {number}") for number in range(500))
    lines = [json.dumps({"instruction": text.removesuffix(STOCK), "tests": tests}) for text, tests in rows]
    (benchmark := scratch / "benchmark.jsonl").write_text("\n".join(lines))
    with LogReader(RunFolder(scratch / "run")) as reader:
        started = time.process_time()
        guard = NoveltyGuard(NoveltySettings(benchmarks=(benchmark,)), reader)
        print(
            f"{tasks:,} tasks and a benchmark of 500. Start-up: {time.process_time() - started:.2f} s of CPU"
        )
        with NoveltyGuard(NoveltySettings(), reader) as first:
            await load(first, "Indexing from the log")
    await load(guard, "A restart")
    print(f"On disk: {sum(file.stat().st_size for file in reader.folder.cache.iterdir()) / 1e6:.0f} MB")
    one_check = await check_new_tasks(guard)
    print(f"Comparing with every task would take {compare_with_all(tasks) / one_check:.0f} times the CPU")
    await check_edited_copies(guard, tasks)


@click.command(help=__doc__)
@click.option("--tasks", default=50_000, show_default=True)
def main(tasks: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch), tasks))


if __name__ == "__main__":
    main()
