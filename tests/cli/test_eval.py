import json
import math

import pytest

from calibforge.evaluation.scores import Row, score
from tests.commands import calibforge, json_lines
from tests.provider import FINISH, bash, error, in_turn, provider_thread
from tests.tasks import PREBUILT, SOLVE, save_task

EVAL = ("eval", "tasks", "--model", "m", "--json", "--dir", "run", "--retries", "1")


def configure(folder, url):
    (folder / "config.toml").write_text(
        f'[models.m]\nbase_url = "{url}"\nmodel = "m"\nretry_wait_sec = 0.001\n'
    )


def test_faults_are_counted_apart_and_only_they_are_tried_again(tmp_path):
    save_task(tmp_path / "tasks/passes", {"task.toml": f'[metadata]\ncategory = "maths"\n{PREBUILT}'})
    save_task(
        tmp_path / "tasks/fails", {"tests/test.sh": "#!/bin/bash\necho 0.5 > /logs/verifier/reward.txt"}
    )
    save_task(
        tmp_path / "tasks/silent", {"tests/test.sh": "#!/bin/bash\ntrue", "instruction.md": "No reward."}
    )
    (save_task(tmp_path / "tasks/broken") / "task.toml").write_text("[")
    with provider_thread(in_turn(bash(SOLVE), FINISH)) as server:
        configure(tmp_path, server.url)
        first = calibforge(*EVAL, cwd=tmp_path)
        server.bodies.clear()
        second = calibforge(*EVAL, cwd=tmp_path)
    for done in (first, second):
        assert done.returncode == 1
        assert {
            row["task"]: (row["outcome"], row["reward"], row["steps"]) for row in json_lines(done.stdout)
        } == {
            "passes": ("pass", 1, 2),
            "fails": ("fail", 0.5, 2),
            "silent": ("fault", None, 0),
            "broken": ("fault", None, 0),
        }
        assert "Accuracy 50.0% ± 50.0% on 2 task(s)" in done.stderr
    assert [request["messages"][1]["content"][:10] for request in server.requests] == ["No reward."] * 4
    assert json.loads((tmp_path / "run/scores.json").read_text())["domains"]["maths"]["accuracy"] == 1


def test_an_unavailable_model_ends_the_command_with_the_cause_and_no_verdict(tmp_path):
    save_task(tmp_path / "tasks/a")
    with provider_thread(lambda request: error(402, "Insufficient Balance")) as server:
        configure(tmp_path, server.url)
        done = calibforge(*EVAL, "--samples", "2", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "balance is empty" in done.stderr
    assert "Traceback" not in done.stderr


def test_scores():
    results = {"a": ["pass", "fail", "fail", "fail"], "b": ["pass", "pass", "fault", "fault"], "c": ["fault"]}
    scores = score(
        [
            Row(task=task, path=task, domain=task, model="m", sample=sample, outcome=outcome)
            for task, outcomes in results.items()
            for sample, outcome in enumerate(outcomes)
        ]
    )
    assert (scores.tasks, scores.faults, scores.accuracy) == (2, 3, 0.625)
    assert scores.standard_error == pytest.approx(0.75 / math.sqrt(2) / math.sqrt(2))
    assert scores.pass_at == {1: 0.625, 2: 0.75, 4: 1}
    assert scores.domains["c"].accuracy is None
