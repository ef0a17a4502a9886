"""Rollout speed beside the engine's floor and two peers, in one run. The model is scripted, with no delay.

The work: ROLLOUTS at once, each of 30 trivial commands and a one-test pytest verifier, with the image
built and no container network. `calibforge eval` and the peers are timed as whole processes; only ours
calls a model and writes a log. `scripts/benchmark-rollouts` installs the peers and runs this.

usage: python -m scripts.benchmark_rollouts [PEERS_BIN_FOLDER [ROLLOUTS]]
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import aiodocker

from calibforge.cli.common import run_async
from calibforge_agents.tools.bash import bash_tool
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.files import to_tar
from calibforge_sandbox.sandbox import open_sandboxes
from calibforge_sandbox.settings import SandboxSettings
from calibforge_sandbox.task import Task
from tests.commands import calibforge, json_lines
from tests.provider import FINISH, bash, in_turn, provider_thread
from tests.tasks import HARBOR_STYLE_TEST_SH, PREBUILT, SOLVE, save_task

COMMANDS = [*(f"echo step {number}" for number in range(29)), SOLVE]
PEERS = Path(__file__).with_name("rollout_peers")
PEER_ENV = {
    "BENCHMARK_COMMANDS": "\n".join(COMMANDS),
    "PYTHONPATH": str(PEERS),
    "MSWEA_SILENT_STARTUP": "1",
}
REPEATS = 2


def floor(task, count):
    """Bare API calls and one open shell stream. Returns seconds per command."""
    archive = to_tar({f"tests/{name}": file for name, file in Task.load(task).tests.items()})

    async def rollout(docker):
        config = {"Image": BASE_IMAGE, "Cmd": ["sleep", "infinity"], "HostConfig": {"NetworkMode": "none"}}
        container = await docker.containers.run(config)
        try:
            async with (await container.exec(["bash"], stdin=True)).start() as shell:

                async def run(command):
                    await shell.write_in(f"{command}; echo END\n".encode())
                    output = b""
                    while not output.endswith(b"END\n"):
                        output += (await shell.read_out()).data
                    return output

                await run("mkdir -p /logs/verifier")
                started = time.perf_counter()
                for command in COMMANDS:
                    await run(command)
                seconds = (time.perf_counter() - started) / len(COMMANDS)
                await container.put_archive("/", archive)
                assert await run("/tests/test.sh &>/dev/null; cat /logs/verifier/reward.txt") == b"1\nEND\n"
                return seconds
        finally:
            await container.delete(force=True)

    async def main():
        async with aiodocker.Docker() as docker:
            return max(await asyncio.gather(*(rollout(docker) for _ in range(count))))

    return run_async(main)


def ours(task, count):
    options = ("--model", "m", "--samples", count, "--concurrency", count, "--json")
    rows = json_lines(calibforge("eval", task, *options, cwd=task.parent, check=True).stdout)
    assert [row["outcome"] for row in rows] == ["pass"] * count


def our_command(task):
    async def main():
        async with (
            open_sandboxes(SandboxSettings(), "benchmark") as pool,
            pool.open(Task.load(task)) as sandbox,
        ):
            tool = bash_tool(await sandbox.shell())
            started = time.perf_counter()
            for command in COMMANDS:
                await tool.call({"command": command}, 60)
            return (time.perf_counter() - started) / len(COMMANDS)

    return run_async(main)


def peer(folder, *command):
    env = os.environ | PEER_ENV | {"MSWEA_GLOBAL_CONFIG_DIR": str(folder)}
    return subprocess.run(
        list(map(str, command)), env=env, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def mini_swe_agent(peers, task, count):
    arguments = (PEERS / "mini_swe.py", BASE_IMAGE, task / "tests", count)
    return float(peer(task.parent, peers / "python", *arguments).split()[-1])


def harbor(peers, task, count):
    jobs = Path(tempfile.mkdtemp(dir=task.parent))
    options = ("-a", "harbor_agent:Commands", "-k", count, "-n", count, "-o", jobs, "--quiet", "--yes")
    peer(task.parent, peers / "harbor", "run", "-p", task, *options)
    assert [reward.read_text().strip() for reward in jobs.rglob("reward.txt")] == ["1"] * count
    return max(float(file.read_text()) for file in jobs.rglob("seconds-per-command"))


def harbor_copy(folder):
    """Harbor's own no-network mode needs a registry, so Compose cuts the network instead."""
    public = PREBUILT.replace("no-network", "public") + "[verifier]\ntimeout_sec = 1800\n"
    task = save_task(folder / "for-harbor", {"tests/test.sh": HARBOR_STYLE_TEST_SH, "task.toml": public})
    (task / "environment").mkdir()
    (task / "environment/docker-compose.yaml").write_text("services:\n  main:\n    network_mode: none\n")
    return task


def cacheable_share(bodies):
    """Of the bytes sent in a rollout's first 20 requests, the share that repeats the start of the one before."""
    steps = sorted(set(bodies), key=len)[:20]
    # A request ends by closing its message list; all before that must open the next one.
    shared = sum(len(earlier) - 2 for earlier, later in pairwise(steps) if later.startswith(earlier[:-2]))
    return shared / sum(map(len, steps))


def seconds_each(contender, task, count):
    started = time.perf_counter()
    contender(task, count)
    return (time.perf_counter() - started) / count


def main(peers=None, count="32"):
    count = int(count)
    with (
        tempfile.TemporaryDirectory() as name,
        provider_thread(in_turn(*map(bash, COMMANDS), FINISH)) as server,
    ):
        folder = Path(name)
        (folder / "config.toml").write_text(f"[models.m]\nbase_url = {json.dumps(server.url)}\nmodel = 'm'\n")
        task = save_task(folder / "task", {"tests/test.sh": HARBOR_STYLE_TEST_SH})
        alone = {"calibforge eval": our_command(task), "floor": floor(task, 1)}
        ours(task, 1)
        share, server.recording = cacheable_share(server.bodies), False
        pairs = [(seconds_each(floor, task, count), seconds_each(ours, task, count)) for _ in range(REPEATS)]
        each = dict(
            zip(("floor", "calibforge eval"), map(statistics.mean, zip(*pairs, strict=True)), strict=True)
        )
        print("floor and ours, per rollout:", *(f"{a:.2f} and {b:.2f} s;" for a, b in pairs), flush=True)
        if peers:
            for label, run, its_task in [
                ("mini-swe-agent", mini_swe_agent, task),
                ("Harbor", harbor, harbor_copy(folder)),
            ]:
                alone[label] = run(Path(peers), its_task, 1)
                each[label] = seconds_each(lambda *work, run=run: run(Path(peers), *work), its_task, count)
    print(f"{'':16}{'per command, alone':>20}{f'per rollout, {count} at once':>26}{'x floor':>9}")
    for label, seconds in each.items():
        print(f"{label:16}{alone[label] * 1000:17.1f} ms{seconds:24.2f} s{seconds / each['floor']:9.2f}")
    print(f"cacheable share of a 20-step rollout's request bytes: {share:.1%}")
    mine, bottom = each.pop("calibforge eval"), each.pop("floor")
    return (
        mine <= 1.5 * bottom
        and all(mine <= other / 2 for other in each.values())
        and alone["calibforge eval"] <= 0.01
    )


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else "a target was missed")
