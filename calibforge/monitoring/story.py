"""One candidate's history, revision by revision. `show`, the dashboard and the report all tell it from this."""

from dataclasses import dataclass, field
from functools import lru_cache

from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from calibforge.monitoring import words
from calibforge.monitoring.changes import FileChange, compare
from calibforge.monitoring.lines import rollout_result, sentence
from calibforge.rounds.strategies import STRATEGIES


@dataclass(frozen=True)
class DiffLimits:
    """The lines kept of each file's diff. None keeps all."""

    first_draft: int | None
    revision: int | None = 200


SHORT, WHOLE = DiffLimits(40), DiffLimits(None, None)


@dataclass(slots=True)
class Rollout:
    attempt: int
    role: str
    model: str
    sample: int
    outcome: str
    steps: int
    result: str
    failed_tests: list[str]
    cheats: tuple[str, ...]
    self_assessment: str
    diagnosis: str = ""
    sound: bool = True


@dataclass(slots=True)
class Chapter:
    revision: int
    note: str = ""
    changes: list[FileChange] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What validation and the judge's review found."""
    incidents: list[str] = field(default_factory=list)
    """Faults, changed settings and an author who stopped. None of them is a verdict."""
    rollouts: list[Rollout] = field(default_factory=list)
    round: int | None = None
    outcome: str | None = None
    scores: str = ""
    sent_back: str = ""


@dataclass(slots=True)
class Story:
    id: str
    usd: float
    status: str = "evaluated"
    """Or `queued`, `open`, `retained` or `discarded`."""
    why: str = ""
    """Why it was kept or dropped."""
    clue: str = ""
    domain: str | None = None
    tags: tuple[str, ...] = ()
    demo: bool = False
    strategy: str | None = None
    sources: list[dict[str, str]] = field(default_factory=list)
    instruction: str = ""
    """That of the latest revision."""
    revisions: list[Chapter] = field(default_factory=list)


def tell(reader: LogReader, candidate: str, limits: DiffLimits = SHORT) -> Story:
    teller = _Teller(reader, candidate, limits)
    for record in reader.milestones(candidate):
        teller.take(record.event)
    for chapter in teller.story.revisions:
        chapter.rollouts.sort(key=lambda rollout: (rollout.role, rollout.model, rollout.sample))
    if instruction := teller.files.get("instruction.md"):
        teller.story.instruction = teller.blob(instruction[0]).decode("utf-8-sig", "replace")
    if not teller.policy:
        teller.story.demo = (reader.latest(ev.RunStarted) or ev.RunStarted()).demo
    return teller.story


class _Teller:
    def __init__(self, reader: LogReader, candidate: str, limits: DiffLimits) -> None:
        self.story = Story(candidate, sum((row.usd for row in reader.spend(candidate)), 0.0))
        self.blob = lru_cache(maxsize=16)(reader.blob)
        self.limits = limits
        self.files: ev.Manifest = {}
        self.policy: ev.Policy | None = None

    def chapter(self, revision: int | None = None) -> Chapter:
        """The latest one, unless `revision` names another."""
        chapters = self.story.revisions
        for chapter in reversed(chapters):
            if revision in (None, chapter.revision):
                return chapter
        chapters.append(Chapter(1 if revision is None else revision))
        return chapters[-1]

    def take(self, event: ev.AnyEvent) -> None:
        story = self.story
        match event.kind:
            case "clue_queued" if not self.policy:
                story.status, story.clue, story.domain = "queued", event.clue.text, event.clue.domain
            case "candidate_opened":
                story.status, story.clue, story.domain = "open", event.clue.text, event.clue.domain
                story.demo, story.strategy, self.policy = event.demo, event.policy.strategy, event.policy
            case "policy_changed":
                if story.status == "open":
                    story.strategy, self.policy = event.policy.strategy, event.policy
                self.chapter().incidents.append(sentence(event))
            case "job_faulted" | "author_stopped":
                self.chapter().incidents.append(sentence(event))
            case "drafted":
                self.take_draft(event)
            case "validated":
                errors = [f for f in event.validation.findings if f.severity == "error"]
                self.chapter(event.revision).problems += [f"{f.check}: {f.message}" for f in errors]
            case "reviewed":
                self.chapter(event.revision).problems += [f"review: {problem}" for problem in event.problems]
            case "rollout_finished":
                self.chapter(event.revision).rollouts.append(_rollout(event))
            case "examined":
                for rollout in self.chapter(event.revision).rollouts:
                    if rollout.attempt == event.rollout:
                        rollout.diagnosis, rollout.sound = event.diagnosis, event.sound
            case "round_decided":
                chapter = self.chapter(event.revision)
                chapter.round, chapter.outcome = event.round, event.outcome
                chapter.scores = words.scores(event.tallies)
            case "revision_ordered" if event.reason != "unsubmitted":
                self.chapter().sent_back = words.REASONS[event.reason]
            case "retained":
                story.status, story.why = "retained", _why_retained(event, self.policy)
            case "discarded":
                story.status = "discarded"
                story.why = ": ".join(filter(None, [f"Dropped: {words.REASONS[event.reason]}", event.detail]))

    def take_draft(self, draft: ev.Drafted) -> None:
        story, chapter = self.story, self.chapter(draft.revision)
        max_lines = self.limits.revision if self.files else self.limits.first_draft
        chapter.note, chapter.changes = draft.note, compare(self.files, draft.files, self.blob, max_lines)
        story.domain, story.tags = draft.domain or story.domain, draft.tags
        story.sources = [{"url": source.url, "title": source.title} for source in draft.sources]
        self.files = draft.files


def _rollout(event: ev.RolloutFinished) -> Rollout:
    verdict = event.verdict
    return Rollout(
        attempt=event.attempt,
        role=event.role,
        model=event.model,
        sample=event.sample,
        outcome=verdict.outcome,
        steps=event.steps,
        result=rollout_result(event),
        failed_tests=[name for name, status in verdict.tests.items() if status == "failed"],
        cheats=verdict.cheats,
        self_assessment=event.self_assessment,
    )


def _why_retained(event: ev.Retained, policy: ev.Policy | None) -> str:
    rule = STRATEGIES[policy.strategy if policy else "none"].kept_when
    scores = words.scores(event.tallies)
    return f"Retained after {words.counted(event.rounds, 'round')}: {rule}{scores and f' ({scores})'}."
