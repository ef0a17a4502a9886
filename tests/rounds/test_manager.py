import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibforge.log import events as ev
from calibforge.rounds.jobs import Examine, Review, Solve, Validate, Write
from calibforge.rounds.manager import owed
from calibforge.rounds.state import fold
from calibforge_sandbox.validation.findings import Finding, Validation
from tests.rounds.world import FILES, STRONG, WEAK, World, policy

THREE = tuple(ev.Solver(name=name) for name in "abc")
INVALID = Validation(findings=(Finding(check="solution", message="it fails"),))


def split(job):
    return job.solver.name == "strong"


def scripted(**outcomes):
    """Each solver's results on revision 1, as a string of P and F whose last letter repeats."""
    return lambda job: outcomes[job.solver.name][: job.sample + 1][-1] == "P"


def first_round(world):
    return world.run(until=lambda state: state.rounds).rounds[0]


@pytest.mark.parametrize(
    ("strong", "weak", "outcome"),
    [("P", "F", "on_target"), ("P", "P", "too_easy"), ("F", "F", "too_hard"), ("F", "P", "inverted")],
)
def test_without_confirmation_one_concurrent_attempt_each_decides(strong, weak, outcome):
    world = World(policy(confirm=False), scripted(strong=strong, weak=weak))
    assert first_round(world).outcome == outcome
    assert [len(wave) for wave in world.waves if isinstance(wave[0], Solve)] == [2]


@pytest.mark.parametrize(
    ("strong", "weak", "outcome", "attempts"),
    [
        ("P", "F", "on_target", (2, 4)),
        ("P", "P", "too_easy", (1, 2)),
        ("F", "F", "too_hard", (2, 4)),
        ("F", "P", "inverted", (2, 2)),
        ("FP", "P", "too_easy", (2, 2)),
        ("FP", "F", "on_target", (4, 4)),
        ("P", "PF", "on_target", (2, 6)),
        ("P", "FP", "too_easy", (1, 4)),
        ("PF", "F", "too_hard", (4, 4)),
    ],
)
def test_confirmation_outvotes_one_lucky_or_unlucky_attempt(strong, weak, outcome, attempts):
    decided = first_round(World(policy(), scripted(strong=strong, weak=weak)))
    assert (decided.outcome, tuple(tally.attempts for tally in decided.tallies.values())) == (
        outcome,
        attempts,
    )


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize(
    ("results", "outcome"), [("PPP", "too_easy"), ("FFF", "too_hard"), ("PFP", "on_target")]
)
def test_multi_solver_wants_a_pass_and_a_failure(confirm, results, outcome):
    passes = scripted(**dict(zip("abc", results, strict=True)))
    assert (
        first_round(World(policy(strategy="multi_solver", solvers=THREE, confirm=confirm), passes)).outcome
        == outcome
    )


def test_multi_solver_is_not_fooled_by_one_slip():
    world = World(policy(strategy="multi_solver", solvers=THREE), scripted(a="P", b="FP", c="P"))
    assert first_round(world).outcome == "too_easy"


def test_later_easy_rounds_pay_for_no_strong_rollout():
    world = World(policy(max_rounds=3), lambda job: True)
    assert world.run().discarded.reason == "max_rounds"
    assert [decided.tallies["strong"].attempts for decided in world.of(ev.RoundDecided)] == [1, 0, 0]


def test_fifty_rounds_end_in_a_drop_with_no_last_revision_or_diagnosis():
    world = World(policy(confirm=False), lambda job: False)
    assert world.run().discarded.reason == "max_rounds"
    assert (len(world.of(ev.RoundDecided)), len(world.of(ev.Drafted)), len(world.of(ev.Examined))) == (
        50,
        50,
        98,
    )


def test_none_retains_a_valid_task_with_no_solver():
    world = World(policy(strategy="none", solvers=(), teacher=None), split)
    assert world.run().retained.rounds == 0
    assert not world.of(ev.RolloutFinished)


@pytest.mark.parametrize(("fingerprint", "attempts"), [("r1", 1), ("new", 0)])
def test_single_solver_gives_one_round_of_feedback(fingerprint, attempts):
    def revise(job, ids):
        if isinstance(job, Write) and job.revision == 2:
            return ev.Drafted(revision=2, files=FILES, fingerprint=fingerprint, **ids)

    world = World(
        policy(strategy="single_solver", solvers=(STRONG,), teacher=None, max_rounds=1), split, revise
    )
    retained = world.run().retained
    assert (retained.revision, retained.rounds, retained.tallies["strong"].attempts) == (2, 1, attempts)
    assert [order.reason for order in world.of(ev.RevisionOrdered)] == ["feedback"]


def test_an_unchanged_revision_is_not_a_round():
    def same(job, ids):
        return isinstance(job, Write) and ev.Drafted(
            revision=job.revision, files=FILES, fingerprint="x", **ids
        )

    world = World(policy(max_repairs=2), lambda job: True, same)
    assert world.run().discarded.reason == "max_repairs"
    assert len(world.of(ev.RoundDecided)) == 1
    assert [order.reason for order in world.of(ev.RevisionOrdered)] == ["too_easy", "unchanged", "unchanged"]


@pytest.mark.parametrize(
    ("kind", "result", "reason"),
    [
        (Validate, lambda ids: ev.Validated(validation=INVALID, **ids), "invalid"),
        (Review, lambda ids: ev.Reviewed(problems=("it fails",), **ids), "specification"),
    ],
)
def test_a_bad_task_goes_back_a_bounded_number_of_times_and_no_solver_is_paid(kind, result, reason):
    world = World(
        policy(max_repairs=3),
        split,
        lambda job, ids: isinstance(job, kind) and result({**ids, "revision": job.revision}),
    )
    assert world.run().discarded.reason == "max_repairs"
    orders = world.of(ev.RevisionOrdered)
    assert [order.reason for order in orders] == [reason] * 3
    assert "it fails" in orders[0].problems[0]
    assert not world.of(ev.RolloutFinished)


@pytest.mark.parametrize("solver", ["strong", "weak"])
def test_an_unfair_failure_or_dishonest_pass_blocks_retention(solver):
    def object_once(job, ids):
        if isinstance(job, Examine) and job.revision == 1 and job.rollout.model == solver:
            return ev.Examined(revision=1, rollout=job.rollout.attempt, diagnosis="no", sound=False, **ids)

    world = World(policy(), split, object_once)
    assert world.run().retained.revision == 2
    assert world.of(ev.RevisionOrdered)[0].reason == "unfair"


def faulting(kind, source, times=1000, counted=True):
    left = iter(range(times))

    def override(job, ids):
        if isinstance(job, kind) and job.revision == 1 and next(left, None) is not None:
            return ev.JobFaulted(source=source, cause="trouble", counted=counted, **ids)

    return override


def test_faults_are_retried_and_never_counted_against_a_solver():
    calm, stormy = World(policy(), split), World(policy(), split, faulting(Solve, "sandbox", times=4))
    assert stormy.run().retained == calm.run().retained


def test_validation_outlasts_many_lost_containers_but_not_endless_ones():
    assert World(policy(), split, faulting(Validate, "sandbox", times=20)).run().retained.revision == 1
    assert World(policy(), split, faulting(Validate, "sandbox")).run().discarded.reason == "faults"


def test_outages_use_up_no_retries():
    assert (
        World(policy(), split, faulting(Solve, "sandbox", times=300, counted=False)).run().retained.revision
        == 1
    )


def test_an_unreadable_judgement_is_never_an_approval():
    assert World(policy(), split, faulting(Examine, "judge")).run().discarded.reason == "faults"


def test_a_verifier_that_keeps_faulting_goes_back_to_the_author():
    world = World(policy(), split, faulting(Solve, "verifier"))
    assert world.run().retained.revision == 2
    assert world.of(ev.RevisionOrdered)[0].reason == "verifier"


def test_a_spent_candidate_is_dropped_at_once():
    world = World(policy(), split, faulting(Write, "budget"))
    assert (world.run().discarded.reason, len(world.of(ev.JobFaulted))) == ("candidate_budget", 1)


@pytest.mark.parametrize(
    ("changes", "reused"), [({}, 2), ({"confirm": False}, 1), ({"teacher": ev.Solver(name="other")}, 0)]
)
def test_the_teacher_reuses_its_calibration_rollouts(changes, reused):
    world = World(policy(**changes), split)
    distilled = world.run().distilled
    assert (len(distilled.rollouts), distilled.reused) == (2, reused)
    assert sum(rollout.role == "teacher" for rollout in world.of(ev.RolloutFinished)) == 2 - reused


def test_a_changed_solver_starts_again_and_the_other_keeps_its_rollouts():
    world = World(policy(confirm=False), split)
    world.run(until=lambda state: state.rounds)
    new_weak = WEAK.model_copy(update={"request": {"model": "newer"}})
    world.record(ev.PolicyChanged(candidate="c", policy=policy(confirm=False, solvers=(STRONG, new_weak))))
    assert [job.solver for job in owed(world.state)] == [new_weak]


POLICIES = st.builds(
    lambda kind, confirm: policy(strategy=kind[0], solvers=kind[1], confirm=confirm, max_rounds=4),
    st.sampled_from([("contrastive", (STRONG, WEAK)), ("multi_solver", THREE), ("single_solver", (STRONG,))]),
    st.booleans(),
)


@given(POLICIES, st.integers(), st.floats(0, 1))
def test_verdicts_ignore_finishing_order_and_survive_a_restart_anywhere(rules, seed, cut):
    def passes(job):
        return random.Random(f"{seed} {job.key}").random() < 0.5

    def decisions(world):
        return [e for e in world.events if isinstance(e, ev.RoundDecided | ev.Retained | ev.Discarded)]

    calm = World(rules, passes)
    assert calm.run().finished
    # One job at a time, picked at random: the others are as if lost in a crash.
    shuffled = World(rules, passes, order=lambda jobs: [random.Random(seed).choice(jobs)])
    shuffled.run()
    assert decisions(shuffled) == decisions(calm)

    restarted = World(rules, passes)
    restarted.events = calm.events[: 1 + int(cut * len(calm.events))]
    restarted.state = fold(restarted.events)
    restarted.run()
    assert decisions(restarted) == decisions(calm)
    keys = [event.job for event in restarted.events if isinstance(event, ev.JobEvent)]
    assert len(keys) == len(set(keys))
