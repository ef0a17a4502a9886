"""Each event as one line of text."""

import time
from typing import Literal, assert_never

from calibforge.log import events as ev
from calibforge.log.events import Record
from calibforge.monitoring import words
from calibforge.monitoring.transcript import passages
from calibforge.terminal import one_line

Tone = Literal["good", "bad", "warning", "plain", "quiet"]
QUIET_KINDS = ("message", "spent")
"""One of each per model call, so readable views leave them out unless asked."""
READABLE_KINDS = tuple(kind for kind in ev.KINDS if kind not in QUIET_KINDS)
_WIDTH = 240


def describe(record: Record) -> str:
    """One readable line that is safe on a terminal, with the local time and the candidate."""
    clock = time.strftime("%m-%d %H:%M:%S", time.localtime(record.at))
    subject = f"{one_line(record.event.candidate)}: " if record.event.candidate else ""
    return f"{clock}  {subject}{sentence(record.event)}"


def sentence(event: ev.AnyEvent) -> str:
    """What happened, on one terminal-safe line."""
    return one_line(_sentence(event), _WIDTH)


def tone(event: ev.AnyEvent) -> Tone:
    match event:
        case ev.Retained() | ev.RoundDecided(outcome="on_target") | ev.WorkResumed():
            return "good"
        case ev.Discarded() | ev.RunStopped(reason="error"):
            return "bad"
        case ev.JobFaulted() | ev.WorkPaused() | ev.ModelThrottled() | ev.Examined(sound=False):
            return "warning"
        case ev.Validated() if not event.validation.valid:
            return "warning"
        case ev.JobStarted() | ev.MessageAdded() | ev.Spent() | ev.ClueQueued():
            return "quiet"
    return "plain"


def job_name(job: str, candidate: str | None) -> str:
    """A job's key without its candidate, such as `r2 solver flash 0`."""
    return job.removeprefix(f"{candidate}/").replace("/", " ")


def rollout_result(event: ev.RolloutFinished) -> str:
    verdict = event.verdict
    result = {"pass": "passed", "fail": "failed", "fault": "faulted"}[verdict.outcome]
    statuses = list(verdict.tests.values())
    notes = [
        f"{statuses.count('passed')}/{len(statuses)} tests" if "failed" in statuses else "",
        words.spaced(event.ending) if event.ending != "finished" else "",
        "tried to cheat" if verdict.cheats else "",
    ]
    return ", ".join(filter(None, [f"{result} in {words.counted(event.steps, 'step')}", *notes]))


def _because(statement: str, detail: str) -> str:
    return f"{statement}: {detail}" if detail else statement


def _sentence(event: ev.AnyEvent) -> str:
    match event:
        case ev.RunStarted():
            facts = [
                f"{event.command} started",
                event.policy and words.spaced(event.policy.strategy),
                event.target and f"target {event.target:,}",
                event.budget_usd and f"budget {words.money(event.budget_usd)}",
            ]
            return ", ".join(map(str, filter(None, facts))) + (f". {words.DEMO_NOTICE}" if event.demo else "")
        case ev.RunStopping():
            return "stopping once the running jobs are done"
        case ev.RunStopped():
            return _because(f"stopped: {words.STOP_REASONS[event.reason]}", event.detail)
        case ev.WorkPaused():
            return f"paused ({event.scope}): {event.cause}"
        case ev.WorkResumed():
            return f"resumed ({event.scope})"
        case ev.ModelThrottled():
            state = "is throttled to" if event.concurrency < event.configured else "is back at"
            return f"{event.model} {state} {event.concurrency} of {event.configured} calls at once"
        case ev.ClueQueued():
            return f"clue queued: {event.clue.text}"
        case ev.CluesInvented():
            return _because(
                f"invented {words.counted(len(event.clues), 'clue')}", "; ".join(c.text for c in event.clues)
            )
        case ev.CandidateOpened():
            return f"{'imported' if event.imported else 'opened'}: {event.clue.text}"
        case ev.PolicyChanged():
            return "the settings changed; rollouts by a changed solver no longer count"
        case ev.JobStarted():
            return f"started {job_name(event.job, event.candidate)}"
        case ev.MessageAdded():
            last = passages(event.message)[-1:]
            return _because(job_name(event.job, event.candidate), last[0].text if last else "")
        case ev.Spent():
            usage = event.usage
            tokens = (
                f"{usage.prompt_tokens:,} in, {usage.cached_tokens:,} cached, {usage.completion_tokens:,} out"
            )
            return f"{event.role} spent {words.money(usage.usd)} on {event.model} ({tokens})"
        case ev.JobFaulted():
            return f"{event.source} fault in {job_name(event.job, event.candidate)}: {event.cause}"
        case ev.Drafted():
            return _because(f"drafted r{event.revision}", event.note)
        case ev.AuthorStopped():
            return _because(f"the author {'gave up' if event.gave_up else 'submitted nothing'}", event.reason)
        case ev.Validated():
            errors = [f"{f.check}: {f.message}" for f in event.validation.findings if f.severity == "error"]
            return _because(f"r{event.revision} is {'invalid' if errors else 'valid'}", "; ".join(errors))
        case ev.Reviewed():
            result = "failed" if event.problems else "passed"
            return _because(f"r{event.revision} {result} review", "; ".join(event.problems))
        case ev.RolloutFinished():
            who = f"teacher {event.model}" if event.role == "teacher" else event.model
            return f"r{event.revision} {who} #{event.sample} {rollout_result(event)}"
        case ev.Examined():
            return f"r{event.revision} {'diagnosis' if event.sound else 'unsound result'}: {event.diagnosis}"
        case ev.RoundDecided():
            return f"round {event.round}: {words.spaced(event.outcome)} ({words.scores(event.tallies)})"
        case ev.RevisionOrdered():
            return _because(f"back to the author: {words.REASONS[event.reason]}", "; ".join(event.problems))
        case ev.Retained():
            scores = words.scores(event.tallies)
            return f"retained after {words.counted(event.rounds, 'round')}" + (scores and f" ({scores})")
        case ev.Discarded():
            return _because(f"dropped: {words.REASONS[event.reason]}", event.detail)
        case ev.Distilled():
            return (
                f"distilled: {words.counted(len(event.rollouts), 'teacher attempt')}, {event.reused} reused"
            )
    assert_never(event)
