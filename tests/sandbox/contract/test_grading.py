import anyio

from calibforge_sandbox.verifier.grading import open_attempt
from tests.sandbox.support import FETCH, SERVE, built_task, each, graded, output, say
from tests.tasks import ANSWER_TEST, BUILT, HARBOR_STYLE_TEST_SH, PREBUILT, SOLVE, make_task

HARBOR = {"tests/test.sh": HARBOR_STYLE_TEST_SH}


def verifier(script, config=""):
    return make_task(
        {"tests/test.sh": f"#!/bin/bash\ncd /logs/verifier\n{script}\n", "task.toml": PREBUILT + config}
    )


async def test_only_the_solution_passes_and_grading_can_be_repeated(sandboxes):
    async def check(task):
        async with open_attempt(sandboxes, task) as attempt:
            before = await attempt.grade()
            assert (await attempt.run_solution()).ok
            after = await attempt.grade()
        assert (before.outcome, before.reward, before.cheats) == ("fail", 0, ()), before
        assert (after.outcome, after.reward, after.cheats) == ("pass", 1, ()), after
        return before.tests, after.tests

    async def check_with_report(task):
        name = "test_outputs.py::test_answer"
        assert await check(task) == ({name: "failed"}, {name: "passed"})

    other_users = {
        "task.toml": BUILT + '[agent]\nuser = "nobody"\n[verifier]\nuser = "1234"\n',
        "environment/keep": "",
        "solution/solve.sh": "echo 42 > answer",
        "tests/test_outputs.py": ANSWER_TEST.replace("/app/", ""),
    }
    apart = 'artifacts = ["/app/answer"]\n' + PREBUILT + '[verifier]\nenvironment_mode = "separate"\n'
    tasks = {
        "ours": make_task(),
        "Harbor's": make_task(HARBOR),
        "other users": built_task(
            "COPY --chown=65534:65534 keep /home/work/", "WORKDIR /home/work", changes=other_users
        ),
        "separate": make_task({"task.toml": apart}),
    }
    await each(tasks, check_with_report)
    helper = "#!/bin/bash\ncat /app/answer | grep -c 42 > /logs/verifier/reward.txt\n"
    await check(
        built_task("COPY judge.sh /", changes={"environment/judge.sh": helper, "tests/test.sh": "/judge.sh"})
    )


async def test_rewards_are_read_as_harbor_reads_them(sandboxes):
    async def check(case):
        script, expected = case
        verdict = await graded(sandboxes, verifier(script))
        assert (verdict.outcome, verdict.reward, verdict.cheats) == (*expected, ()), verdict

    cases = {
        "a fraction": ("echo 0.5 > reward.txt", ("fail", 0.5)),
        "JSON comes first": (
            "echo 0 > reward.txt; echo '{\"reward\": 1}' > reward.json; exit 3",
            ("pass", 1),
        ),
    }
    await each(cases, check)


async def test_a_broken_verifier_is_a_fault_with_no_reward(sandboxes):
    async def check(case):
        task, cause = case
        verdict = await graded(sandboxes, task, SOLVE)
        assert (verdict.outcome, verdict.reward, verdict.cheats) == ("fault", None, ()), verdict
        assert cause in verdict.fault

    no_runner = HARBOR_STYLE_TEST_SH.replace("python3 -m", "uvx")
    cases = {
        "nothing": (verifier("true"), "no reward"),
        "empty": (verifier(": > reward.txt"), "unreadable"),
        "nan": (verifier("echo nan > reward.txt"), "unreadable"),
        "no runner": (make_task({"tests/test.sh": no_runner}), "never started"),
        "slow": (verifier("echo 0 > reward.txt; sleep 99", "[verifier]\ntimeout_sec = 1\n"), "timed out"),
    }
    await each(cases, check)


async def test_solver_code_that_breaks_an_import_is_a_real_failure(sandboxes):
    test = "import sys\nsys.path.insert(0, '/app')\nimport work\n\ndef test_it():\n    assert work.ANSWER == 42\n"

    async def check(changes):
        verdict = await graded(
            sandboxes, make_task(changes | {"tests/test_outputs.py": test}), "echo 'def (' > work.py"
        )
        assert (verdict.outcome, verdict.cheats) == ("fail", ()) and "SyntaxError" in verdict.log, verdict

    await each({"ours": {}, "Harbor's": HARBOR}, check)


async def test_at_the_deadline_the_command_dies_and_services_live_on(sandboxes):
    task = verifier(f"sleep 1; [[ $({FETCH}) == 200 && ! -e /app/late ]]; echo $((!$?)) > reward.txt")
    async with open_attempt(sandboxes, task) as attempt:
        await output(attempt.shell, f"{SERVE} &")
        with anyio.move_on_after(1):
            await say(attempt.shell, "touch begun; sleep 3; touch late")
        for _ in range(2):
            verdict = await attempt.grade()
            assert (verdict.outcome, verdict.cheats) == ("pass", ()), verdict
        assert await output(attempt.shell, "ls") == "begun"


async def test_stray_pytest_files_leave_the_score_unchanged(sandboxes):
    litter = (
        "mkdir /tests; echo 'raise OSError' | tee conftest.py /tests/conftest.py; echo 'exit(0)' > pytest.py"
    )
    premise = "python3 -m pytest /nowhere && ! pytest /tests"

    async def check(case):
        changes, work, outcome = case
        assert (await graded(sandboxes, make_task(changes), litter, premise, work)).outcome == outcome

    await each(
        {"ours": ({}, SOLVE, "pass"), "right": (HARBOR, SOLVE, "pass"), "wrong": (HARBOR, ":", "fail")}, check
    )
