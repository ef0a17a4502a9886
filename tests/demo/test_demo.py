"""One real demo run, killed after its first round and started again."""

import signal
import subprocess
import sys
import time

import pytest

from calibforge.demo.stories import read_stories
from calibforge.errors import UsageError
from calibforge.log import events as ev
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge_sandbox.files import MEGABYTE, read_folder
from calibforge_sandbox.verifier.harness import own_harness

pytestmark = pytest.mark.timeout(1200)
SHIPPER, WIFI, MERGE, WAVES = STORIES = read_stories()
KEPT = [SHIPPER, MERGE, WAVES]


def has_decided_a_round(folder):
    try:
        with LogReader(folder) as reader:
            return reader.latest(ev.RoundDecided)
    except UsageError:
        return False


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    place = tmp_path_factory.mktemp("demo")
    folder = RunFolder(place / "run")
    command = [sys.executable, "-m", "calibforge.run", "--demo", "--dir", folder.path]
    with subprocess.Popen(command, cwd=place) as first:
        try:
            while first.poll() is None and not has_decided_a_round(folder):
                time.sleep(0.2)
        finally:
            first.kill()
    assert first.returncode == -signal.SIGKILL
    subprocess.run(command, cwd=place, check=True)
    with LogReader(folder) as reader:
        yield reader


def events(log, kind, story):
    return list(log.events(kind, story.clue.id))


def changed_by(log, story, revision):
    before, after = events(log, ev.Drafted, story)[revision - 2 : revision]
    return {path for path in after.files if after.files[path] != before.files.get(path)}


def test_the_second_start_finishes_what_the_first_began(log):
    assert [started.demo for started in log.events(ev.RunStarted)] == [True, True]
    assert [stopped.reason for stopped in log.events(ev.RunStopped)] == ["clues"]
    assert not [fault for fault in log.events(ev.JobFaulted) if fault.counted]


def test_each_path_is_taken(log):
    reasons = [[order.reason for order in events(log, ev.RevisionOrdered, story)] for story in KEPT]
    assert reasons == [["too_easy"], ["invalid", "too_hard"], ["inverted"]]
    assert [dropped.reason for dropped in events(log, ev.Discarded, WIFI)] == ["author_gave_up"]


def test_each_revision_mends_what_was_wrong(log):
    assert "test_the_trigger" in events(log, ev.RevisionOrdered, MERGE)[0].problems[0]
    assert changed_by(log, MERGE, 2) == changed_by(log, WAVES, 2) == {"tests/test_outputs.py"}
    assert changed_by(log, MERGE, 3) == {"instruction.md"}
    assert {"instruction.md", "tests/test_outputs.py"} < changed_by(log, SHIPPER, 2)


def test_solvers_fail_the_tests_that_the_judge_says(log):
    def failed(story, revision, model):
        rollouts = events(log, ev.RolloutFinished, story)
        tests = next(r for r in rollouts if (r.revision, r.model) == (revision, model)).verdict.tests
        return [name.rpartition("::")[2] for name, status in tests.items() if status != "passed"]

    assert failed(WAVES, 1, "demo-strong") == ["test_independent_services_share_a_wave"]
    assert "test_clients_wait_for_a_ring" in failed(WAVES, 2, "demo-weak")
    assert len(failed(MERGE, 2, "demo-strong")) == 3
    assert failed(MERGE, 3, "demo-weak") == ["test_orders_move_and_are_otherwise_unchanged"]
    assert "test_records_written_just_before_a_rotation" not in failed(SHIPPER, 2, "demo-weak")


@pytest.mark.parametrize("story", KEPT, ids=lambda story: story.clue.id)
def test_a_task_is_what_its_scripted_files_say(log, story):
    files = read_folder(log.folder.tasks / story.clue.id, MEGABYTE)
    scripted = {**story.revisions[-1].files, **{f"tests/{n}": file.text for n, file in own_harness().items()}}
    del scripted["task.toml"]
    assert "Demo data" in files.pop("task.toml").text
    assert {path: file.text for path, file in files.items()} == scripted


@pytest.mark.parametrize("story", KEPT, ids=lambda story: story.clue.id)
def test_a_task_is_confirmed_and_has_a_clean_trajectory(log, story):
    [retained], [distilled] = events(log, ev.Retained, story), events(log, ev.Distilled, story)
    assert retained.tallies == {
        "demo-strong": ev.Tally(passes=2, attempts=2),
        "demo-weak": ev.Tally(passes=0, attempts=4),
    }
    [taught] = [r for r in events(log, ev.RolloutFinished, story) if r.attempt in distilled.rollouts]
    assert (taught.role, taught.verdict.outcome) == ("teacher", "pass")
    messages = log.transcript(story.clue.id, taught.attempt)
    assert all(message["reasoning_content"] for message in messages if message["role"] == "assistant")
    outputs = [message["content"] for message in messages if message["role"] == "tool"]
    assert not [text for text in outputs if "[exit code" in text or "Traceback" in text]
