"""Signals and SIGKILL, sent to a real daemon process."""

import signal
import threading
from collections import Counter

import anyio
import pytest

from calibforge.demo.server import step_of
from calibforge.log import events as ev
from tests.commands import calibforge, events, owned, start, wait_for
from tests.provider import config_text, provider_thread, small_world

RUN = ("run", "--clues", "clues.txt", "--dir", "run")


class Stall:
    """The small world, except that requests which match `when` wait until it is changed."""

    def __init__(self):
        self.when = lambda request: False
        self.reached = threading.Event()

    async def __call__(self, request):
        while self.when(request):
            self.reached.set()
            await anyio.sleep(0.02)
        return small_world(request)

    def at(self, when):
        self.reached.clear()
        self.when = when


@pytest.fixture
def stall(tmp_path):
    with provider_thread(script := Stall()) as server:
        (tmp_path / "config.toml").write_text(config_text(server.url))
        (tmp_path / "clues.txt").write_text("alpha split\n")
        yield script


def weak_solver(request):
    return request["model"] == "weak" and "execute_bash" in str(request["tools"])


def test_sigkill_loses_nothing_repeats_nothing_and_leaks_nothing(tmp_path, stall):
    run = tmp_path / "run"
    for _ in range(2):
        stall.at(weak_solver)
        daemon = start(*RUN, cwd=tmp_path)
        try:
            wait_for(lambda: stall.reached.is_set() and events(run, ev.RolloutFinished))
            assert "already running" in calibforge(*RUN, cwd=tmp_path).stderr
        finally:
            daemon.kill()
            daemon.wait()
        assert len(owned(run, "ps")) == 1
    stall.at(lambda request: False)
    assert calibforge(*RUN, cwd=tmp_path).returncode == 0
    tries = Counter(event.job.partition("/")[2] for event in events(run, ev.JobStarted))
    assert tries.pop("r1/solver/weak/0") == 3
    assert set(tries.values()) == {1}
    assert len(list((run / "tasks").iterdir())) == 1
    assert owned(run, "ps") == owned(run, "images") == []


@pytest.mark.parametrize(("signals", "drafts"), [(1, 1), (2, 0)])
def test_a_first_signal_drains_and_a_second_stops_at_once(tmp_path, stall, signals, drafts):
    run = tmp_path / "run"
    stall.at(lambda request: step_of(request) == 0)
    daemon = start(*RUN, cwd=tmp_path)
    try:
        wait_for(stall.reached.is_set)
        daemon.send_signal(signal.SIGTERM)
        wait_for(lambda: "finishing the running jobs" in (tmp_path / "output").read_text())
        wait_for(lambda: calibforge("status", "--dir", "run", cwd=tmp_path).stdout.split()[1] == "stopping")
        if signals == 2:
            daemon.send_signal(signal.SIGINT)
        else:
            stall.at(lambda request: False)
        assert daemon.wait(120) == 0
    finally:
        daemon.kill()
    assert (len(events(run, ev.Drafted)), len(events(run, ev.JobStarted))) == (drafts, 1)
    assert events(run, ev.RunStopped)[0].reason == "signal"
    assert owned(run, "ps") == []
