"""The commands as a user runs them, with scripted models."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import anyio
import pytest

from calibforge.demo.server import calling, step_of
from tests.engines.live.testbed import eventually, frozen
from tests.kubernetes.live.cluster import kubectl, pods, quota
from tests.provider import FINISH, bash, config_text, provider, small_world
from tests.tasks import SOLVE, save_task

CLUSTER = Path(os.environ["CALIBFORGE_TEST_CONFIG"])
CALIBFORGE = [sys.executable, "-m", "calibforge"]
pytestmark = pytest.mark.timeout(1200)


async def calibforge(*arguments):
    done = await anyio.run_process([*CALIBFORGE, *map(str, arguments)], check=False)
    assert done.returncode == 0, done.stdout.decode()[-2000:] + done.stderr.decode()[-2000:]
    return [json.loads(line) for line in done.stdout.splitlines()] if "--json" in arguments else None


async def events(run, kind):
    log = await calibforge("attach", "--dir", run, "--json", "--no-follow")
    return [event for event in log if event["kind"] == kind]


def write_config(folder, url):
    (folder / "config.toml").write_text(config_text(url, CLUSTER.read_text()))
    return folder / "config.toml"


def solver(request):
    """Solves the task `easy`, and fails the other."""
    easy = "Easy." in request["messages"][1]["content"]
    return FINISH if step_of(request) > 1 else bash(SOLVE if easy else "echo 41 > /app/answer")


async def evaluate(folder, script, *options):
    tasks = [save_task(folder / "easy", {"instruction.md": "Easy."}), save_task(folder / "hard")]
    async with provider(script) as models:
        place = ["--dir", folder / "run", "--config", write_config(folder, models.url)]
        rows = await calibforge(
            "eval", *tasks, "--model", "strong", "--samples", 3, *place, "--json", *options
        )
    assert Counter((row["task"], row["outcome"]) for row in rows) == {
        ("easy", "pass"): 3,
        ("hard", "fail"): 3,
    }


async def test_the_demo(tmp_path):
    await calibforge("run", "--demo", "--dir", tmp_path, "--config", CLUSTER)
    [status] = await calibforge("status", "--dir", tmp_path, "--json")
    assert status["open"] == 0 and status["retained"] == len(list(tmp_path.glob("tasks/*/task.toml"))) > 0
    assert not [fault for fault in await events(tmp_path, "job_faulted") if fault["source"] == "sandbox"]
    assert not await pods()


async def test_pods_deleted_mid_rollout_change_no_verdict(tmp_path):
    deletions = [1, 2]

    async def meddler(request):
        # First between two commands, and then between the last command and the tests.
        if deletions and step_of(request) == deletions[0]:
            deletions.pop(0)
            await kubectl("delete", "pods", "--all")
        return solver(request)

    await evaluate(tmp_path, meddler, "--concurrency", 3)
    assert not deletions
    assert (
        len([fault for fault in await events(tmp_path / "run", "job_faulted") if "deleted" in fault["cause"]])
        >= 2
    )


async def test_a_quota_smaller_than_the_concurrency_only_slows_the_work(tmp_path):
    async with quota("pods=2"):
        await evaluate(tmp_path, solver, "--concurrency", 6, "--retries", 0)
    assert not await events(tmp_path / "run", "job_faulted")


async def test_a_killed_daemon_carries_on_though_its_pods_fill_the_quota(tmp_path):
    solving, restarted = [], anyio.Event()

    async def world(request):
        if "Level " in request["messages"][1]["content"] and step_of(request) == 1:
            solving.append(request)
            await restarted.wait()
        return small_world(request)

    async def both_solvers_are_at_work():
        return len(solving) >= 2

    run, clues = tmp_path / "run", tmp_path / "clues.txt"
    clues.write_text("walnut easy,split\n")
    async with provider(world) as models, quota("pods=2"):
        command = [
            "run",
            "--clues",
            str(clues),
            "--dir",
            str(run),
            "--config",
            str(write_config(tmp_path, models.url)),
        ]
        async with await anyio.open_process(
            [*CALIBFORGE, *command], stdout=subprocess.DEVNULL, stderr=None
        ) as daemon:
            try:
                await eventually(both_solvers_are_at_work, 600)
            finally:
                daemon.kill()
                restarted.set()
        assert [pod["status"]["phase"] for pod in await pods()] == ["Running"] * 2
        await calibforge(*command)
    assert not await pods()
    rollouts = [event for event in await events(run, "rollout_finished") if event["role"] == "solver"]
    assert sorted((event["revision"], event["model"], event["verdict"]["outcome"]) for event in rollouts) == [
        (1, "strong", "pass"),
        (1, "weak", "pass"),
        (2, "strong", "pass"),
        (2, "weak", "fail"),
    ]
    assert len(await events(run, "retained")) == 1


async def test_authors_leave_room_to_try_their_tasks(tmp_path):
    def world(request):
        if not any(tool["function"]["name"] == "submit" for tool in request["tools"]) or not step_of(request):
            return small_world(request)
        if step_of(request) == 1:
            return calling("try_in_task", command="true")
        return calling("give_up", reason="Tried.")

    (tmp_path / "clues.txt").write_text("walnut easy\nhazel easy\npecan easy\n")
    async with provider(world) as models, quota("pods=2"):
        config = write_config(tmp_path, models.url)
        await calibforge(
            "run", "--clues", tmp_path / "clues.txt", "--dir", tmp_path / "run", "--config", config
        )
    assert len(await events(tmp_path / "run", "discarded")) == 3
    assert not await events(tmp_path / "run", "job_faulted")
    assert sum("--- command" in request["messages"][-1]["content"] for request in models.requests) == 3


async def test_the_daemon_ends_on_a_cluster_that_ignores_policies(tmp_path):
    with frozen("enforcer"):
        await anyio.run_process(["nft", "delete", "table", "ip", "policies"])
        command = [*CALIBFORGE, "run", "--demo", "--dir", tmp_path, "--config", CLUSTER]
        done = await anyio.run_process(command, check=False)
    assert done.returncode == 1 and b"Traceback" not in done.stderr
    assert b"allow_unenforced_network" in done.stderr
