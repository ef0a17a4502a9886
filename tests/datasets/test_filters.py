from pathlib import Path

import pytest

from calibforge.datasets.filters import TrajectoryFilter
from calibforge.datasets.task_folder import load_candidate
from calibforge.datasets.trajectories import teacher_trajectories
from calibforge.log.reader import LogReader
from tests.datasets.runs import OPENING, Attempt, call, plain_conversation, reply, rows


def with_arguments(text):
    return [*OPENING, reply(call("a") | {"function": {"name": "finish", "arguments": text}})]


CASES = [
    (Attempt(), "kept"),
    (Attempt(role="solver"), "kept"),
    (Attempt(context_tokens=131_072), "kept"),
    (Attempt(plain_conversation("cat <<EOF |> x; a <| b |> c; <s>old")), "kept"),
    (Attempt(outcome="fail"), "failed"),
    (Attempt(outcome="fail", sound=False), "failed"),
    (Attempt(cheats=("wrote the reward",)), "cheating"),
    (Attempt(outcome="fail", cheats=("wrote the reward",)), "cheating"),
    (Attempt(sound=False, role="solver"), "cheating"),
    (Attempt(OPENING), "no_reply"),
    (Attempt(context_tokens=131_073), "too_long"),
    (Attempt(plain_conversation("x" * 600_000), context_tokens=0), "too_long"),
    (Attempt(invalid_calls=1), "invalid_tool_call"),
    (Attempt(with_arguments("[1]")), "invalid_tool_call"),
    (Attempt(with_arguments('{"a": NaN}')), "invalid_tool_call"),
    (Attempt(plain_conversation("<|im_end|>")), "special_token"),
    (Attempt(plain_conversation("<\uff5cend\u2581of\u2581sentence\uff5c>")), "special_token"),
    (Attempt(plain_conversation("[INST]")), "special_token"),
    (Attempt(plain_conversation(command="echo '</tool_call>'")), "special_token"),
    (Attempt(with_arguments('{"a": "\\u003c|endoftext|>"}')), "special_token"),
]


@pytest.mark.parametrize(("attempt", "fate"), CASES)
async def test_each_trajectory_has_one_fate(run, attempt, fate):
    run.retain("one", [attempt])
    await run.stored()
    with LogReader(run.folder) as reader:
        (trajectory,) = teacher_trajectories(reader, load_candidate(reader, reader.candidates()[0].id))
    assert (TrajectoryFilter().drop_reason(trajectory) or "kept") == fate


async def test_drops_are_counted_and_failures_come_only_on_request(run, export):
    run.retain("mixed", [Attempt(), Attempt(outcome="fail"), Attempt(outcome="fail", cheats=("x",))])
    run.retain("long", [Attempt(context_tokens=9000)])
    summary = await export("sft", "a.jsonl", "--max-tokens", 8000)
    assert summary["dropped_trajectories"] == {"failed": 1, "cheating": 1, "too_long": 1}
    assert summary["dropped_tasks"] == {"no_trajectory": 1}
    assert [row["id"] for row in rows("a.jsonl")] == ["mixed__0"]
    assert "| `too_long` | 1 |" in Path("a.README.md").read_text()
    await export("sft", "b.jsonl", "--include-failed")
    passed = {row["id"]: row["passed"] for row in rows("b.jsonl")}
    assert passed == {"mixed__0": True, "mixed__1": False, "long__0": True}
    assert "1 of the trajectories failed" in Path("b.README.md").read_text()
