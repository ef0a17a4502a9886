"""Drives the real round manager with outcomes that a function supplies. No actor, log or container."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from calibforge.log import events as ev
from calibforge.rounds.jobs import Examine, Review, Solve, Validate, Write
from calibforge.rounds.manager import owed
from calibforge.rounds.state import apply, opened
from calibforge_sandbox.validation.findings import Validation
from calibforge_sandbox.verifier.verdict import Verdict

STRONG, WEAK = (ev.Solver(name=name, request={"model": name}) for name in ("strong", "weak"))
VERDICTS = {True: Verdict(outcome="pass", reward=1), False: Verdict(outcome="fail", reward=0)}
FILES = {"solution/solve.sh": ("digest", 0o100755)}


def policy(**changes):
    return ev.Policy(**{"strategy": "contrastive", "solvers": (STRONG, WEAK), "teacher": STRONG, **changes})


@dataclass
class World:
    """`passes(job)` decides each rollout. `override(job, ids)` may return an event to use instead."""

    policy: ev.Policy
    passes: object
    override: object = lambda job, ids: None
    order: object = list
    events: list = field(default_factory=list)
    waves: list = field(default_factory=list)

    def __post_init__(self):
        self.events.append(ev.CandidateOpened(candidate="c", clue=ev.Clue(text="clue"), policy=self.policy))
        self.state = opened(self.events[0])

    def record(self, event):
        self.events.append(event)
        self.state = apply(self.state, event)

    def run(self, until=lambda state: False):
        while not until(self.state) and (work := owed(self.state)):
            if not isinstance(work, Sequence):
                self.record(work)
                continue
            self.waves.append(work)
            for job in self.order(work):
                self.record(self.perform(job))
        return self.state

    def perform(self, job):
        ids = {"candidate": "c", "job": job.key, "attempt": len(self.events)}
        if event := self.override(job, ids):
            return event
        ids["revision"] = job.revision
        match job:
            case Write():
                return ev.Drafted(files=FILES, fingerprint=f"r{job.revision}", **ids)
            case Validate():
                return ev.Validated(validation=Validation(), **ids)
            case Review():
                return ev.Reviewed(**ids)
            case Examine():
                return ev.Examined(rollout=job.rollout.attempt, diagnosis="why", **ids)
            case Solve():
                verdict = VERDICTS[self.passes(job)]
                return ev.RolloutFinished(
                    role=job.role, model=job.solver.name, sample=job.sample, verdict=verdict, steps=1, **ids
                )

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]
