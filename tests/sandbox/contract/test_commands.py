import json
import sqlite3

import anyio
import pytest

from calibforge_sandbox.shell import OUTPUT_LIMIT
from calibforge_sandbox.transfer import read_file
from tests.sandbox.support import FETCH, SERVE, built_task, output, say
from tests.tasks import BUILT, PREBUILT, make_task

GIVEN = 'env = { FROM_IMAGE = "yes" }\n'
WRAPPER = 'ENTRYPOINT ["bash", "-c", "touch /tmp/entered; exec \\"$@\\"", "-"]'
ONE_SHOT = 'ENTRYPOINT ["bash", "-c", "touch /tmp/entered"]'
IMAGES = {
    "root": (make_task({"task.toml": PREBUILT + GIVEN}), "0"),
    "not root": (make_task({"task.toml": PREBUILT + GIVEN + '[agent]\nuser = "nobody"\n'}), "65534"),
    "root with an entrypoint": (built_task(WRAPPER, changes={"task.toml": BUILT + GIVEN}), "0"),
    "not root with an entrypoint": (
        built_task("USER 1234", ONE_SHOT, changes={"task.toml": BUILT + GIVEN}),
        "1234",
    ),
}


@pytest.mark.parametrize("image", IMAGES)
async def test_state_persists_on_any_image(sandboxes, image):
    task, uid = IMAGES[image]
    async with sandboxes.open(task) as sandbox:
        shell = await sandbox.shell(task.config.agent.user)
        assert await output(shell, "echo $(id -u) $PWD $FROM_IMAGE") == f"{uid} /app yes"
        await output(
            shell, "cd /tmp; export A=$'x\\n\"é'; b=(1 '2 3'); f() { echo f$1; }; unset FROM_IMAGE; umask 077"
        )
        assert (await say(shell, "export C=3; cd /usr; exit 3")).exit_code == 3
        assert (await say(shell, "set -euo pipefail; D=4; false; D=5")).exit_code == 1
        seen = await output(
            shell, 'false; printenv A; echo "${b[1]} $(f 1) ${FROM_IMAGE-gone} $C$D $PWD $(umask)"'
        )
        assert seen == 'x\n"é\n2 3 f1 gone 34 /usr 0077'
        assert (await shell.run('echo "$PWD $A$FROM_IMAGE"')).output == "/app yes\n"
        assert (await (await sandbox.shell("root")).run("id -u")).output == "0\n"
        if "entrypoint" in image:
            await output(shell, "until [[ -e /tmp/entered ]]; do sleep 0.05; done")


async def test_nothing_waits_for_a_terminal(shell):
    await output(shell, "seq 2000 > long; command -v less")
    assert (await output(shell, "less long")).endswith("\n2000")
    assert await output(shell, "echo $PAGER $GIT_PAGER; [[ ! -t 0 && ! -t 1 ]]") == "cat cat"
    for command in ("python3", "cat", "read -p 'sure? ' x", "bash", "wait", "cat /dev/tty"):
        assert not (await say(shell, command)).timed_out
        assert await output(shell, "echo next") == "next"


async def test_commands_arrive_exactly(shell):
    text = "".join(f"\tline {n} $HOME `date` 'é' \\n \"!x\" padding\n" for n in range(5000))
    assert len(text) > 128 * 1024
    await output(shell, f"cat > big <<'EOF'\n{text}EOF")
    assert await read_file(shell, "/app/big", 1 << 20) == text.encode()
    assert await output(shell, "cat > n <<EOF\n1\n2\nEOF\nawk '{\n s += $1\n}\nEND { print s }' n") == "3"
    unclosed = await say(shell, 'echo "open')
    assert unclosed.exit_code == 2 and "unexpected EOF" in unclosed.output
    for odd in ("", "# note", "echo a\0b", "echo \ud800", "echo \\"):
        assert (await say(shell, odd)).ok


async def test_any_bytes_become_storable_text(shell):
    result = await say(shell, r"printf 'a\377\000b\303'; sleep 0.1; printf '\251' >&2")
    assert result.data == b"a\xff\0b\xc3\xa9"
    assert result.output == "a\ufffd\ufffdbé"
    stored = sqlite3.connect(":memory:").execute("select ?", [result.output]).fetchone()[0]
    assert json.loads(json.dumps(stored)) == result.output


async def test_listing_the_shells_variables_does_not_cut_the_output(shell):
    assert (await output(shell, "set -x; set; declare -p; echo last")).endswith("last")
    assert await output(shell, "echo next") == "next"


async def test_huge_output_keeps_both_ends(shell):
    for flood, size in {
        "yes | head -c 200000000": 200_000_000,
        "head -c 10000000 /dev/zero": 10_000_000,
    }.items():
        result = await say(shell, f"printf first; {flood}; printf last", 200)
        assert result.output.startswith("first") and result.output.endswith("last")
        assert (len(result.data), result.omitted) == (OUTPUT_LIMIT, size + 9 - OUTPUT_LIMIT)
        assert f"{result.omitted:,} bytes omitted" in result.output
    endless = await say(shell, "yes", 1)
    assert endless.timed_out and endless.omitted and len(endless.data) == OUTPUT_LIMIT
    assert await output(shell, "echo next") == "next"


async def test_services_outlive_their_command_and_stay_out_of_later_output(shell):
    await output(shell, f"{SERVE} &")
    assert await output(shell, FETCH) == "200"
    await output(shell, "setsid -f bash -c 'while :; do echo noise; echo >> ticks; sleep 0.02; done'")
    assert await output(shell, "sleep 0.3; echo quiet") == "quiet"
    assert (await say(shell, "sleep 999", 0.3)).timed_out
    assert await output(shell, FETCH) == "200"
    await output(shell, "rm ticks; until [[ -s ticks ]]; do sleep 0.05; done")


STUBBORN = """
    cat > tick <<'EOF'
trap '' TERM
while :; do echo >> $1.ticks; sleep 0.1; done
EOF
    bash tick child &
    timeout 99 bash tick timeout &
    setsid bash tick session &
    (setsid -f bash tick daemon)
    echo started
    . ./tick parent
"""


async def assert_all_ran_and_died(shell):
    assert await output(shell, "ls *.ticks | wc -l") == "5"
    assert await output(shell, "rm *.ticks; sleep 0.4; ls") == "tick"


async def test_a_timeout_keeps_the_output_and_kills_every_descendant(shell):
    result = await say(shell, STUBBORN, 2)
    assert result.timed_out and not result.ok and result.output.startswith("started\n")
    await assert_all_ran_and_died(shell)


async def test_a_timeout_sends_term_first(shell):
    result = await say(shell, "bash -c 'trap \"echo tidied; exit\" TERM; sleep 999 & wait'", 1)
    assert result.timed_out and "tidied" in result.output


async def test_a_cancelled_command_is_dead(shell):
    with anyio.move_on_after(2) as deadline:
        await say(shell, STUBBORN)
    assert deadline.cancelled_caught
    await assert_all_ran_and_died(shell)


async def test_concurrent_callers_take_turns(shell):
    async def echo(word):
        assert await output(shell, f"sleep 0.01; echo {word}") == word

    async with anyio.create_task_group() as group:
        for word in "abcde":
            group.start_soon(echo, word)
