"""The daemon with real containers, SQLite and HTTP."""

import re
import shutil
import tomllib
from collections import namedtuple
from functools import partial

import anyio
import pytest

from calibforge.demo.server import calling, step_of
from calibforge.errors import UsageError
from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from calibforge.runtime import inbox
from calibforge.runtime.ledger import NO_LIMITS, Ledger
from calibforge_sandbox.task import Task
from tests.commands import calibforge, owned
from tests.provider import bash, error, in_turn, small_world
from tests.tasks import SOLVE, save_task

ENDLESS_AUTHOR = in_turn(bash("true"))


def spent(run):
    return [event.usage.usd for event in run.of(ev.Spent)]


async def test_clues_are_invented_until_the_target_and_task_folders_are_rebuilt(run):
    clues = '[clues]\nfocus = "PostgreSQL operations"\nmix = { games = 1 }'
    assert (await run.serve(endless=True, target=1, extra=clues)).reason == "target"
    assert "PostgreSQL operations" in run.server.requests[0]["messages"][1]["content"]
    assert len(run.of(ev.CandidateOpened)) == 1
    (folder,) = run.folder.tasks.iterdir()
    task = Task.load(folder)
    metadata = tomllib.loads(task.files["task.toml"].text)["metadata"]
    assert metadata["domain"] == "games"
    assert {name: solver["passes"] for name, solver in metadata["calibration"]["solvers"].items()} == {
        "strong": 1,
        "weak": 0,
    }
    assert {event.role for event in run.of(ev.Spent)} == {"clues", "author", "judge", "solver", "teacher"}
    assert owned(run.folder.path, "ps") == owned(run.folder.path, "images") == []

    shutil.rmtree(folder)
    await run.serve(endless=True, target=1, extra=clues)
    assert (Task.load(folder), run.server.requests) == (task, [])


async def test_imported_tasks_get_a_solution_and_a_broken_one_does_not_stop_the_batch(run, tmp_path):
    def script(request):
        if "submit" in str(request["tools"]):
            assert "The task has no solution" in request["messages"][1]["content"]
            return in_turn(
                bash(f"mkdir solution; echo '{SOLVE}' > solution/solve.sh"), calling("submit", note="")
            )(request)
        return small_world(request)

    broken = save_task(tmp_path / "broken")
    (broken / "environment").mkdir()
    (broken / "environment/docker-compose.yaml").write_text("services: {}")
    unsolved = save_task(tmp_path / "unsolved", {"solution/solve.sh": None})
    before = Task.load(unsolved)
    options = {"imports": [broken, unsolved], "script": script, "calibration": 'strategy = "none"'}
    await run.serve(**options, extra="[distillation]\nattempts = 0")
    assert "Compose" in run.of(ev.Discarded)[0].detail
    (kept,) = run.folder.tasks.iterdir()
    assert SOLVE in (kept / "solution/solve.sh").read_text()
    assert Task.load(unsolved) == before
    await run.serve(**options)
    assert (len(run.of(ev.CandidateOpened)), run.server.requests) == (2, [])


async def test_the_budget_counts_interrupted_work_across_restarts(run):
    for budget in (0.008, 0.008, 0.012):
        stopped = await run.serve("a split", script=ENDLESS_AUTHOR, extra=f"[limits]\nrun_usd = {budget}")
        assert stopped.reason == "budget"
        assert sum(spent(run)[:-1]) < budget <= sum(spent(run))
    assert len(run.of(ev.JobStarted)) == 2
    assert not run.of(ev.Discarded)


async def test_a_candidate_over_its_limit_is_dropped(run):
    await run.serve("a split", script=ENDLESS_AUTHOR, extra="[limits]\ncandidate_usd = 0.005")
    assert run.of(ev.Discarded)[0].reason == "candidate_budget"
    assert sum(spent(run)[:-1]) < 0.005


async def test_the_daily_limit_pauses_until_the_next_day(run):
    async with run.serving("a split", script=ENDLESS_AUTHOR, extra="[limits]\ndaily_usd = 0.005"):
        assert (await run.until(ev.WorkPaused))[0].scope == "daily_limit"
        inbox.send(run.folder, inbox.Request(action="stop"))
    assert (run.stopped.reason, run.of(ev.Discarded)) == ("stop", [])
    with LogReader(run.folder) as reader:
        limits = NO_LIMITS.model_copy(update={"daily_usd": 0.005})
        assert Ledger(reader, limits).day_is_spent
        assert not Ledger(reader, limits, today=lambda: "2999-01-01").day_is_spent


async def test_an_empty_balance_pauses_work_and_drops_nothing(run):
    def script(request):
        return small_world(request) if topped_up else error(402, "Insufficient Balance")

    topped_up = False
    async with run.serving("a quit", script=script):
        (pause,) = await run.until(ev.WorkPaused)
        topped_up = True
    assert (pause.scope, "balance is empty" in pause.cause) == ("model:strong", True)
    assert [event.scope for event in run.of(ev.WorkResumed)] == ["model:strong"]
    assert (run.of(ev.JobFaulted), run.of(ev.Discarded)[0].reason) == ([], "author_gave_up")


async def test_a_nearly_full_disk_pauses_work_and_blames_no_task(run, monkeypatch):
    usage = namedtuple("usage", "free")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(0))
    async with run.serving("a quit"):
        assert "nearly full" in (await run.until(ev.WorkPaused))[0].cause
        resume = partial(calibforge, "resume", "--dir", run.folder.path, cwd=None)
        assert re.fullmatch(
            "Still waiting: .*nearly full.*\n", (await anyio.to_thread.run_sync(resume)).stdout
        )
        assert run.server.requests == []
        monkeypatch.undo()
    assert run.of(ev.Discarded)[0].reason == "author_gave_up"


async def test_pause_holds_calls_and_added_clues_run_once(run):
    async def script(request):
        if len(run.server.requests) == 1:
            inbox.send(run.folder, inbox.Request(action="pause"))
            await run.until(ev.WorkPaused)
        return small_world(request) if step_of(request) else bash("true")

    async with run.serving("a quit", "A  QUIT", script=script):
        await run.until(ev.Spent)
        for text in ("b quit", "b quit", "a quit"):
            inbox.send(run.folder, inbox.Request(action="add", clue=ev.Clue(text=text)))
        await run.until(ev.ClueQueued)
        await anyio.sleep(0.5)
        assert len(run.server.requests) == 1
        inbox.send(run.folder, inbox.Request(action="resume"))
    assert [event.clue.text for event in run.of(ev.CandidateOpened)] == ["a quit", "b quit"]
    assert run.folder.inbox.stat().st_mode & 0o077 == 0
    await run.serve("a quit", "b quit")
    assert run.server.requests == []


async def test_work_that_only_ever_faults_stops_the_run(run):
    stopped = await run.serve(endless=True, script=in_turn({"role": "assistant", "content": "No."}))
    assert (stopped.reason, "no readable clues" in stopped.detail) == ("error", True)


async def test_demo_data_never_mixes_with_a_real_run(run):
    await run.serve()
    with pytest.RaisesGroup(pytest.RaisesExc(UsageError, match="holds a real run")):
        await run.serve(demo=True)
