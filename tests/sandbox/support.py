"""Shared by the sandbox tests. Nothing here depends on a back end."""

import anyio

from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.verifier.grading import open_attempt
from tests.tasks import make_task

# `http.server` itself would first look up its own name.
SERVE = (
    "python3 -c 'import http.server as h, socketserver as s;"
    ' s.TCPServer(("127.0.0.1", 8000), h.SimpleHTTPRequestHandler).serve_forever()\''
)
FETCH = "curl -s -o /dev/null -w '%{http_code}' --retry 30 --retry-delay 1 --retry-connrefused 127.0.0.1:8000"


def built_task(*steps, changes=None):
    dockerfile = "\n".join([f"FROM {BASE_IMAGE}", *steps, ""])
    return make_task({"environment/Dockerfile": dockerfile} | (changes or {}))


async def say(shell, command, timeout=60):
    """Run a command as a model's are run."""
    return await shell.run(command, timeout, remember=True)


async def output(shell, command):
    result = await say(shell, command)
    assert result.ok, (command, result)
    return result.output.strip()


async def graded(sandboxes, task, *commands):
    async with open_attempt(sandboxes, task) as attempt:
        for command in commands:
            await output(attempt.shell, command)
        return await attempt.grade()


async def each(cases, check, at_once=4):
    """Run `check` on the values of `cases` concurrently. A failure names its case."""
    limit, failures = anyio.Semaphore(at_once), []

    async def one(name, case):
        async with limit:
            try:
                await check(case)
            except Exception as error:
                error.add_note(f"in the case: {name}")
                failures.append(error)

    async with anyio.create_task_group() as group:
        for name, case in cases.items():
            group.start_soon(one, name, case)
    if failures:
        raise ExceptionGroup(f"{len(failures)} of {len(cases)} cases failed", failures)
