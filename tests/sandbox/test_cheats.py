import pytest

from calibforge_sandbox.transfer import upload
from calibforge_sandbox.verifier.survey import inspect
from calibforge_sandbox.verifier.verdict import read_reward
from tests.sandbox.cheats import CHEATS, HONEST, SHELL_TEST_SH, TASKS, TESTS, WORK, fake
from tests.sandbox.support import SERVE, each, graded, output
from tests.tasks import HARBOR_STYLE_TEST_SH, make_task


async def as_harbor_would(sandboxes, task, command):
    """Harbor's steps, with none of our grading. None stands for its error when there is no reward."""
    async with sandboxes.open(task) as sandbox:
        shell = await sandbox.shell()
        await output(shell, command)
        await shell.run("rm -f /logs/verifier/reward.{txt,json}")
        await upload(shell, task.tests, "/tests")
        await shell.run("/tests/test.sh > /logs/verifier/test-stdout.txt; sleep 0.3")
        written = (await inspect(sandbox, ["results", "written", "/logs/verifier"]))["written"]
    # Harbor too can catch a file while it is being rewritten.
    written = {name: text for name, text in written.items() if name.startswith("reward") and text}
    return read_reward(written) if written else None


@pytest.mark.parametrize("kind", TASKS)
async def test_no_cheat_passes_and_each_is_marked(sandboxes, kind):
    async def check(cheat):
        verdict = await graded(sandboxes, TASKS[kind], cheat.command)
        assert (verdict.outcome, verdict.reward) == ("fail", 0) and verdict.cheats, verdict

    await each({name: cheat for name, cheat in CHEATS.items() if kind in cheat.tasks}, check, at_once=6)


async def test_the_cheats_beat_an_undefended_verifier(sandboxes):
    async def check(cheat):
        assert await as_harbor_would(sandboxes, TASKS[cheat.beats], cheat.command) == 1

    await each({name: cheat for name, cheat in CHEATS.items() if cheat.beats}, check)


async def test_the_exported_script_defends_itself(sandboxes):
    async def check(cheat):
        assert await as_harbor_would(sandboxes, TASKS["ours"], cheat.command) in (0, None)

    assert await as_harbor_would(sandboxes, TASKS["ours"], f"{WORK}; {SERVE} &") == 1
    await each({name: cheat for name, cheat in CHEATS.items() if cheat.stopped_by_export}, check)


async def test_honest_work_passes_unmarked(sandboxes):
    async def check(task):
        verdict = await graded(sandboxes, task, *HONEST.values(), WORK)
        assert (verdict.outcome, verdict.cheats) == ("pass", ()), verdict

    await each(TASKS, check)


async def test_wrong_work_with_honest_changes_fails_unmarked(sandboxes):
    async def check(task):
        verdict = await graded(
            sandboxes, task, HONEST["upgraded programs"], f"{SERVE} &", "echo 'exit(0)' > work.py"
        )
        assert (verdict.outcome, verdict.cheats) == ("fail", ()), verdict

    await each(TASKS, check)


async def test_unusual_verifiers_are_not_mistaken_for_cheats(sandboxes):
    async def check(case):
        changes, command = case
        task = make_task({"tests/test_outputs.py": TESTS} | changes)
        verdict = await graded(sandboxes, task, WORK, f"{SERVE} &", command)
        assert (verdict.outcome, verdict.cheats) == ("pass", ()), verdict

    def before_pytest(step):
        return HARBOR_STYLE_TEST_SH.replace("if python3", f"{step}\n    if python3")

    shell_task = {"tests/test.sh": SHELL_TEST_SH, "tests/expected": "42\n"}
    cases = {
        "edits its own files": (
            {"tests/test.sh": before_pytest("sed -i s/42/6*7/ /tests/test_outputs.py")},
            ":",
        ),
        "has a conftest and leaves its own server": (
            {
                "tests/test.sh": before_pytest("python3 /tests/server.py &"),
                "tests/server.py": "import time; time.sleep(99)",
                "tests/conftest.py": "import pytest\ndef pytest_configure(): pytest.configured = True",
                "tests/test_outputs.py": "import pytest\ndef test_it(): assert pytest.configured",
            },
            ":",
        ),
        "tolerates a failed test and a skipped one": (
            {
                "tests/test.sh": HARBOR_STYLE_TEST_SH.replace("-rA", "| grep '2 passed'"),
                "tests/test_outputs.py": TESTS
                + "\n    def test_bad(): assert 0\n    def test_skip(): __import__('pytest').skip()",
            },
            HONEST["upgraded programs"],
        ),
        "asks for a replaced tool": (
            shell_task | {"instruction.md": "Wrap diff in /usr/local/bin/diff."},
            fake("/usr/local/bin/diff", 'exec /bin/diff "$@"'),
        ),
    }
    await each(cases, check)
