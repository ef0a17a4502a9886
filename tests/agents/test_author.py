import pytest

from calibforge.demo.server import calling
from calibforge_agents.author.agent import Assignment, AttemptSummary, NothingSubmitted, write_task
from calibforge_agents.author.assembly import assemble_imported, assemble_own, fingerprint
from calibforge_agents.settings import AuthorSettings
from calibforge_agents.tools.search import SearchSettings
from calibforge_agents.tools.web import Research
from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import File
from calibforge_sandbox.validation.findings import Finding, Validation
from calibforge_sandbox.verifier.harness import own_harness
from tests.provider import FINISH, bash, in_turn, scripted_model
from tests.tasks import make_task

LABELS = '[metadata]\ndomain = "games"\ntags = ["a"]\n'
WRITTEN = make_task({"task.toml": LABELS, "environment/Dockerfile": "FROM calibforge-base:1\n"}).files
SUBMIT = calling("submit", note="why")


async def turn(script, sandboxes, journal, max_steps=20, **assignment):
    async def validate(task):
        return Validation(findings=(Finding(check="leak", message=f"in {task.name}"),))

    async with scripted_model(script) as (model, server):
        outcome = await write_task(
            model,
            sandboxes,
            Assignment("c", "a {{ clue }}", None, "one solver fails", 1800, **assignment),
            journal,
            settings=AuthorSettings(network=False, max_steps=max_steps),
            research=Research(SearchSettings(service="none"), ()),
            validate=validate,
        )
    return outcome, server.requests[0]["messages"][1]["content"]


async def test_the_author_can_try_validate_read_attempts_and_submit(sandboxes, journal):
    script = in_turn(
        calling("try_in_task", solve=True, command="cat /app/answer", test=True),
        calling("validate_task"),
        calling("read_trajectory", id="r1/weak/0"),
        bash("ln -s /etc/passwd environment/link"),
        SUBMIT,
        bash("rm environment/link; echo 'echo 1 > /logs/verifier/reward.txt' > tests/test.sh"),
        SUBMIT,
    )
    trajectories = {"r1/weak/0": lambda: [{}, {}, bash("make check")]}
    outcome, prompt = await turn(
        script, sandboxes, journal, files=WRITTEN, reason="too_easy", trajectories=trajectories
    )
    tried, validated, trajectory, _, refused, *_ = journal.outputs
    assert "--- command\n42\n" in tried
    assert "--- tests: pass" in tried
    assert "leak: in c" in validated
    assert "make check" in trajectory
    assert "environment/link is a link" in refused
    assert outcome.task.files["tests/test.sh"] == own_harness()["test.sh"]
    assert "a {{ clue }}" in prompt
    assert "def test_answer" in prompt and "echo 42" in prompt


async def test_an_earlier_attempt_can_be_replayed_against_the_draft(sandboxes, journal):
    wrote = calling("str_replace_editor", command="create", path="/app/draft", file_text="42\n")
    steps = [wrote, calling("execute_bash"), calling("invented"), bash("mv draft answer"), FINISH]
    trajectories = {"r1/strong/0": lambda: steps, "r1/weak/0": lambda: steps[:3]}
    tries = [calling("try_in_task", replay=name, test=True) for name in [*trajectories, "r9/weak/0"]]
    await turn(in_turn(*tries, SUBMIT), sandboxes, journal, files=WRITTEN, trajectories=trajectories)
    passed, failed, unknown, _ = journal.outputs
    assert "--- tests: pass" in passed and "--- tests: fail" in failed
    assert "there is no attempt r9/weak/0" in unknown


async def test_the_prompt_is_bounded_and_finished_work_is_kept_at_the_step_limit(sandboxes, journal):
    attempts = [
        AttemptSummary(f"r50/weak/{n}", "weak", "fail", 9, "finished", [], "", "x" * 1200, True)
        for n in range(25)
    ]
    attempts.append(AttemptSummary("r50/strong/0", "strong", "pass", 9, "finished", [], "my view", "", True))
    history = [f"Revision {n}: {'y' * 600}" for n in range(50)]
    outcome, prompt = await turn(
        in_turn(bash("true")),
        sandboxes,
        journal,
        1,
        files=WRITTEN,
        reason="too_hard",
        attempts=attempts,
        history=history,
    )
    assert len(prompt) < 20_000
    assert "my view" in prompt
    assert "step_limit" in outcome.note


async def test_a_turn_that_leaves_no_task_says_what_is_missing(sandboxes, journal):
    outcome, _ = await turn(in_turn(bash("true")), sandboxes, journal, 1)
    assert isinstance(outcome, NothingSubmitted)
    assert "missing: instruction.md" in outcome.reason


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ('[metadata]\ndomain = "cooking"', "domain must be one of"),
        (LABELS + '[environment]\ndocker_image = "other"', "environment.docker_image"),
        (LABELS + '[verifier.env]\nKEY = "${KEY}"', "verifier.env"),
        (LABELS + '[agent]\nnetwork_mode = "public"', "agent.network_mode"),
    ],
)
def test_an_author_cannot_ask_for_more_than_a_task_may_have(toml, named):
    with pytest.raises(TaskError, match=named):
        assemble_own("c", {**WRITTEN, "task.toml": File(toml.encode())}, 1800)


def test_own_tasks_get_no_network_and_capped_resources_and_assemble_again_unchanged():
    toml = (
        LABELS
        + '[environment]\nnetwork_mode = "public"\ncpus = 64\n[environment.healthcheck]\ncommand = "true"'
    )
    task = assemble_own("c", {**WRITTEN, "task.toml": File(toml.encode())}, 1800)
    assert (task.config.environment.network_mode, task.config.environment.cpus) == ("no-network", 4)
    assert assemble_own("c", task.files, 1800) == task


def test_an_imported_task_cannot_be_given_the_network():
    before = make_task().files
    opened = File(before["task.toml"].data.replace(b"no-network", b"public"))
    with pytest.raises(TaskError, match="as they were"):
        assemble_imported("c", {**before, "task.toml": opened}, before)


def test_only_what_solvers_meet_changes_a_fingerprint():
    def of(changes):
        return fingerprint(make_task({"instruction.md": "Do it.", **changes}))

    assert of({}) == of({"instruction.md": "Do\n it.\n\n", "solution/solve.sh": "other"})
    assert len({of({}), of({"instruction.md": "Do that."}), of({"tests/data": "1"})}) == 3


@pytest.mark.parametrize("line", ["FROM private/image", "COPY --from=private/image /key /key"])
def test_an_author_cannot_reach_into_another_image(line):
    dockerfile = File(f"FROM calibforge-base:1\n{line}\n".encode())
    with pytest.raises(TaskError, match="private/image"):
        assemble_own("c", {**WRITTEN, "environment/Dockerfile": dockerfile}, 1800)
