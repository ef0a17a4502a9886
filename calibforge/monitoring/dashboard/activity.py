"""What each candidate is doing now."""

from dataclasses import dataclass

from calibforge.log import events as ev
from calibforge.log.reader import LogReader
from calibforge.monitoring import words
from calibforge.monitoring.lines import job_name, rollout_result

LISTED = 200
"""Finished candidates in the table. A search reaches the rest."""
_ENDING_KINDS = tuple(
    kind for kind, cls in ev.KINDS.items() if issubclass(cls, ev.JobEvent) and kind not in ev.BULK_KINDS
)
_VERBS = {"author": "writing", "judge": "judging", "solver": "solving", "teacher": "distilling"}


@dataclass(frozen=True)
class CandidateView:
    id: str
    status: str
    doing: str
    outcomes: tuple[str, ...]
    usd: float


@dataclass(frozen=True)
class Conversation:
    attempt: int
    name: str
    rollout: bool
    outcome: str
    """`running`, `interrupted`, `done`, or a rollout's `pass`, `fail` or `fault`."""
    result: str


def live_since(reader: LogReader) -> int | None:
    """Where the live daemon started, or None. A job from before that is not in flight."""
    return reader.before_last(0, kinds=["run_started"]) if reader.folder.in_use else None


def list_candidates(reader: LogReader, search: str = "") -> list[CandidateView]:
    """Unfinished ones, oldest first, and then those most recently decided."""
    found = """(instr(lower(id || ' ' || clue || ' ' || coalesce(domain, '')), lower(?))
        OR lower(?) IN (status, replace(status, 'discarded', 'dropped')))"""
    columns = f"SELECT id, status, finished, reason FROM candidates WHERE {found}"
    rows = reader.query(f"{columns} AND NOT finished ORDER BY opened_seq", [search, search])
    rows += reader.query(f"{columns} AND finished ORDER BY decided_at DESC LIMIT ?", [search, search, LISTED])
    if (reader.latest(ev.RunStarted) or ev.RunStarted()).command == "eval":
        tasks = "SELECT DISTINCT candidate FROM events WHERE instr(lower(candidate), lower(?))"
        rows += [(task, "task", True, None) for (task,) in reader.query(tasks, [search])]
    since = live_since(reader)
    views = []
    for candidate, status, finished, reason in rows:
        doing = f"dropped: {words.spaced(reason)}" if reason else status
        if since and not finished:
            doing = _doing(reader, candidate, since)
        rounds = reader.query("SELECT outcome FROM rounds WHERE candidate = ? ORDER BY round", [candidate])
        [(usd,)] = reader.query("SELECT total(usd) FROM spend WHERE candidate = ?", [candidate])
        views.append(CandidateView(candidate, status, doing, tuple(outcome for (outcome,) in rounds), usd))
    return views


def _doing(reader: LogReader, candidate: str, since: int) -> str:
    in_flight = reader.query(
        f"""SELECT body FROM events AS job INDEXED BY events_by_candidate
        WHERE candidate = ? AND kind = 'job_started' AND seq > ? AND NOT EXISTS (
            SELECT 1 FROM events INDEXED BY events_by_candidate
            WHERE candidate = job.candidate AND kind IN {_ENDING_KINDS} AND attempt = job.seq
                AND json_extract(body, '$.job') = json_extract(job.body, '$.job')
        )""",
        [candidate, since],
    )
    jobs = [ev.JobStarted.model_validate_json(body) for (body,) in in_flight]
    if not jobs:
        return "waiting"
    if jobs[0].job.endswith("/validate"):
        return "validating"
    verb = _VERBS.get(jobs[0].role, jobs[0].role)
    return f"{verb}: {', '.join(sorted({str(job.model) for job in jobs}))}" if verb == "solving" else verb


def list_conversations(reader: LogReader, candidate: str) -> list[Conversation]:
    """Every try that has a message, oldest first."""
    since = live_since(reader)
    events = (record.event for record in reader.records(candidate=candidate, kinds=_ENDING_KINDS))
    endings = {(event.attempt, event.job): event for event in events if isinstance(event, ev.JobEvent)}
    conversations = []
    for attempt, job, seq in reader.query(
        """SELECT attempt, json_extract(body, '$.job'), seq FROM events WHERE seq IN (
            SELECT min(seq) FROM events WHERE candidate = ? AND kind = 'message' GROUP BY attempt
        ) ORDER BY seq""",
        [candidate],
    ):
        match endings.get((attempt, job)):
            case ev.RolloutFinished() as rollout:
                outcome, result = str(rollout.verdict.outcome), rollout_result(rollout)
            case ev.JobFaulted() as fault:
                outcome, result = "fault", f"{fault.source} fault: {fault.cause}"
            case None:
                outcome = result = "running" if since and seq > since else "interrupted"
            case _:
                outcome = result = "done"
        name = job_name(job, candidate)
        is_rollout = not {"author", "judge"} & set(name.split()[:2])
        conversations.append(Conversation(attempt, name, is_rollout, outcome, result))
    return conversations
