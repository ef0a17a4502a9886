#!/usr/bin/env python
"""Write a simulated run of any size, to try and to measure the viewers.

The round manager is the real one. Replies, task files, costs, times and verdicts are drawn at random,
so the log shows nothing about any model. It ends as a killed daemon's does, with candidates still open.
"""

import heapq
import itertools
import json
import random
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from calibforge.log import events as ev
from calibforge.log.bus import create_log, to_row
from calibforge.log.folder import RunFolder
from calibforge.rounds.jobs import Examine, Job, Review, Solve, Validate, Write
from calibforge.rounds.manager import owed
from calibforge.rounds.state import Candidate, apply, opened
from calibforge_agents.records import PAPER_MIX, Source, Usage
from calibforge_sandbox.files import File, digest
from calibforge_sandbox.validation.findings import Finding, Validation
from calibforge_sandbox.verifier.verdict import Verdict

STRONG, WEAK = (ev.Solver(name=name, request={"model": name}) for name in ("pro", "flash"))
POLICY = ev.Policy(strategy="contrastive", solvers=(STRONG, WEAK), teacher=STRONG)
OPEN_AT_ONCE = 8
SECONDS_PER_TASK = 280
# The strong and the weak solver's chance of passing an easy, a fitting, a hard and a misleading revision.
CHANCES = [(0.97, 0.93), (0.92, 0.06), (0.05, 0.03), (0.1, 0.9)]
FIRST_WEIGHTS, LATER_WEIGHTS = (61, 19, 16, 4), (64, 15, 18, 3)
WORDS = (  # noqa: SIM905
    "archive backup buffer cache checksum column commit cron cursor daemon encoding export header index "
    "journal kernel ledger locale lock matrix merge mount offset packet parser patch queue quota record "
    "replica schema segment shard signal snapshot socket stream symlink timezone token vector volume"
).split()
FILE_LINES = {
    "instruction.md": 25,
    "tests/test_outputs.py": 110,
    "solution/solve.sh": 40,
    "environment/files/input.txt": 60,
}
FIXED_FILES = {
    "task.toml": File(b'version = "1.0"\n'),
    "environment/Dockerfile": File(b"FROM calibforge-base:1\nCOPY files/ /app/\n"),
}


class Simulation:
    def __init__(self, tasks: int, seed: int, alike: bool) -> None:
        self.tasks, self.alike, self.random = tasks, alike, random.Random(seed)
        self.sentences = [" ".join(self.random.choices(WORDS, k=8)) for _ in range(20_000)]
        self.now, self.seq, self.retained = time.time() - (tasks + 30) * SECONDS_PER_TASK, 0, 0
        self.states: dict[str, Candidate] = {}
        self.texts: dict[str, dict[str, list[str]]] = {}
        self.chances: dict[str, tuple[float, float]] = {}
        self.blobs: dict[str, bytes] = {}
        self.in_flight: set[str] = set()
        self.due: list[tuple[float, str, Iterator[ev.AnyEvent]]] = []

    def records(self) -> Iterator[ev.Record]:
        target = self.tasks + 100
        yield self.record(ev.RunStarted(demo=True, target=target, policy=POLICY, models=("pro", "flash")))
        while self.retained < self.tasks:
            while len(self.states) < OPEN_AT_ONCE:
                yield from self.open_candidate()
            self.now, key, job = heapq.heappop(self.due)
            yield self.record(event := next(job))
            if event.kind in ev.BULK_KINDS:
                heapq.heappush(self.due, (self.now + self.random.uniform(0, 7), key, job))
            else:
                self.in_flight.remove(key)
                yield from self.advance(apply(self.states[str(event.candidate)], event))

    def record(self, event: ev.AnyEvent) -> ev.Record:
        self.seq += 1
        return ev.Record(self.seq, self.now, event)

    def prose(self, sentences: int = 1) -> str:
        return ". ".join(self.random.choices(self.sentences, k=sentences))

    def open_candidate(self) -> Iterator[ev.Record]:
        [domain] = self.random.choices(list(PAPER_MIX), list(PAPER_MIX.values()))
        clue = ev.Clue(text=f"{self.prose()} ({self.seq})", domain=domain)
        yield self.record(event := ev.CandidateOpened(candidate=clue.id, clue=clue, policy=POLICY, demo=True))
        self.texts[clue.id] = {
            name: self.random.choices(self.sentences, k=lines) for name, lines in FILE_LINES.items()
        }
        yield from self.advance(opened(event))

    def advance(self, state: Candidate) -> Iterator[ev.Record]:
        while not isinstance(work := owed(state), Sequence):
            yield self.record(work)
            self.retained += isinstance(work, ev.Retained)
            state = apply(state, work)
        self.states[state.id] = state
        if state.finished:
            del self.states[state.id], self.texts[state.id]
        for job in work:
            if job.key not in self.in_flight:
                self.in_flight.add(job.key)
                heapq.heappush(self.due, (self.now, job.key, self.perform(job)))

    def perform(self, job: Job) -> Iterator[ev.AnyEvent]:
        role: ev.Role = (
            job.role if isinstance(job, Solve) else "author" if isinstance(job, Write) else "judge"
        )
        model = job.solver.name if isinstance(job, Solve) else "pro" if role == "author" else "flash"
        ids: dict[str, Any] = {"candidate": job.candidate, "job": job.key, "attempt": self.seq + 1}
        uses_model = not isinstance(job, Validate)
        yield ev.JobStarted(
            candidate=job.candidate, job=job.key, role=role, model=model if uses_model else None
        )
        steps = int(uses_model) if role == "judge" else self.random.randint(2, 12)
        for step in range(steps):
            asked = {"role": "tool", "tool_call_id": str(step - 1)} if step else {"role": "user"}
            yield ev.MessageAdded(**ids, message={**asked, "content": self.prose(2)})
            yield ev.Spent(**ids, role=role, model=model, usage=self.usage(model, step))
            yield ev.MessageAdded(**ids, message=self.reply(step, last=step == steps - 1))
        if uses_model and self.random.random() < 0.004:
            yield ev.JobFaulted(**ids, source="provider", cause="HTTP 503: the server is busy")
        else:
            yield self.result(job, steps, {**ids, "revision": job.revision})

    def usage(self, model: str, step: int) -> Usage:
        prompt, cached, completion = 3000 * (step + 1), 3000 * step, self.random.randint(200, 1500)
        usd = (prompt - 0.97 * cached + 3 * completion) * (1.3e-6 if model == "pro" else 0.3e-6)
        return Usage(prompt_tokens=prompt, cached_tokens=cached, completion_tokens=completion, usd=usd)

    def reply(self, step: int, last: bool) -> dict[str, Any]:
        command = {"command": f"grep -rn {self.random.choice(WORDS)} /app"}
        name, arguments = ("finish", {}) if last else ("execute_bash", command)
        call = {"id": str(step), "type": "function"}
        call |= {"function": {"name": name, "arguments": json.dumps(arguments)}}
        return {"role": "assistant", "content": self.prose(), "tool_calls": [call]}

    def result(self, job: Job, steps: int, ids: dict[str, Any]) -> ev.AnyEvent:
        luck = self.random.random()
        match job:
            case Write() if luck < 0.004:
                return ev.AuthorStopped(**ids, gave_up=True, reason=self.prose())
            case Write():
                return self.draft(job, ids)
            case Validate():
                findings = [Finding(check="untouched", message="a test passes before any work")] * (
                    luck < 0.08
                )
                return ev.Validated(**ids, validation=Validation(findings=tuple(findings)))
            case Review():
                return ev.Reviewed(**ids, problems=(self.prose(),) * (luck < 0.05))
            case Examine():
                return ev.Examined(**ids, rollout=job.rollout.attempt, diagnosis=self.prose(3))
        passed = luck < self.chances[job.candidate][job.solver == WEAK]
        verdict = Verdict(
            outcome="pass" if passed else "fail",
            reward=passed,
            tests={f"test_{name}": "passed" if passed or name < "c" else "failed" for name in WORDS[:7]},
        )
        return ev.RolloutFinished(
            **ids, role=job.role, model=job.solver.name, sample=job.sample, verdict=verdict, steps=steps,
            self_assessment=self.prose(), seconds=steps * 10,
        )  # fmt: skip

    def draft(self, job: Write, ids: dict[str, Any]) -> ev.Drafted:
        texts = self.texts[job.candidate]
        for name in self.random.sample(list(texts), 2):
            start = self.random.randrange(len(texts[name]))
            texts[name][start : start + 3] = self.random.choices(self.sentences, k=4)
        files = FIXED_FILES | {name: File("\n".join([*lines, ""]).encode()) for name, lines in texts.items()}
        self.blobs |= {file.digest: file.data for file in files.values()}
        weights = LATER_WEIGHTS if self.states[job.candidate].rounds else FIRST_WEIGHTS
        [chances] = self.random.choices(CHANCES, weights)
        self.chances[job.candidate] = (0.5, 0.5) if self.alike else chances
        return ev.Drafted(
            **ids,
            files={name: (file.digest, file.mode) for name, file in files.items()},
            fingerprint=digest(files),
            tags=tuple(sorted(set(self.random.choices(WORDS, range(len(WORDS), 0, -1), k=5)))),
            sources=(Source(url=f"https://example.com/{job.candidate}", title="A simulated page"),),
            note=self.prose(2),
        )


def generate(path: Path, tasks: int, seed: int = 0, alike: bool = False) -> RunFolder:
    """A new run in `path` with `tasks` retained. With `alike`, both solvers pass half of their attempts."""
    folder, simulation = RunFolder(path), Simulation(tasks, seed, alike)
    path.mkdir(parents=True)
    create_log(folder.log)
    rows = map(to_row, simulation.records())
    with closing(sqlite3.connect(folder.log)) as database:
        database.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -200000;")
        while batch := list(itertools.islice(rows, 50_000)):
            database.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", simulation.blobs.items())
            database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", batch)
            database.commit()
            simulation.blobs.clear()
    return folder


@click.command(help=__doc__)
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--tasks", default=5500, show_default=True, help="Tasks to retain.")
@click.option("--seed", default=0, show_default=True)
@click.option("--alike", is_flag=True, help="Make the weak solver as good as the strong one.")
def main(path: Path, tasks: int, seed: int, alike: bool) -> None:
    if path.exists():
        raise click.UsageError(f"{path} exists; name a new folder")
    generate(path, tasks, seed, alike)


if __name__ == "__main__":
    main()
