"""One candidate's state, folded from its events. No clock, randomness or live config is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import get_args

from calibforge.log import events as ev

REPAIR_REASONS = get_args(ev.RepairReason)


@dataclass(frozen=True)
class Revision:
    """A draft, and all that has been learnt about it."""

    draft: ev.Drafted
    validated: ev.Validated | None = None
    reviewed: ev.Reviewed | None = None
    rollouts: tuple[ev.RolloutFinished, ...] = ()
    examined: Mapping[int, ev.Examined] = field(default_factory=dict)
    decided: ev.RoundDecided | None = None

    @property
    def number(self) -> int:
        return self.draft.revision

    def rollouts_as(self, role: str) -> list[ev.RolloutFinished]:
        """In an order that does not depend on which finished first."""
        return sorted((r for r in self.rollouts if r.role == role), key=lambda r: (r.model, r.sample))


@dataclass(frozen=True)
class PastRevision:
    """The little that outlives a revision, so that state stays small through any number of rounds."""

    number: int
    fingerprint: str
    note: str
    reason: ev.RevisionReason
    decided: ev.RoundDecided | None
    reviewed: tuple[ev.Manifest, tuple[str, ...]] | None
    """The files that the judge saw, and the problems that it found."""
    rollouts: tuple[int, ...]

    @property
    def approved(self) -> bool:
        return self.reviewed is not None and not self.reviewed[1]


@dataclass(frozen=True)
class Candidate:
    id: str
    clue: ev.Clue
    policy: ev.Policy
    imported: bool = False
    demo: bool = False
    current: Revision | None = None
    past: tuple[PastRevision, ...] = ()
    order: ev.RevisionOrdered | None = None
    """Why the author has the task now."""
    stopped: ev.AuthorStopped | None = None
    repairs: int = 0
    """Returns to the author since the last round."""
    faults: Mapping[str, tuple[ev.JobFaulted, ...]] = field(default_factory=dict)
    retained: ev.Retained | None = None
    discarded: ev.Discarded | None = None
    distilled: ev.Distilled | None = None

    @property
    def rounds(self) -> list[ev.RoundDecided]:
        decisions = [revision.decided for revision in self.past] + [self.current and self.current.decided]
        return [decision for decision in decisions if decision]

    @property
    def draft(self) -> ev.Drafted:
        assert self.current, "nothing has been drafted yet"
        return self.current.draft

    @property
    def finished(self) -> bool:
        return bool(self.discarded or self.distilled)


def fold(events: Iterable[ev.AnyEvent]) -> Candidate:
    """The state after one candidate's events."""
    state: Candidate | None = None
    for event in events:
        if isinstance(event, ev.CandidateOpened):
            state = opened(event)
        elif state:
            state = apply(state, event)
    assert state, "the events hold no candidate"
    return state


def opened(event: ev.CandidateOpened) -> Candidate:
    return Candidate(event.candidate, event.clue, event.policy, event.imported, event.demo)


def apply(state: Candidate, event: ev.AnyEvent) -> Candidate:
    match event:
        case ev.Drafted():
            past = state.past + _summary(state)
            return replace(state, current=Revision(event), past=past, order=None, stopped=None, faults={})
        case ev.AuthorStopped():
            return replace(state, stopped=event)
        case ev.RevisionOrdered():
            # An author who submitted nothing still owes the earlier order.
            order = state.order if event.reason == "unsubmitted" and state.order else event
            repairs = state.repairs + 1 if event.reason in REPAIR_REASONS else 0
            return replace(state, order=order, stopped=None, repairs=repairs, faults={})
        case ev.JobFaulted(counted=True):
            return replace(
                state, faults={**state.faults, event.job: (*state.faults.get(event.job, ()), event)}
            )
        case ev.PolicyChanged():
            return _under_new_policy(state, event.policy)
        case ev.Retained():
            return replace(state, retained=event, faults={})
        case ev.Discarded():
            return replace(state, discarded=event)
        case ev.Distilled():
            return replace(state, distilled=event)
    if state.current and getattr(event, "revision", None) == state.current.number:
        return replace(state, current=_learn(state.current, event))
    return state


def _learn(revision: Revision, event: ev.AnyEvent) -> Revision:
    match event:
        case ev.Validated():
            return replace(revision, validated=event)
        case ev.Reviewed():
            return replace(revision, reviewed=event)
        case ev.RolloutFinished():
            return replace(revision, rollouts=(*revision.rollouts, event))
        case ev.Examined():
            return replace(revision, examined={**revision.examined, event.rollout: event})
        case ev.RoundDecided():
            return replace(revision, decided=event)
    return revision


def _summary(state: Candidate) -> tuple[PastRevision, ...]:
    if not (revision := state.current) or not state.order:
        return ()
    draft = revision.draft
    reviewed = (draft.files, revision.reviewed.problems) if revision.reviewed else None
    rollouts = tuple(rollout.attempt for rollout in revision.rollouts)
    return (
        PastRevision(
            draft.revision,
            draft.fingerprint,
            draft.note,
            state.order.reason,
            revision.decided,
            reviewed,
            rollouts,
        ),
    )


def _under_new_policy(state: Candidate, policy: ev.Policy) -> Candidate:
    """Outcomes hold only for the solver, prompt and rule that they were measured under."""
    old, revision = state.policy, state.current
    if state.retained:
        # Its calibration record is final. Only the teacher's unfinished work can change.
        policy = old.model_copy(
            update={"teacher": policy.teacher, "teacher_attempts": policy.teacher_attempts}
        )
    if revision and not state.order:
        same_prompt = old.prompts.get("solver") == policy.prompts.get("solver")
        unchanged = {
            ("solver", solver.name) for solver in policy.solvers if same_prompt and solver in old.solvers
        }
        if policy.teacher and policy.teacher == old.teacher:
            unchanged.add(("teacher", policy.teacher.name))
        rollouts = tuple(
            rollout for rollout in revision.rollouts if (rollout.role, rollout.model) in unchanged
        )
        revision = replace(revision, rollouts=rollouts, decided=revision.decided if state.retained else None)
    return replace(state, policy=policy, current=revision, faults={})
