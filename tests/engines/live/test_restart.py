"""The engine stops and starts again under a daemon. scripts/test-remote-engine runs this."""

import os
import signal
import subprocess
from pathlib import Path

import anyio
import psutil
import pytest

from calibforge.demo.server import step_of
from calibforge.log import events as ev
from tests.commands import events, owned, start, wait_for
from tests.engines.live.testbed import TESTBED
from tests.provider import bash, config_text, provider_thread, small_world

ENGINE = TESTBED / "pids/dockerd"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_engine_restart_pauses_work_and_blames_nobody(tmp_path, monkeypatch, how):
    run, at_work, restarted = tmp_path / "run", set(), []

    async def world(request):
        """One solver is in the middle of a command, and the other waits for its model."""
        if "execute_bash" in str(request["tools"]) and "Level " in request["messages"][1]["content"]:
            at_work.add(request["model"])
            if request["model"] == "strong" and not restarted and not step_of(request):
                return bash("sleep 170")
            while not restarted:
                await anyio.sleep(0.1)
        return small_world(request)

    with provider_thread(world) as models:
        sandbox = Path(os.environ["CALIBFORGE_TEST_CONFIG"]).read_text()
        (tmp_path / "config.toml").write_text(config_text(models.url, sandbox))
        (tmp_path / "clues.txt").write_text("alpha split\n")
        daemon = start("run", "--clues", "clues.txt", "--dir", "run", cwd=tmp_path)
        try:
            wait_for(lambda: len(at_work) == 2)
            engine = psutil.Process(int(ENGINE.read_text()))
            command = engine.cmdline()
            engine.send_signal(how)
            engine.wait(60)
            try:
                wait_for(lambda: events(run, ev.WorkPaused), 60)
            finally:
                with (TESTBED / "logs/dockerd.log").open("a") as log:
                    ENGINE.write_text(str(subprocess.Popen(command, stdout=log, stderr=log).pid))
                restarted.append(True)
            assert daemon.wait(200) == 0
        finally:
            daemon.kill()
    outcomes = {(rollout.model, rollout.verdict.outcome) for rollout in events(run, ev.RolloutFinished)}
    assert outcomes == {("strong", "pass"), ("weak", "fail")}
    assert [retained.revision for retained in events(run, ev.Retained)] == [1]
    assert events(run, ev.WorkPaused)[0].scope == "engine"
    monkeypatch.delenv("DOCKER_TLS_VERIFY")
    assert owned(run, "ps") == owned(run, "images") == []
