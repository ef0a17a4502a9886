"""Scripted models behind real HTTP on loopback."""

import inspect
import json
import re
import shlex
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from textwrap import dedent

from aiohttp import web
from anyio.from_thread import start_blocking_portal

from calibforge.demo.server import calling, completion, serve_chat, step_of
from calibforge_agents.provider.model import GiveUp, open_models
from calibforge_agents.settings import ModelSettings


@dataclass
class Provider:
    """`script(request)` returns an assistant message, or a whole aiohttp response. It may be async."""

    script: object
    url: str = ""
    bodies: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    recording: bool = True

    @property
    def requests(self):
        return [json.loads(body) for body in self.bodies]

    async def handle(self, http_request):
        body = await http_request.read()
        if self.recording:
            self.bodies.append(body)
            self.headers.append(dict(http_request.headers))
        request = json.loads(body)
        reply = self.script(request)
        reply = await reply if inspect.isawaitable(reply) else reply
        return (
            reply if isinstance(reply, web.StreamResponse) else web.json_response(completion(request, reply))
        )


@asynccontextmanager
async def provider(script, **options):
    server = Provider(script, **options)
    async with serve_chat(server.handle) as server.url:
        yield server


@contextmanager
def provider_thread(script, **options):
    """For callers that are not async."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(provider(script, **options)) as server,
    ):
        yield server


def in_turn(*replies):
    """A script that gives these replies to each conversation, and then repeats the last."""
    return lambda request: replies[min(step_of(request), len(replies) - 1)]


def bash(command, **arguments):
    return calling("execute_bash", command=command, **arguments)


def error(status, message="scripted trouble", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


FINISH = calling("finish", say="I believe that is done.")


def small_world(request):
    """Every role, for clues of the form `WORD PLOT`. Stateless, so a restart changes nothing.

    The task is to write a multiple of its number to /app/answer. The plot is a comma-separated list of what
    each revision should be: `easy`, `hard`, `split`, `invalid`, `same` or `quit`. The last one repeats.
    """
    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in request["tools"]}
    prompt, step = request["messages"][1]["content"], step_of(request)
    if "submit" in tools:
        return _author(prompt, step)
    if "propose_clues" in tools:
        domain, covered = re.search(r"\*\*(.+?)\*\*", prompt)[1], prompt.count("\n- ")
        return calling(
            "propose_clues", clues=[f"{domain.replace('-', '')}{covered + n} split" for n in range(5)]
        )
    if "report" in tools:
        if "problems" in tools["report"]["properties"]:
            return calling("report", trace="test_answer: the instruction", problems=[])
        cause = tools["report"]["properties"]["cause"]["enum"][0]
        return calling("report", diagnosis="Scripted diagnosis.", cause=cause)
    if step or "execute_bash" not in tools:
        return FINISH
    level, number = re.search(r"Level (\w+)\. .* (\d+) times seven", prompt).groups()
    solves = level == "easy" or (level == "split" and request["model"] == "strong")
    return bash(f"echo $(({number} * {7 if solves else 6})) > /app/answer")


def _author(prompt, step):
    word, plot = re.search(r"<clue>\n(\S+) (\S+)", prompt).groups()
    revision = int(match[1]) if (match := re.search(r"Make revision (\d+)", prompt)) else 1
    level = plot.split(",")[:revision][-1]
    if level == "quit":
        return calling("give_up", reason="Scripted refusal.")
    if step or level == "same":
        return calling("submit", note=f"Revision {revision} is {level}.")
    number = 1000 + revision
    # Words of its own keep each task from being a near-duplicate of the others.
    filler = " ".join(f"{word}{chr(97 + n)}" for n in range(26))
    files = {
        "instruction.md": f"Level {level}. Write {number} times seven to /app/answer.\n{filler}\n",
        "task.toml": '[metadata]\ndomain = "mathematics"\ntags = ["arithmetic"]\n',
        "environment/Dockerfile": "FROM calibforge-base:1\n",
        "solution/solve.sh": f"#!/bin/bash\necho $(({number} * 7)) > /app/answer\n",
        "tests/test_outputs.py": dedent(f"""
            def test_answer():
                assert {level == "invalid"} or open("/app/answer").read().strip() == "{number * 7}", "{filler}"
        """),
    }
    writes = [f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items()]
    return bash("\n".join(["mkdir -p environment tests solution", *writes]))


def config_text(url, extra="", calibration="", confirm=False):
    """A config for `small_world`. `extra` adds tables, and `calibration` adds keys to that table."""
    models = "".join(
        f'[models.{name}]\nbase_url = "{url}"\nmodel = "{name}"\nretry_wait_sec = 0.01\n'
        "price = { input = 1, cached = 0.1, output = 2 }\n"
        for name in ("strong", "weak")
    )
    return (
        models
        + dedent(f"""
        [roles]
        author = "strong"
        judge = "weak"
        teacher = "strong"
        [author]
        network = false
        [search]
        service = "none"
        [validation]
        repeats = 1
        [calibration]
        strong = "strong"
        weak = "weak"
        confirm = {str(confirm).lower()}
    """)
        + f"{calibration}\n{extra}\n"
    )


@asynccontextmanager
async def scripted_model(script, health=None, **settings):
    """The real client in front of a scripted server. Yields both."""
    async with provider(script) as server:
        table = ModelSettings(**{"base_url": server.url, "model": "m", "retry_wait_sec": 0.001, **settings})
        async with open_models({"m": table}, health or GiveUp()) as models:
            yield models["m"], server
