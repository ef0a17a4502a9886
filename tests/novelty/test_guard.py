import sqlite3
import subprocess
import sys
from contextlib import closing

import anyio
import pytest

from calibforge.config import NoveltySettings
from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from calibforge.novelty.guard import NoveltyGuard
from tests.datasets.runs import open_run, prose
from tests.tasks import make_task


def task(instruction, tests=None):
    changes = {"instruction.md": instruction}
    return make_task(changes | ({"tests/test_outputs.py": tests} if tests else {}))


@pytest.fixture
async def run(tmp_path):
    async with open_run(tmp_path / "run") as run:
        yield run


@pytest.fixture
def guard(run):
    with guard_of(run) as guard:
        yield guard


def guard_of(run, **settings):
    with LogReader(run.folder) as reader:
        return NoveltyGuard(NoveltySettings(**settings), reader)


async def test_a_light_edit_is_a_duplicate_with_short_evidence(guard):
    assert await guard.admit("first", task(f"{prose(1)} into /app/a.txt within 5 s")) == []
    [finding] = await guard.check(
        "second", task(f"**{prose(1).upper()}** into /srv/b.csv within 9 s. {prose(2, 20)}")
    )
    assert (finding.check, finding.severity) == ("duplicate", "error")
    assert "task first" in finding.message and prose(1, 14) in finding.message and len(finding.message) < 300


async def test_copied_tests_give_a_reworded_task_away(guard):
    await guard.admit("first", task(prose(1), prose("tests")))
    [finding] = await guard.check("second", task(prose(2), prose("tests")))
    assert "in its tests" in finding.message


async def test_what_all_tasks_share_is_no_similarity(guard):
    imports = "".join(
        f"from library_{name} import {name}\n# {name} is used\n" for name in prose(0, 60).split()
    )
    for number in range(5):
        assert await guard.admit(f"tiny-{number}", task(prose(number))) == []
        assert (
            await guard.admit(f"task-{number}", task(prose(-number - 9), imports + prose(f"t{number}", 40)))
            == []
        )


async def test_only_admission_indexes_and_only_the_latest_revision(guard):
    first, second = task(prose(1)), task(prose(2))
    assert await guard.check("a", first) == await guard.check("b", first) == []
    assert await guard.admit("a", first) == await guard.admit("a", first) == []
    assert await guard.admit("a", second) == await guard.admit("b", first) == []
    assert await guard.admit("b", second)
    assert await guard.check("c", first), "a refused revision must not displace the admitted one"
    guard.withdraw("a")
    guard.withdraw("unknown")
    assert await guard.admit("c", second) == []


async def test_one_of_many_concurrent_twins_gets_in(guard):
    results = []

    async def admit(name):
        results.append(await guard.admit(name, task(prose(1))))

    async with anyio.create_task_group() as group:
        for number in range(12):
            group.start_soon(admit, f"twin-{number}")
    assert results.count([]) == 1


async def test_a_restart_knows_retained_tasks_and_valid_open_ones(run, guard):
    for number in range(520):
        run.retain(f"retained-{number}", attempts=[])
    run.open("open")
    for revision, valid in enumerate([True, True, False, None], 1):
        run.draft("open", task(prose(f"open-{revision}")), revision, valid)
    for name in ("discarded", "withdrawn"):
        run.open(name)
        run.draft(name, task(prose(name)))
    run.bus.post(ev.Discarded(candidate="discarded", reason="max_rounds"))
    run.open("undrafted")
    await run.stored()
    guard.withdraw("withdrawn")
    seeds = ["retained-0", "retained-519", "open-1", "open-2", "open-3", "open-4", "discarded", "withdrawn"]
    known = [seed for seed in seeds if await guard.check("new", task(prose(seed)))]
    assert known == ["retained-0", "retained-519", "open-2"]


async def test_the_log_overrules_what_an_earlier_start_indexed(run):
    for name in ("kept", "revised", "invalid", "discarded"):
        run.open(name)
        run.draft(name, task(prose(name)), valid=name != "invalid")
    await run.stored()
    with guard_of(run) as guard:
        for name in ("revised", "invalid", "unlogged"):
            assert await guard.admit(name, task(prose(f"{name} later"))) == []
    run.bus.post(ev.Discarded(candidate="discarded", reason="max_rounds"))
    await run.stored()
    seeds = ["kept", "revised", "discarded", "revised later", "invalid later", "unlogged later"]
    # Another threshold makes other bands.
    for threshold in (0.5, 0.9):
        with guard_of(run, max_similarity=threshold) as guard:
            assert [seed for seed in seeds if await guard.check("new", task(prose(seed)))] == seeds[:2]


async def test_a_restart_reads_no_task_that_is_indexed(run):
    with guard_of(run) as guard:
        await guard.admit("first", task(prose(1)))
    run.retain("first", task=task(prose(1)), attempts=[])
    await run.stored()
    with closing(sqlite3.connect(run.folder.log)) as log, log:
        log.execute("DELETE FROM blobs")
    with guard_of(run) as guard:
        assert await guard.check("second", task(prose(1)))


async def test_creating_it_imports_nothing_heavy(run, tmp_path):
    (benchmark := tmp_path / "bench.jsonl").write_text('{"instruction": "Do it."}')
    program = f"""
import sys, pathlib
from calibforge.config import NoveltySettings
from calibforge.log.reader import LogReader, RunFolder
from calibforge.novelty.guard import NoveltyGuard
reader = LogReader(RunFolder(pathlib.Path({str(run.folder.path)!r})))
NoveltyGuard(NoveltySettings(benchmarks=[{str(benchmark)!r}]), reader)
print(sys.modules.keys() & {{"numpy", "datasketch"}})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


async def test_a_leak_is_refused_and_not_indexed(run, tmp_path):
    (benchmark := tmp_path / "bench.jsonl").write_text(f'{{"id": 7, "instruction": "{prose(1)}"}}')
    with guard_of(run, benchmarks=[benchmark]) as guard:
        for name in ("first", "second"):
            [finding] = await guard.admit(name, task(prose(1)))
            assert finding.check == "contamination" and "bench.jsonl/7" in finding.message
