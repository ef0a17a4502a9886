"""Every event. Stored logs hold these, so a field may be added with a default but never changed."""

import hashlib
import json
import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from calibforge_agents.records import ChatMessage, Ending, Source, Usage, Value
from calibforge_sandbox.validation.findings import Validation
from calibforge_sandbox.verifier.verdict import Verdict

Role = Literal["author", "judge", "solver", "teacher", "clues"]
RoundOutcome = Literal["on_target", "too_easy", "too_hard", "inverted", "feedback"]
RepairReason = Literal["invalid", "unchanged", "unsolved", "specification", "verifier", "unsubmitted"]
RevisionReason = Literal[RepairReason, "too_easy", "too_hard", "inverted", "feedback", "unfair"]
DiscardReason = Literal[
    "max_rounds", "max_repairs", "author_gave_up", "candidate_budget", "faults", "unusable"
]
Manifest = dict[str, tuple[str, int]]
"""Each file's path, with the digest of its blob and its mode."""


def candidate_id(label: str, identity: str) -> str:
    """A readable name that is safe as a folder, and the same whenever `identity` is."""
    plain = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall(r"[a-z0-9]+", plain)[:5])[:40].strip("-") or "task"
    return f"{slug}-{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:8]}"


class Clue(Value):
    text: str
    domain: str | None = None

    @property
    def id(self) -> str:
        """The id of the candidate that this clue becomes. Case and spacing do not matter."""
        words = " ".join(unicodedata.normalize("NFKC", self.text).casefold().split())
        return candidate_id(words, words)


class Solver(Value):
    """A model under the settings that its outcomes hold for."""

    name: str
    request: dict[str, Any] = {}
    """The provider's model name, and the sampling settings."""
    max_steps: int = 100
    timeout_sec: float = 1800


class Policy(Value):
    """All that the round manager needs from the config, fixed when a candidate opens."""

    strategy: str
    solvers: tuple[Solver, ...] = ()
    """Under `contrastive`: the strong one, then the weak one."""
    confirm: bool = True
    review: bool = True
    max_rounds: int = 50
    max_repairs: int = 4
    max_faults: int = 5
    teacher: Solver | None = None
    teacher_attempts: int = 2
    prompts: dict[str, str] = {}
    """The hash of each prompt."""


class Tally(Value):
    passes: int = 0
    attempts: int = 0


class BaseEvent(Value):
    candidate: str | None = None


class CandidateEvent(BaseEvent):
    candidate: str


class JobEvent(BaseEvent):
    job: str
    """The job's key: candidate, revision, role, solver and sample."""
    attempt: int = 0
    """The `seq` of the `job_started` event of this try. It names the transcript."""


class RunStarted(BaseEvent):
    """A daemon or an evaluation took the folder."""

    kind: Literal["run_started"] = "run_started"
    command: str = "run"
    version: str = ""
    demo: bool = False
    target: int | None = None
    budget_usd: float | None = None
    daily_usd: float | None = None
    policy: Policy | None = None
    models: tuple[str, ...] = ()
    mix: dict[str, float] = {}
    benchmarks: tuple[str, ...] = ()


class RunStopping(BaseEvent):
    """The daemon starts no more jobs, and waits for the running ones."""

    kind: Literal["run_stopping"] = "run_stopping"


class RunStopped(BaseEvent):
    """It let go of the folder. A killed daemon writes none."""

    kind: Literal["run_stopped"] = "run_stopped"
    reason: Literal["target", "budget", "clues", "signal", "stop", "error", "done"]
    detail: str = ""


class WorkPaused(BaseEvent):
    """Work waits. `scope` is `user`, `engine`, `daily_limit` or `model:NAME`. A restart ends every pause."""

    kind: Literal["work_paused"] = "work_paused"
    scope: str
    cause: str


class WorkResumed(BaseEvent):
    """The pause of that scope is over."""

    kind: Literal["work_resumed"] = "work_resumed"
    scope: str


class ModelThrottled(BaseEvent):
    """A model's concurrency shrank after throttling, or is back at its `configured` value."""

    kind: Literal["model_throttled"] = "model_throttled"
    model: str
    concurrency: int
    configured: int


class ClueQueued(CandidateEvent):
    """A clue from `add` waits for a free place."""

    kind: Literal["clue_queued"] = "clue_queued"
    clue: Clue


class CluesInvented(JobEvent):
    """The daemon had a model think of clues."""

    kind: Literal["clues_invented"] = "clues_invented"
    clues: tuple[Clue, ...]


class CandidateOpened(CandidateEvent):
    """Work begins on a clue, or on an imported task."""

    kind: Literal["candidate_opened"] = "candidate_opened"
    clue: Clue
    policy: Policy
    imported: bool = False
    demo: bool = False


class PolicyChanged(CandidateEvent):
    """The config changed under an open candidate. Rollouts by a changed solver no longer count."""

    kind: Literal["policy_changed"] = "policy_changed"
    policy: Policy


class JobStarted(BaseEvent):
    """An actor began one try of a job."""

    kind: Literal["job_started"] = "job_started"
    job: str
    role: Role
    model: str | None = None


class MessageAdded(JobEvent):
    """One message of a conversation, stored once."""

    kind: Literal["message"] = "message"
    message: ChatMessage


class Spent(JobEvent):
    """The cost of one model call. It comes before the reply's `message`."""

    kind: Literal["spent"] = "spent"
    role: Role
    model: str
    usage: Usage


class JobFaulted(JobEvent):
    """A try ended without a result, and is never a verdict. Only `counted` ones use up the retries."""

    kind: Literal["job_faulted"] = "job_faulted"
    source: Literal["provider", "sandbox", "verifier", "judge", "task", "budget", "interrupted"]
    cause: str
    counted: bool = True


class Drafted(CandidateEvent, JobEvent):
    """The author submitted a revision, or a task was imported as revision 1."""

    kind: Literal["drafted"] = "drafted"
    revision: int
    files: Manifest
    fingerprint: str
    """Equal for revisions that solvers cannot tell apart."""
    domain: str | None = None
    tags: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    """Every page read so far."""
    note: str = ""


class AuthorStopped(CandidateEvent, JobEvent):
    """The author gave the clue up, or ran out of steps with no task to show."""

    kind: Literal["author_stopped"] = "author_stopped"
    gave_up: bool
    reason: str


class Validated(CandidateEvent, JobEvent):
    """The checks that need no model, duplicates and benchmark leaks included."""

    kind: Literal["validated"] = "validated"
    revision: int
    validation: Validation


class Reviewed(CandidateEvent, JobEvent):
    """The judge compared the tests with the instruction. No problems means approval."""

    kind: Literal["reviewed"] = "reviewed"
    revision: int
    problems: tuple[str, ...] = ()


class RolloutFinished(CandidateEvent, JobEvent):
    """The tests passed or failed one attempt by a solver or the teacher."""

    kind: Literal["rollout_finished"] = "rollout_finished"
    revision: int
    role: Literal["solver", "teacher"] = "solver"
    model: str
    sample: int
    verdict: Verdict
    steps: int
    ending: Ending = "finished"
    self_assessment: str = ""
    invalid_calls: int = 0
    context_tokens: int = 0
    """The length of the whole conversation, by the provider's count."""
    seconds: float = 0
    tools: str = ""
    """The digest of the blob that holds the tool definitions as sent."""


class Examined(CandidateEvent, JobEvent):
    """The judge explained a rollout. `sound` is false for an unfair failure or a dishonest pass."""

    kind: Literal["examined"] = "examined"
    revision: int
    rollout: int
    """The rollout's `attempt`."""
    diagnosis: str
    sound: bool = True


class RoundDecided(CandidateEvent):
    """Enough rollouts are in to place a revision."""

    kind: Literal["round_decided"] = "round_decided"
    revision: int
    round: int
    outcome: RoundOutcome
    tallies: dict[str, Tally]


class RevisionOrdered(CandidateEvent):
    """The task goes back to the author."""

    kind: Literal["revision_ordered"] = "revision_ordered"
    revision: int
    """The revision that is sent back."""
    reason: RevisionReason
    problems: tuple[str, ...] = ()


class Retained(CandidateEvent):
    """The task is kept. `tallies` are those of its final revision."""

    kind: Literal["retained"] = "retained"
    revision: int
    rounds: int
    tallies: dict[str, Tally]


class Discarded(CandidateEvent):
    """The candidate is dropped."""

    kind: Literal["discarded"] = "discarded"
    reason: DiscardReason
    detail: str = ""


class Distilled(CandidateEvent):
    """The teacher is done with a retained task. `rollouts` are the `attempt`s that count as its own."""

    kind: Literal["distilled"] = "distilled"
    rollouts: tuple[int, ...] = ()
    reused: int = 0


AnyEvent = (
    RunStarted
    | RunStopping
    | RunStopped
    | WorkPaused
    | WorkResumed
    | ModelThrottled
    | ClueQueued
    | CluesInvented
    | CandidateOpened
    | PolicyChanged
    | JobStarted
    | MessageAdded
    | Spent
    | JobFaulted
    | Drafted
    | AuthorStopped
    | Validated
    | Reviewed
    | RolloutFinished
    | Examined
    | RoundDecided
    | RevisionOrdered
    | Retained
    | Discarded
    | Distilled
)
Event = Annotated[AnyEvent, Field(discriminator="kind")]
KINDS: dict[str, type[AnyEvent]] = {cls.model_fields["kind"].default: cls for cls in get_args(AnyEvent)}
BULK_KINDS = ("message", "spent", "job_started")
"""Nearly all of a log. No decision depends on them."""
MILESTONE_KINDS = tuple(kind for kind in KINDS if kind not in BULK_KINDS)


@dataclass(frozen=True, slots=True)
class Record:
    """An event as stored. `seq` counts from 1 with no gap; `at` is Unix time."""

    seq: int
    at: float
    event: AnyEvent

    def json_line(self) -> str:
        """ASCII escapes keep control characters away from a terminal."""
        at = datetime.fromtimestamp(self.at, UTC).isoformat(timespec="milliseconds")
        fields = self.event.model_dump_json(ensure_ascii=True).replace("\x7f", "\\u007f")
        return f'{{"seq":{self.seq},"at":"{at}",{fields[1:]}'

    def to_json(self) -> dict[str, Any]:
        return dict(json.loads(self.json_line()))
