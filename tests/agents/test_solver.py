from contextlib import nullcontext

import pytest

from calibforge.demo.server import calling
from calibforge_agents.solver.agent import solve
from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.verifier import overload
from tests.provider import FINISH, bash, error, in_turn, scripted_model
from tests.tasks import SOLVE, make_task


async def attempt(script, sandboxes, journal, **limits):
    async with scripted_model(script) as (model, server):
        rollout = await solve(
            model, sandboxes, make_task(), journal, **{"max_steps": 50, "timeout_sec": 600, **limits}
        )
    return rollout, server


def edit(command, path="/app/f", **arguments):
    return calling("str_replace_editor", command=command, path=path, **arguments)


async def test_the_scaffold(sandboxes, journal):
    steps = [
        (bash("ls /tests /solution 2>/dev/null; cd /tmp; exit 4"), "[exit code 4]"),
        (bash("pwd"), "/tmp\n"),
        (bash("echo begun; sleep 99", timeout=1), "begun\n[timed out after 1 s and was killed]"),
        (edit("create", "/app/new/it's $x", file_text="a\nb\nb"), "Created /app/new/it's $x."),
        (edit("view", "/app/new"), "/app/new/it's $x\n"),
        (edit("view", "/app/new/it's $x", view_range=[2, -1]), "     2\tb\n     3\tb"),
        (edit("str_replace", "/app/new/it's $x", old_str="b", new_str="c"), "more than once"),
        (edit("insert", "/app/new/it's $x", insert_line=3, new_str="end"), "     4\tend"),
        (edit("insert", "/app/new/it's $x", insert_line=9, new_str="x"), "between 0 and 4"),
        (bash(r"printf 'caf\351\r\none\r\ntwo\r\n' > /app/f; chmod 750 /app/f"), "[no output]"),
        (edit("str_replace", old_str="one\ntwo", new_str="1\n2"), "Edited /app/f"),
        (bash("xxd -p /app/f; stat -c %a /app/f"), "636166e90d0a310d0a320d0a\n750\n"),
        (edit("view", "/nowhere"), "no such file"),
        (edit("view", "f"), "not an absolute path"),
        (edit("create"), "needs file_text"),
        (edit("delete"), "bad arguments"),
        (calling("python", code="1"), "no tool named 'python'"),
        (bash(SOLVE), "[no output]"),
    ]
    rollout, server = await attempt(in_turn(*(call for call, _ in steps), FINISH), sandboxes, journal)
    for (_, expected), output in zip(steps, journal.outputs, strict=False):
        assert expected in output
    assert journal.outputs[0] == "[exit code 4]"
    names = [tool["function"]["name"] for tool in server.requests[0]["tools"]]
    assert names == ["execute_bash", "str_replace_editor", "finish"]
    assert (rollout.verdict.outcome, rollout.run.steps, rollout.run.invalid_calls) == ("pass", 19, 3)
    assert rollout.run.last_text == "I believe that is done."


@pytest.mark.parametrize(
    ("then", "ending"),
    [(lambda: bash("true"), "step_limit"), (lambda: error(400, "maximum context length"), "context_full")],
)
async def test_an_attempt_that_hits_a_limit_is_still_graded(sandboxes, journal, then, ending):
    rollout, _ = await attempt(
        lambda request: in_turn(bash(SOLVE), then())(request), sandboxes, journal, max_steps=3
    )
    assert (rollout.run.ending, rollout.verdict.outcome) == (ending, "pass")


async def test_the_command_under_way_at_the_deadline_is_dead_before_grading(sandboxes, journal):
    script = in_turn(bash(f"echo begun; while [[ ! -e /tests/test.sh ]]; do sleep 0.01; done; {SOLVE}"))
    rollout, _ = await attempt(script, sandboxes, journal, timeout_sec=2)
    assert (rollout.run.ending, rollout.verdict.outcome, len(journal.usages)) == ("time_limit", "fail", 1)
    assert journal.outputs[0].startswith("begun\n[timed out")


async def test_a_lost_container_is_a_fault_and_no_further_call_is_paid_for(sandboxes, journal):
    async def script(request):
        if len(request["messages"]) > 2:
            await sandboxes.backend.sweep([])
        return bash("true")

    with pytest.raises(SandboxError):
        await attempt(script, sandboxes, journal)
    assert len(journal.usages) == 2


@pytest.mark.parametrize(
    ("overloaded", "commands", "outcome"),
    [
        (True, ["sleep 99"], None),
        (False, ["sleep 99"], "fail"),
        (True, ["true"], "fail"),
        (True, ["sleep 99", SOLVE], "pass"),
    ],
)
async def test_only_a_failure_after_a_timeout_on_an_overloaded_machine_is_a_fault(
    sandboxes, journal, monkeypatch, overloaded, commands, outcome
):
    monkeypatch.setattr(overload, "MAX_LOAD_PER_CORE", -1 if overloaded else 1000)
    monkeypatch.setattr(overload, "LONG_SECONDS", 1)
    calls = [bash(command, timeout=1 if "sleep" in command else 60) for command in commands]
    with nullcontext() if outcome else pytest.raises(SandboxError, match="overloaded machine"):
        rollout, _ = await attempt(in_turn(*calls, FINISH), sandboxes, journal)
        assert rollout.verdict.outcome == outcome
