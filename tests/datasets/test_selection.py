import json
from pathlib import Path

import pytest

from calibforge.datasets.export import Export, ExportSettings
from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from tests.datasets.runs import Attempt, prose, rows, tree
from tests.tasks import make_task


def names(path, split=None):
    return {row["task"] for row in rows(path) if split in (None, row.get("split"))}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "hard soft plain"),
        ("--strategy none --strategy multi_solver", "soft plain"),
        ("--domain games", "soft"),
        ("--max-pass-rate 0.2", "hard"),
        ("--min-pass-rate 0.21", "soft"),
        ("--solver weak --max-pass-rate 0", "hard"),
        ("--solver strong --min-pass-rate 1", "hard soft"),
    ],
)
async def test_filters(run, export, options, expected):
    run.retain("hard")
    run.retain("soft", strategy="multi_solver", domain="games", weak_passes=3)
    run.retain("plain", strategy="none")
    run.open("open")
    summary = await export("harbor", "out", *options.split())
    assert names("out/tasks.jsonl") == set(expected.split())
    assert summary["tasks"] + sum(summary["dropped_tasks"].values()) == 3


async def test_the_split_is_by_task_and_holds_across_formats_and_growth(run, export):
    for number in range(40):
        run.retain(f"task-{number}", [Attempt(), Attempt()])
    await export("sft", "data.jsonl", "--test-fraction", 0.3)
    train, test = names("data.jsonl"), names("data.test.jsonl")
    assert not train & test and len(train | test) == 40 and 6 <= len(test) <= 18
    await export("sft", "other.jsonl", "--test-fraction", 0.3, "--seed", 1)
    assert names("other.test.jsonl") != test
    for number in range(10):
        run.retain(f"later-{number}")
    await export("harbor", "out", "--test-fraction", 0.3)
    assert {path.name for path in Path("out/test").glob("task-*")} == test
    assert {path.name for path in Path("out/train").glob("task-*")} == train


async def test_subsets_are_exact_and_nested(run, export):
    for number in range(30):
        run.retain(f"task-{number}", domain="games" if number % 2 else "security")
    options = ["--domain", "games", "--test-fraction", 0.2]
    await export("harbor", "five", *options, "--size", 5)
    await export("sft", "five.jsonl", *options, "--size", 5)
    await export("sft", "eight.jsonl", *options, "--size", 8)
    assert len(names("five.jsonl")) == 5 and len(names("eight.jsonl")) == 8
    assert names("five/tasks.jsonl", "train") == names("five.jsonl") < names("eight.jsonl")
    assert names("five.test.jsonl") == names("eight.test.jsonl")
    assert "only 15 qualify" in await export("harbor", "more", "--domain", "games", "--size", 16, status=1)
    assert not Path("more").exists()


async def test_an_export_sees_one_moment_of_a_running_daemon(run, export):
    run.retain("done")
    run.retain("waiting", distilled=False)
    await export("harbor", "before")
    with LogReader(run.folder) as reader:
        tasks, trajectories = (Export(reader, ExportSettings(format)) for format in ("harbor", "sft"))
        run.distil("waiting", [Attempt()])
        run.retain("later")
        await run.stored()
        tasks.write(Path("after"))
        assert trajectories.write(Path("sft")).dropped_tasks == {"not_distilled_yet": 1}
    assert tree("after") == tree("before")


async def test_leaks_are_left_out_and_no_benchmark_text_is_written(run, export):
    secret = prose("benchmark")
    Path("bench.jsonl").write_text(json.dumps({"name": "<b>`7|", "instruction": secret}))
    Path("config.toml").write_text('[novelty]\nbenchmarks = ["bench.jsonl"]')
    run.retain("clean")
    run.retain("copy", task=make_task({"instruction.md": secret}))
    run.retain("inspired", clue=secret)
    for format in ("harbor", "atif"):
        summary = await export(format, format)
        assert (summary["tasks"], summary["dropped_tasks"]) == (1, {"contamination": 2})
        assert all(secret[:30] in leak["message"] for leak in summary["leaks"])
        assert secret[:30].encode() not in b"".join(tree(format).values())
        card = Path(format, "README.md").read_text()
        assert "- `bench.jsonl`: 1 task\n" in card and "Nothing was checked" not in card
        assert "`the instruction is 100% similar to benchmark task bench.jsonl/<b> 7 `" in card


async def test_the_card_admits_what_was_not_checked(run, export):
    run.bus.post(ev.RunStarted(benchmarks=("tb2",)))
    run.retain("one")
    await export("harbor", "out")
    card = Path("out/README.md").read_text()
    assert "Nothing was checked" in card and "`tb2`, which this export did not check" in card
    assert "Demo" not in card


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--domain games", 1, "Tasks left out: domain 1"),
        ("", 1, "roles.teacher"),
        ("--solver week --max-pass-rate 0", 2, "the run has strong, weak"),
        ("--solver weak", 2, "--solver needs"),
        ("--min-pass-rate 0.8 --max-pass-rate 0.2", 2, "is above"),
        ("--test-fraction nan", 2, "from 0 to 1"),
        ("--max-pass-rate 50", 2, "not in the range"),
    ],
)
async def test_refusals_name_the_cause_and_write_nothing(run, export, options, status, cause):
    run.retain("one", attempts=[])
    assert cause in await export("sft", "data.jsonl", *options.split(), status=status)
    assert [path.name for path in Path().iterdir()] == ["run"]
