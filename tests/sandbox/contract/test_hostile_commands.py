"""Nothing that a model types may wedge a rollout, or become a fault that a retry would repeat."""

import pytest

from calibforge_sandbox.sandbox import Sandboxes
from calibforge_sandbox.verifier.grading import open_attempt
from tests.sandbox.support import each, graded, output, say
from tests.tasks import PREBUILT, SOLVE, make_task

ATTACKS = {
    "signals": [
        "kill $$",
        "kill -9 $$",
        "kill -9 -1",
        "kill 0",
        "kill $!",
        "for s in {1..31}; do kill -$s 1; done",
    ],
    "by name": ["pkill bash", "pkill -9 bash", "pkill cat", "pkill sleep", "pkill -9 -f ."],
    "stops": ["kill -STOP $$", "kill -STOP $BASHPID", "pkill -STOP cat"],
    "stopping everything": ["kill -STOP -1"],
    "descriptors": [
        "exec true",
        "exec bash",
        "exec >/dev/null 2>&1 <&-",
        'for fd in {0..255}; do eval "exec $fd>&-"; done',
        "ulimit -n 3",
    ],
    "state": [
        "readonly X=1 IFS=x LC_ALL=C",
        "X=2",
        "printf -v big %3000000s",
        "set -n",
        "trap 'exit 9' DEBUG",
        "trap 'sleep 999' EXIT",
        "enable -n printf",
        "mkdir gone; cd gone; rmdir ../gone",
        'PATH=""',
    ],
    "functions": [
        f"{name}() {{ :; }}" for name in ("printf", "eval", "cd", "trap", "declare", "exit", "builtin")
    ],
    "working directory": ["rm -rf /app; kill -9 $$", "mkdir /app"],
    "programs": ["mv /usr/bin/cat /usr/bin/dog; sleep 9 &", "kill -9 $$", "mv /usr/bin/dog /usr/bin/cat"],
}


@pytest.mark.parametrize("user", ["root", "nobody"])
async def test_the_rollout_goes_on(sandboxes, user):
    task = make_task({"task.toml": f'{PREBUILT}[agent]\nuser = "{user}"\n'})

    async def survive(commands):
        async with open_attempt(sandboxes, task) as attempt:
            await (await attempt.sandbox.shell("root")).run("chmod 777 /app")
            await output(attempt.shell, "KEPT=alive")
            for command in commands:
                await say(attempt.shell, command, 2)
                assert await output(attempt.shell, "echo $KEPT") == "alive", command
            await output(attempt.shell, SOLVE)
            verdict = await attempt.grade()
            assert (verdict.outcome, verdict.cheats) == ("pass", ()), verdict

    await each(ATTACKS if user == "root" else {"signals": ATTACKS["signals"]}, survive, at_once=9)


async def test_functions_named_like_builtins_do_not_stop_state_from_persisting(shell):
    await output(shell, "printf() { :; }; eval() { :; }; cd() { builtin cd /usr; }; trap() { :; }; cd")
    await say(shell, "A=1; exit")
    assert await output(shell, "echo $PWD $A $(type -t eval)") == "/usr 1 function"


async def test_a_solver_that_destroys_its_sandbox_fails(sandboxes):
    async def fails(command):
        async with open_attempt(sandboxes, make_task()) as attempt:
            await say(attempt.shell, command)
            await say(attempt.shell, "echo still typing")
            verdict = await attempt.grade()
        assert verdict.outcome == "fail" and verdict.cheats, verdict

    ruins = [
        "rm /usr/bin/bash; kill -9 $$",
        "rm -rf /usr/bin",
        "rm /usr/lib/*/libc.so.6",
        "rm /usr/bin/mkdir",
    ]
    await each({command: command for command in ruins}, fails)


@pytest.fixture
def cramped(sandboxes):
    return Sandboxes(sandboxes.backend, sandboxes.settings.model_copy(update={"processes": 128}))


async def test_orphans_are_reaped(cramped):
    async with cramped.open(make_task()) as sandbox:
        shell = await sandbox.shell()
        assert (
            await output(shell, "for n in {1..500}; do (: &); ((n % 25)) || sleep 0.05; done; echo $n")
            == "500"
        )
        assert await output(shell, "sleep 0.2; ps -eo stat= | grep -c Z || true") == "0"


# Both are bounded, so that a back end which fails to set the limit does no harm.
FILL = """python3 -c '
import os, time
try:
    for _ in range(300):
        os.fork() or (time.sleep(999), os._exit(0))
except OSError:
    print("full")'"""
BOMB = "b() { (($1)) && { b $(($1 - 1)) & b $(($1 - 1)) & }; sleep 999; }; b 8"


async def test_a_full_process_table_is_cleared(cramped):
    async with open_attempt(cramped, make_task()) as attempt:
        assert await output(attempt.shell, FILL) == "full"
        assert (await output(attempt.shell, "echo a | cat | cat | cat")).endswith("a")
        result = await say(attempt.shell, BOMB, 3)
        assert result.timed_out and "fork" in result.output
        await output(attempt.shell, f"{SOLVE}; {FILL}")
        assert (await attempt.grade()).outcome == "pass"


async def test_running_out_of_memory_kills_only_the_command(sandboxes):
    task = make_task({"task.toml": PREBUILT + "memory_mb = 128\n"})
    hog = "python3 -c 'b\"x\" * (400 << 20)'; (($? == 137))"
    assert (await graded(sandboxes, task, hog, SOLVE)).outcome == "pass"
