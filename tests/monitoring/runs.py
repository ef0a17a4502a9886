"""Small logs, written event by event."""

import json
import sqlite3
import time
from contextlib import closing

from click.testing import CliRunner

from calibforge.cli import main
from calibforge.log import events as ev
from calibforge.log.bus import create_log, to_row
from calibforge.log.folder import RunFolder
from calibforge.log.reader import LogReader
from calibforge.monitoring.summary import summarise
from calibforge_agents.records import Source, Usage
from calibforge_sandbox.files import File
from calibforge_sandbox.validation.findings import Finding, Validation
from calibforge_sandbox.verifier.verdict import Verdict
from scripts.generate_log import POLICY

MARKUP = "[/bold][red]x[/]<img src=x onerror=alert(1)></script><b>y</b>"
TRICKY = f"\x1b]0;title\x07\x1b[2J\x9b\r\u202e{MARKUP}"
CONTROLS = "\x1b\x07\x9b\r\u202e"


class Run:
    def __init__(self, path):
        path.mkdir()
        self.folder, self.seq = RunFolder(path), 0
        create_log(self.folder.log)

    def _execute(self, sql, rows):
        with closing(sqlite3.connect(self.folder.log)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.executemany(sql, rows)

    def add(self, *events, at=None):
        records = [ev.Record(self.seq + n, at or time.time(), event) for n, event in enumerate(events, 1)]
        self._execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", map(to_row, records))
        self.seq += len(events)
        return self.seq

    def start(self, at=None, **settings):
        self.add(ev.RunStarted(**{"policy": POLICY, "models": ("pro", "flash"), **settings}), at=at)

    def open(self, candidate):
        self.add(opened(candidate))

    def draft(self, candidate, revision, texts, **fields):
        files = {name: File(text.encode()) for name, text in texts.items()}
        self._execute(
            "INSERT OR IGNORE INTO blobs VALUES (?, ?)", [(f.digest, f.data) for f in files.values()]
        )
        manifest = {name: (file.digest, file.mode) for name, file in files.items()}
        self.add(
            ev.Drafted(
                candidate=candidate, job="", revision=revision, files=manifest, fingerprint="", **fields
            )
        )

    def job(self, candidate, model="flash", sample=0):
        """Start a rollout. Returns the fields that its later events carry."""
        key = f"{candidate}/r1/solver/{model}/{sample}"
        attempt = self.add(ev.JobStarted(candidate=candidate, job=key, role="solver", model=model))
        return {"candidate": candidate, "job": key, "attempt": attempt}

    def summary(self):
        with LogReader(self.folder) as reader:
            return summarise(reader)


def opened(candidate):
    return ev.CandidateOpened(candidate=candidate, clue=ev.Clue(text=f"about {candidate}"), policy=POLICY)


def rollout(model, passed, **fields):
    verdict = Verdict(outcome="pass" if passed else "fail", reward=passed)
    defaults = {"job": "", "revision": 1, "sample": 0, "steps": 3, "verdict": verdict}
    return ev.RolloutFinished(model=model, **defaults | fields)


def decided(candidate, outcome, round=1):
    return ev.RoundDecided(candidate=candidate, revision=round, round=round, outcome=outcome, tallies={})


def spent(ids, usd, model="flash"):
    return ev.Spent(
        **ids, role="solver", model=model, usage=Usage(prompt_tokens=100, cached_tokens=25, usd=usd)
    )


def command(ids, text):
    call = {"id": "1", "function": {"name": "execute_bash", "arguments": json.dumps({"command": text})}}
    return ev.MessageAdded(**ids, message={"role": "assistant", "content": None, "tool_calls": [call]})


def output(ids, text):
    return ev.MessageAdded(**ids, message={"role": "tool", "content": text})


def write_tricky(run):
    """Every kind of event, with escape sequences, markup and HTML in each text that comes from outside."""
    clue, name = ev.Clue(text=TRICKY, domain=TRICKY), "tricky"
    run.start(demo=True, models=(TRICKY,))
    run.add(ev.CluesInvented(job="clues", clues=(clue,)), ev.ClueQueued(candidate=name, clue=clue))
    run.add(ev.CandidateOpened(candidate=name, clue=clue, policy=POLICY, demo=True))
    run.draft(name, 1, {"instruction.md": TRICKY, TRICKY: "old"})
    sources = (Source(url="javascript:alert(1)", title=TRICKY),)
    run.draft(
        name, 2, {"instruction.md": TRICKY, TRICKY: TRICKY}, note=TRICKY, tags=(TRICKY,), sources=sources
    )
    ids = run.job(name, TRICKY)
    verdict = Verdict(outcome="fail", reward=0, tests={TRICKY: "failed"}, cheats=(TRICKY,))
    run.add(
        spent(ids, 1, TRICKY),
        command(ids, TRICKY),
        output(ids, TRICKY),
        rollout(TRICKY, False, **ids, verdict=verdict, self_assessment=TRICKY),
        ev.JobFaulted(**ids, source="provider", cause=TRICKY),
        ev.AuthorStopped(candidate=name, job="", gave_up=False, reason=TRICKY),
        ev.Validated(
            candidate=name,
            job="",
            revision=2,
            validation=Validation(findings=(Finding(check="a", message=TRICKY),)),
        ),
        ev.Reviewed(candidate=name, job="", revision=2, problems=(TRICKY,)),
        ev.Examined(candidate=name, job="", revision=1, rollout=ids["attempt"], diagnosis=TRICKY),
        ev.PolicyChanged(candidate=name, policy=POLICY),
        decided(name, "too_hard"),
        ev.RevisionOrdered(candidate=name, revision=2, reason="unfair", problems=(TRICKY,)),
        ev.Retained(candidate=name, revision=2, rounds=1, tallies={TRICKY: ev.Tally(passes=1, attempts=2)}),
        ev.Distilled(candidate=name),
        opened("other"),
        ev.Discarded(candidate="other", reason="faults", detail=TRICKY),
        ev.ModelThrottled(model=TRICKY, concurrency=1, configured=2),
        ev.WorkPaused(scope=f"model:{TRICKY}", cause=TRICKY),
        ev.WorkResumed(scope=TRICKY),
        ev.RunStopping(),
        ev.RunStopped(reason="error", detail=TRICKY),
    )


def write_evaluation(run):
    run.add(ev.RunStarted(command="eval", models=("flash",)))
    ids = {"candidate": "My Task", "job": "My Task/flash/0", "attempt": 0}
    run.add(spent(ids, 0.5), command(ids, "ls"), rollout("flash", True, **ids, revision=0))
    run.add(ev.JobFaulted(candidate="broken", job="broken/flash/0", source="task", cause="no Dockerfile"))


def cli(folder, *arguments, status=0):
    # With colour on, click leaves escape sequences in the output for the tests to find.
    result = CliRunner().invoke(
        main, [*arguments, "--dir", str(folder.path)], catch_exceptions=False, color=True
    )
    assert result.exit_code == status, result.output
    return result
