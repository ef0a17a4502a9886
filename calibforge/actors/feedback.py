"""What the author is told about a candidate."""

from functools import partial

from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from calibforge.rounds.state import Candidate, PastRevision, Revision
from calibforge.rounds.strategies import STRATEGIES
from calibforge.terminal import one_line
from calibforge_agents.author.agent import Assignment, AttemptSummary
from calibforge_sandbox.files import Files


def assignment_for(
    state: Candidate, files: Files, reader: LogReader, solver_timeout_sec: float
) -> Assignment:
    names, strategy = _solver_labels(state.policy), STRATEGIES[state.policy.strategy]
    revision, order = state.current, state.order
    rollouts = [r for r in reader.events(ev.RolloutFinished, state.id) if r.role == "solver"]
    history = [_history_line(past, names) for past in state.past]
    if revision:
        history.append(
            f"Revision {revision.number}, the current one. Your note: {revision.draft.note or 'none'}"
        )
    return Assignment(
        candidate=state.id,
        clue=state.clue.text,
        domain=state.clue.domain,
        goal=strategy.kept_when if strategy.revises_to_target else None,
        solver_timeout_sec=solver_timeout_sec,
        imported=state.imported,
        revision=revision.number + 1 if revision else 1,
        files=files,
        reason=order.reason if order else None,
        problems=order.problems if order else (),
        scores=_scores(revision.decided, names) if revision else (),
        attempts=[_summary(revision, r, names) for r in revision.rollouts_as("solver")] if revision else (),
        history=history,
        rounds_left=state.policy.max_rounds - len(state.rounds),
        trajectories={_id(r, names): partial(reader.transcript, state.id, r.attempt) for r in rollouts},
    )


def _solver_labels(policy: ev.Policy) -> dict[str, str]:
    names = [solver.name for solver in policy.solvers]
    seats = STRATEGIES[policy.strategy].seats
    return dict(zip(names, seats if len(seats) > 1 else names, strict=True))


def _id(rollout: ev.RolloutFinished, names: dict[str, str]) -> str:
    return f"r{rollout.revision}/{names.get(rollout.model, rollout.model)}/{rollout.sample}"


def _scores(decided: ev.RoundDecided | None, names: dict[str, str]) -> list[str]:
    return [
        f"{names.get(name, name)} passed {tally.passes} of {tally.attempts}"
        for name, tally in (decided.tallies if decided else {}).items()
        if tally.attempts
    ]


def _history_line(past: PastRevision, names: dict[str, str]) -> str:
    result = "; ".join([past.reason, *_scores(past.decided, names)])
    return f"Revision {past.number} ({result}). Your note: {one_line(past.note, 600) or 'none'}"


def _summary(revision: Revision, rollout: ev.RolloutFinished, names: dict[str, str]) -> AttemptSummary:
    examined = revision.examined.get(rollout.attempt)
    failed = [
        name.rpartition("::")[2] for name, status in rollout.verdict.tests.items() if status != "passed"
    ]
    return AttemptSummary(
        id=_id(rollout, names),
        solver=rollout.model,
        outcome=rollout.verdict.outcome,
        steps=rollout.steps,
        ending=rollout.ending,
        failed_tests=[one_line(name) for name in failed[:12]],
        self_assessment=one_line(rollout.self_assessment, 500),
        diagnosis=one_line(examined.diagnosis, 1200) if examined else "",
        sound=examined.sound if examined else True,
    )
