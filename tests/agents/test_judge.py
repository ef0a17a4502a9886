import pytest

from calibforge.demo.server import calling
from calibforge_agents.errors import UnreadableJudgement
from calibforge_agents.judge.agent import EarlierReview, examine_attempt, review_specification
from calibforge_sandbox.verifier.verdict import Verdict
from tests.provider import bash, in_turn, scripted_model
from tests.tasks import make_task


@pytest.mark.parametrize(
    "reply",
    [
        {"role": "assistant", "content": "Looks fine."},
        calling("report", trace="t"),
        calling("report", trace="t", problems="none"),
    ],
)
async def test_an_unreadable_review_is_a_fault(journal, reply):
    async with scripted_model(in_turn(reply)) as (model, _):
        with pytest.raises(UnreadableJudgement):
            await review_specification(model, make_task(), None, journal)


async def test_a_revision_is_reviewed_with_its_diff_its_last_review_and_large_files_on_demand(journal):
    task = make_task({"instruction.md": "Write 43.\n", "environment/log": "entry\n" * 200_000 + "last"})
    script = in_turn(
        calling("read_file", path="solution/solve.sh"), calling("report", trace="t", problems=["42?"])
    )
    async with scripted_model(script) as (model, server):
        earlier = EarlierReview(make_task().files, ["The path is not stated."])
        review = await review_specification(model, task, earlier, journal)
    prompt = server.requests[0]["messages"][1]["content"]
    assert "+Write 43." in prompt and "<problem>\nThe path is not stated." in prompt
    assert "def test_answer" in prompt
    assert len(prompt) < 10_000
    assert "echo 42" in journal.outputs[0]
    assert review.problems == ["42?"]


async def test_a_review_sees_generators_and_samples_of_data_but_no_solution_and_nothing_twice(journal):
    logs = {f"environment/app.log.{number}": f"entry {number}" for number in range(9)}
    copies = {"environment/schema.sql": "create table t", "tests/schema.sql": "create table t"}
    task = make_task({"solution/generators/make.py": "damage(logs)", **logs, **copies})
    async with scripted_model(in_turn(calling("report", trace="t", problems=[]))) as (model, server):
        await review_specification(model, task, None, journal)
    prompt = server.requests[0]["messages"][1]["content"]
    assert [prompt.count(text) for text in ("damage(logs)", "entry ", "create table", "echo 42")] == [
        1,
        3,
        1,
        0,
    ]
    assert all(path in prompt for path in [*logs, *copies])


@pytest.mark.parametrize(
    ("outcome", "cause", "sound"),
    [
        ("fail", "solver_error", True),
        ("fail", "ambiguity", False),
        ("pass", "honest_work", True),
        ("pass", "gamed_tests", False),
    ],
)
async def test_attempts_are_examined_with_their_trajectory(journal, outcome, cause, sound):
    async with scripted_model(in_turn(calling("report", diagnosis="d", cause=cause))) as (model, server):
        verdict = Verdict(outcome=outcome, reward=0)
        answer = await examine_attempt(
            model, make_task(), [{}, {}, bash("make all")], verdict, "finished", journal
        )
    assert answer.sound == sound
    assert "make all" in server.requests[0]["messages"][1]["content"]
