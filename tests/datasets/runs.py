"""Runs written through the real bus. Tasks, replies, verdicts and costs are scripted."""

import asyncio
import json
import random
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from calibforge.log import events as ev
from calibforge.log.bus import open_bus
from calibforge.log.folder import RunFolder
from calibforge_agents.records import Source, Usage
from calibforge_agents.solver.agent import Finish
from calibforge_agents.tools.base import answer_tool
from calibforge_agents.tools.bash import bash_tool
from calibforge_agents.tools.editor import editor_tool
from calibforge_sandbox.files import File, digest
from calibforge_sandbox.validation.findings import Finding, Validation
from calibforge_sandbox.verifier.verdict import Verdict
from tests.tasks import make_task

STRONG = ev.Solver(name="strong", request={"model": "big-1"})
WEAK = ev.Solver(name="weak", request={"model": "small-1"})
TOOLS = [tool.definition for tool in (bash_tool(None), editor_tool(None), answer_tool("finish", Finish))]
TOOLS_FILE = File(json.dumps(TOOLS).encode())
OPENING = [{"role": "system", "content": "You work in a terminal."}, {"role": "user", "content": "Write 42."}]
VOCABULARY = [
    a + b + c for a in "bdfgklmnprstvz" for b in ("a", "el", "in", "or", "ux") for c in "adehikmosy"
]


def prose(seed, words=120):
    return " ".join(random.Random(seed).choices(VOCABULARY, k=words))


def call(id, name="execute_bash", **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def reply(*calls, content=None, **more):
    return {"role": "assistant", "content": content, **more} | ({"tool_calls": list(calls)} if calls else {})


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def plain_conversation(output="[no output]", command="echo 42 > /app/answer"):
    return [
        *OPENING,
        reply(call("a", command=command), reasoning_content="Six sevens."),
        result("a", output),
        reply(call("b", "finish"), content="It is written."),
        result("b", "Done."),
    ]


# Every shape that the agent loop can log: two nudges in a row follow an empty reply.
WINDING_CONVERSATION = [
    *OPENING,
    {"role": "user", "content": "Go on."},
    reply(content="Let me think.", reasoning="Which file?"),
    {"role": "user", "content": "Call a tool."},
    reply(
        call("a", command="ls 'é 雪'", timeout=5) | {"signature": "opaque"},
        call("b", "str_replace_editor", command="view", path="/app", view_range=[1, 2]),
        content="Looking.",
        reasoning_details=[{"type": "reasoning.text", "text": "Look first."}, {"data": "encrypted"}],
    ),
    result("a", "é 雪"),
    result("b", "{{content}} \u2028 \0"),
    {"role": "user", "content": "Go on."},
    reply(call("c", "finish"), content="<think>\nAll done.\n</think>\n\nFinished."),
    result("c", "Done."),
]


@dataclass
class Attempt:
    messages: list = field(default_factory=plain_conversation)
    outcome: str = "pass"
    cheats: tuple = ()
    sound: bool = True
    invalid_calls: int = 0
    context_tokens: int = 500
    role: str = "teacher"


class Run:
    def __init__(self, bus, folder):
        self.bus, self.folder = bus, folder

    async def stored(self):
        await self.bus.publish(ev.WorkResumed(scope="user"))

    def open(self, name, strategy="contrastive", domain="debugging", clue=None, demo=False):
        solvers = {"none": (), "single_solver": (STRONG,)}.get(strategy, (STRONG, WEAK))
        policy = ev.Policy(strategy=strategy, solvers=solvers, teacher=STRONG)
        clue = ev.Clue(text=clue or f"a clue for {name}", domain=domain)
        self.bus.post(ev.CandidateOpened(candidate=name, clue=clue, policy=policy, demo=demo))
        return solvers

    def draft(self, name, task, revision=1, valid=True):
        """`valid=None` leaves it unvalidated."""
        ids = {"candidate": name, "job": f"{name}/author", "revision": revision}
        if revision > 1:
            self.bus.post(ev.RevisionOrdered(candidate=name, revision=revision - 1, reason="too_easy"))
        self.bus.post(
            ev.Spent(candidate=name, job=ids["job"], role="author", model="strong", usage=Usage(usd=0.25))
        )
        labels = {"tags": ("logs", "awk"), "sources": (Source(url="https://example.com/page"),)}
        files = self.bus.keep_folder(task.files)
        self.bus.post(ev.Drafted(**ids, **labels, files=files, fingerprint=digest(task.files)))
        if valid is not None:
            findings = () if valid else (Finding(check="untouched", message="a test passes"),)
            self.bus.post(ev.Validated(**ids, validation=Validation(findings=findings)))

    def retain(self, name, attempts=None, task=None, weak_passes=0, distilled=True, **opening):
        """The strong solver has passed 2 of 2, and the weak one `weak_passes` of 8."""
        solvers = self.open(name, **opening)
        self.draft(name, task or make_task({"instruction.md": prose(name)}))
        scores = {"strong": ev.Tally(passes=2, attempts=2), "weak": ev.Tally(passes=weak_passes, attempts=8)}
        tallies = {solver.name: scores[solver.name] for solver in solvers}
        self.bus.post(ev.Retained(candidate=name, revision=1, rounds=int(bool(solvers)), tallies=tallies))
        if distilled:
            self.distil(name, [Attempt()] if attempts is None else attempts)

    def distil(self, name, attempts):
        self.bus.keep([TOOLS_FILE])
        rollouts = tuple(self._roll_out(name, sample, attempt) for sample, attempt in enumerate(attempts))
        self.bus.post(ev.Distilled(candidate=name, rollouts=rollouts))

    def _roll_out(self, name, sample, attempt):
        job, post = f"{name}/{attempt.role}/{sample}", self.bus.post
        ids = {"candidate": name, "job": job}
        ids["attempt"] = post(ev.JobStarted(**ids, role=attempt.role)).seq
        for position, message in enumerate(attempt.messages):
            if message["role"] == "assistant":
                usage = Usage(prompt_tokens=100 * position, cached_tokens=10, completion_tokens=7, usd=0.01)
                post(ev.Spent(**ids, role=attempt.role, model="strong", usage=usage))
            post(ev.MessageAdded(**ids, message=message))
        verdict = Verdict(outcome=attempt.outcome, reward=attempt.outcome == "pass", cheats=attempt.cheats)
        facts = {key: getattr(attempt, key) for key in ("role", "invalid_calls", "context_tokens")}
        facts |= {"model": "strong", "sample": sample, "steps": 2, "tools": TOOLS_FILE.digest}
        post(ev.RolloutFinished(**ids, **facts, revision=1, verdict=verdict))
        if not attempt.sound:
            post(ev.Examined(**ids, revision=1, rollout=ids["attempt"], diagnosis="Unsound.", sound=False))
        return ids["attempt"]


@asynccontextmanager
async def open_run(path):
    """The bus gets a task of its own, as a fixture is set up in one task and torn down in another."""
    folder, opened, closing = RunFolder(path), asyncio.Future(), asyncio.Event()

    async def hold():
        async with open_bus(folder) as bus:
            opened.set_result(bus)
            await closing.wait()

    with folder.claim():
        holder = asyncio.create_task(hold())
        try:
            yield Run(await opened, folder)
        finally:
            closing.set()
            await holder


def rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def tree(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}
