import json
import math
from collections import Counter
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from calibforge.monitoring import words
from calibforge.monitoring.solver_gap import sign_test
from calibforge.monitoring.summary import summarise, warnings
from tests.monitoring.runs import CONTROLS, MARKUP, cli, decided, opened, rollout, spent


def test_running_sums_agree_with_the_events(simulated):
    with LogReader(simulated) as reader:
        summary, events = summarise(reader), [record.event for record in reader.records()]
    kinds = Counter(event.kind for event in events)
    assert (summary.retained, summary.discarded) == (22, kinds["discarded"])
    assert summary.open == kinds["candidate_opened"] - 22 - kinds["discarded"] > 0
    assert summary.usd == pytest.approx(sum(e.usage.usd for e in events if e.kind == "spent"))
    assert summary.first_rounds == Counter(
        e.outcome for e in events if e.kind == "round_decided" and e.round == 1
    )
    assert summary.faults == Counter(e.source for e in events if e.kind == "job_faulted")
    solved = [e for e in events if e.kind == "rollout_finished" and e.role == "solver"]
    assert {m.name: m.rollouts for m in summary.models} == Counter(e.model for e in solved)


def test_status_prints_one_object_and_labels_demo_data(simulated):
    status = json.loads(cli(simulated, "status", "--json").stdout)
    assert (status["retained"], status["demo"]) == (22, True)
    assert {"discarded", "open", "usd"} <= set(status)
    assert cli(simulated, "status").stdout.startswith(words.DEMO_NOTICE)


def test_state_follows_the_daemon_and_a_restart_ends_pauses(run):
    assert run.summary().state == "new"
    with run.folder.claim():
        run.start()
        run.add(ev.WorkPaused(scope="user", cause="asked to"))
        assert (run.summary().state, run.summary().state_detail) == ("paused", "asked to")
    assert (run.summary().state, run.summary().pauses) == ("killed", {})
    with run.folder.claim():
        run.start()
        assert run.summary().state == "running"
        run.add(ev.RunStopped(reason="budget"))
        assert run.summary().state == "stopped"


def test_the_rate_leaves_out_time_without_a_daemon(run):
    for name, start in [("a", 1000), ("b", 900_000)]:
        run.start(at=start, target=6, budget_usd=10)
        retained = ev.Retained(candidate=name, revision=1, rounds=1, tallies={})
        run.add(opened(name), spent({"candidate": name, "job": ""}, 2), retained, at=start + 1800)
    summary = run.summary()
    assert (summary.tasks_per_hour, summary.seconds_to_target) == (2, 7200)
    assert (summary.usd_per_task, summary.usd_at_target, summary.usd_today) == (2, 12, 0)
    assert warnings(summary) == ["At this cost per task the target needs $12.00, which is over the budget."]


def test_a_clue_waits_until_its_candidate_opens(run):
    queued = ev.ClueQueued(candidate="a", clue=ev.Clue(text="a"))
    run.add(queued)
    assert run.summary().queued == 1
    run.add(opened("a"), queued)
    assert run.summary().queued == 0


def test_a_model_is_failing_only_until_its_next_reply(run):
    def state_after(event):
        run.add(event)
        return {model.name: model.state for model in run.summary().models}["flash"]

    with run.folder.claim():
        run.start()
        ids = run.job("a")
        assert state_after(ev.JobFaulted(**ids, source="sandbox", cause="no engine")) == "idle"
        assert state_after(ev.JobFaulted(**ids, source="provider", cause="503")) == "failing"
        assert state_after(spent(ids, 1)) == "ok"
        assert state_after(ev.ModelThrottled(model="flash", concurrency=2, configured=8)) == "throttled"
        assert state_after(ev.ModelThrottled(model="flash", concurrency=8, configured=8)) == "ok"
        assert state_after(ev.WorkPaused(scope="model:flash", cause="no credit")) == "paused"
        assert "flash is paused: no credit" in cli(run.folder, "status").stdout


def calibrate(run, first_attempts):
    """Each candidate goes on to a second round, in which the strong solver alone passes."""
    run.start()
    events = []
    for number, (strong, weak) in enumerate(first_attempts):
        name = f"c{number}"
        events += [
            opened(name),
            rollout("pro", strong, candidate=name),
            rollout("flash", weak, candidate=name),
        ]
        events += [rollout("flash", False, candidate=name, sample=1), decided(name, "too_easy")]
        events += [rollout(model, model == "pro", candidate=name, revision=2) for model in ("pro", "flash")]
        events += [decided(name, "on_target", 2)]
    run.add(*events)


@pytest.mark.parametrize(
    ("first_attempts", "verdict"),
    [
        ([(True, False), (False, True), (True, True)] * 20, "is not measurably weaker"),
        ([(False, True)] * 50, "is not measurably weaker"),
        ([(True, False)] * 4, "is not yet measurably weaker"),
        ([(True, False)] * 5, "is measurably weaker"),
    ],
)
def test_only_first_attempts_decide_whether_the_weak_solver_is_weaker(run, first_attempts, verdict):
    calibrate(run, first_attempts)
    assert f"The weak solver (flash) {verdict} than" in cli(run.folder, "status").stdout
    cli(run.folder, "report")
    assert f"The weak solver (flash) {verdict} than" in (run.folder.path / "report.html").read_text()


def test_a_first_round_in_progress_is_no_evidence(run):
    run.start()
    run.add(opened("a"), rollout("pro", True, candidate="a"), rollout("flash", False, candidate="a"))
    assert run.summary().solver_gap is None


@given(st.integers(0, 600), st.integers(0, 600))
def test_the_sign_test_is_the_binomial_tail(wins, losses):
    tosses = wins + losses
    exact = sum(math.comb(tosses, heads) for heads in range(wins, tosses + 1)) / 2**tosses
    assert sign_test(wins, losses) == pytest.approx(exact)


def test_every_reason_has_words():
    reasons = {*get_args(ev.RevisionReason), *get_args(ev.DiscardReason), *get_args(ev.RoundOutcome)}
    assert reasons == set(words.REASONS)
    assert set(get_args(ev.RunStopped.model_fields["reason"].annotation)) == set(words.STOP_REASONS)


def test_status_shows_outside_text_as_text(tricky):
    printed = cli(tricky.folder, "status").stdout
    assert MARKUP in printed
    assert not set(CONTROLS) & set(printed)


def test_status_of_an_evaluation_has_no_funnel(evaluation):
    printed = cli(evaluation.folder, "status").stdout
    assert "flash: 1 call, $0.50, 25% cached, passed 1 of 1 rollout" in printed
    assert "Funnel" not in printed


def test_status_of_an_empty_run(run):
    assert "0 retained, 0 dropped, 0 open" in cli(run.folder, "status").stdout
