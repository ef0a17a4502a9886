"""The work that a candidate's state still owes. Recovery is this same function with nothing in flight."""

from collections.abc import Sequence

from calibforge.log import events as ev
from calibforge.rounds.jobs import Examine, Job, Review, Solve, Validate, Write
from calibforge.rounds.state import REPAIR_REASONS, Candidate, Revision
from calibforge.rounds.strategies import STRATEGIES, Evidence, Score

_VALIDATION_PATIENCE = 6

Decision = ev.RoundDecided | ev.RevisionOrdered | ev.Retained | ev.Discarded | ev.Distilled
Owed = Sequence[Job] | Decision
"""Jobs that can all run at once, or one decision to record."""


def owed(state: Candidate) -> Owed:
    if state.finished:
        return []
    if state.retained and state.current:
        return _distil(state, state.current)
    work = _calibrate(state)
    return _give_up(state, work) or work if isinstance(work, Sequence) else work


def _calibrate(state: Candidate) -> Owed:
    revision = state.current
    if state.stopped:
        if state.stopped.gave_up:
            return ev.Discarded(candidate=state.id, reason="author_gave_up", detail=state.stopped.reason)
        return _send_back(state, "unsubmitted", [state.stopped.reason])
    if state.order or not revision:
        return [Write(state.id, revision.number + 1 if revision else 1, state.repairs)]
    return _vet(state, revision) or _run_round(state, revision)


def _vet(state: Candidate, revision: Revision) -> Owed:
    """All that comes before solvers are paid. Empty once the revision has passed."""
    twins = [past for past in state.past if past.fingerprint == revision.draft.fingerprint]
    if (tried := next((past for past in twins if past.decided), None)) and not _had_feedback(state):
        problem = (
            f"The instruction, environment and tests are those of revision {tried.number} ({tried.reason})."
        )
        return _send_back(state, "unchanged", [problem])
    if not revision.validated:
        return [Validate(state.id, revision.number)]
    findings = revision.validated.validation.findings
    if errors := [
        f"{finding.check}: {finding.message}" for finding in findings if finding.severity == "error"
    ]:
        return _send_back(state, "invalid", errors)
    if "solution/solve.sh" not in revision.draft.files:
        return _send_back(state, "unsolved")
    if state.policy.review and not any(past.approved for past in twins):
        if not revision.reviewed:
            return [Review(state.id, revision.number)]
        if revision.reviewed.problems:
            return _send_back(state, "specification", revision.reviewed.problems)
    return []


def _run_round(state: Candidate, revision: Revision) -> Owed:
    if not state.policy.solvers or _had_feedback(state):
        return _retain(state, revision)
    if not (decided := revision.decided):
        return _gather(state, revision)
    rollouts = revision.rollouts_as("solver")
    audited = decided.outcome == "on_target" and state.policy.review
    if decided.outcome != "on_target" and _out_of_rounds(state):
        return _send_back(state, decided.outcome)
    to_examine = [
        r for r in rollouts if audited or (r.verdict.outcome == "fail" and decided.outcome != "on_target")
    ]
    if waiting := [
        Examine(state.id, revision.number, r) for r in to_examine if r.attempt not in revision.examined
    ]:
        return waiting
    if decided.outcome != "on_target":
        return _send_back(state, decided.outcome)
    if unsound := [
        revision.examined[r.attempt] for r in to_examine if not revision.examined[r.attempt].sound
    ]:
        return _send_back(state, "unfair", [examined.diagnosis for examined in unsound])
    return _retain(state, revision)


def _gather(state: Candidate, revision: Revision) -> Owed:
    """Replay the strategy wave by wave, so that its verdict cannot depend on which rollout ended first."""
    policy, rounds = state.policy, state.rounds
    passed = {(r.model, r.sample): r.verdict.outcome == "pass" for r in revision.rollouts_as("solver")}
    scores = [Score() for _ in policy.solvers]
    while True:
        step = STRATEGIES[policy.strategy].decide(
            Evidence(scores, policy.confirm, rounds[-1].outcome if rounds else None)
        )
        if isinstance(step, str):
            tallies = _tallies(state, revision)
            return ev.RoundDecided(
                candidate=state.id,
                revision=revision.number,
                round=len(rounds) + 1,
                outcome=step,
                tallies=tallies,
            )
        missing = []
        for index, (solver, more) in enumerate(zip(policy.solvers, step, strict=True)):
            for sample in range(scores[index].attempts, scores[index].attempts + more):
                if (solver.name, sample) in passed:
                    scores[index] = scores[index].after(passed[solver.name, sample])
                else:
                    missing.append(Solve(state.id, revision.number, "solver", solver, sample))
        if missing:
            return missing


def _distil(state: Candidate, revision: Revision) -> Owed:
    teacher, wanted = state.policy.teacher, state.policy.teacher_attempts
    if not teacher:
        return ev.Distilled(candidate=state.id)
    alike = {solver.name for solver in state.policy.solvers if solver.request == teacher.request}
    own = [r for r in revision.rollouts_as("solver") if r.model in alike and not r.verdict.cheats]
    # An attempt that calibration's tighter limits cut short is not one that the teacher would have made.
    reusable = [r for r in own if r.ending == "finished"]
    reused = sorted(reusable, key=lambda r: r.verdict.outcome != "pass")[:wanted]
    made = {r.sample: r for r in revision.rollouts_as("teacher")}
    jobs = [
        Solve(state.id, revision.number, "teacher", teacher, sample) for sample in range(wanted - len(reused))
    ]
    if waiting := [job for job in jobs if job.sample not in made and not _exhausted(state, job)]:
        return waiting
    rollouts = tuple(rollout.attempt for rollout in [*reused, *made.values()])
    return ev.Distilled(candidate=state.id, rollouts=rollouts, reused=len(reused))


def _give_up(state: Candidate, jobs: Sequence[Job]) -> Decision | None:
    for job in jobs:
        if not (fault := _exhausted(state, job)):
            continue
        if fault.source in ("verifier", "task") and isinstance(job, Solve):
            return _send_back(state, "verifier", [fault.cause])
        reason: ev.DiscardReason = "candidate_budget" if fault.source == "budget" else "faults"
        return ev.Discarded(candidate=state.id, reason=reason, detail=fault.cause)
    return None


def _exhausted(state: Candidate, job: Job) -> ev.JobFaulted | None:
    faults = state.faults.get(job.key, ())
    # Validation needs many containers to survive, and another try costs no tokens.
    allowed = state.policy.max_faults * (_VALIDATION_PATIENCE if isinstance(job, Validate) else 1)
    if faults and (len(faults) >= allowed or faults[-1].source in ("budget", "task")):
        return faults[-1]
    return None


def _send_back(state: Candidate, reason: ev.RevisionReason, problems: Sequence[str] = ()) -> Decision:
    if reason in REPAIR_REASONS and state.repairs >= state.policy.max_repairs:
        return ev.Discarded(candidate=state.id, reason="max_repairs", detail="\n".join([reason, *problems]))
    if reason not in REPAIR_REASONS and _out_of_rounds(state):
        return ev.Discarded(candidate=state.id, reason="max_rounds", detail="\n".join([reason, *problems]))
    revision = state.current.number if state.current else 0
    return ev.RevisionOrdered(candidate=state.id, revision=revision, reason=reason, problems=tuple(problems))


def _retain(state: Candidate, revision: Revision) -> ev.Retained:
    tallies = _tallies(state, revision)
    if _had_feedback(state):
        twins = [past.decided for past in state.past if past.fingerprint == revision.draft.fingerprint]
        tallies = next((decided.tallies for decided in twins if decided), tallies)
    return ev.Retained(
        candidate=state.id, revision=revision.number, rounds=len(state.rounds), tallies=tallies
    )


def _tallies(state: Candidate, revision: Revision) -> dict[str, ev.Tally]:
    outcomes = {
        solver.name: [r.verdict.outcome for r in revision.rollouts_as("solver") if r.model == solver.name]
        for solver in state.policy.solvers
    }
    return {name: ev.Tally(passes=seen.count("pass"), attempts=len(seen)) for name, seen in outcomes.items()}


def _had_feedback(state: Candidate) -> bool:
    """A single solver's one round is advice: whatever the author then submits, even unchanged, is final."""
    advised = any(past.reason == "feedback" for past in state.past)
    return advised and not STRATEGIES[state.policy.strategy].revises_to_target


def _out_of_rounds(state: Candidate) -> bool:
    return (
        STRATEGIES[state.policy.strategy].revises_to_target and len(state.rounds) >= state.policy.max_rounds
    )
