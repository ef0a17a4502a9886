import json
import os
import tomllib
from pathlib import Path

import pytest

from calibforge.datasets.formats import FORMATS
from calibforge_sandbox.dockerfile import base_dockerfile
from calibforge_sandbox.task import Task, find_tasks
from tests.datasets.runs import TOOLS, WINDING_CONVERSATION, Attempt, plain_conversation, rows, tree
from tests.tasks import make_task


async def test_harbor_holds_the_task_and_its_record(run, export):
    task = make_task({"environment/data.bin": b"\0\xff\r\n"})
    run.retain("one", task=task, weak_passes=1, domain="games")
    await export("harbor", "out")
    assert find_tasks([Path("out")]) == [Path("out/one")]
    exported = Task.load(Path("out/one")).files
    assert exported | {"task.toml": None} == task.files | {"task.toml": None}
    metadata = tomllib.loads(exported["task.toml"].text)["metadata"]
    assert (metadata["domain"], metadata["tags"]) == ("games", ["logs", "awk"])
    assert metadata["sources"] == ["https://example.com/page"]
    assert (metadata["cost_usd"], metadata["cost_usd_by_role"]) == (0.27, {"author": 0.25, "teacher": 0.02})
    calibration = metadata["calibration"]
    assert (calibration["strategy"], calibration["rounds"]) == ("contrastive", 1)
    assert calibration["solvers"]["weak"] == {
        "passes": 1,
        "attempts": 8,
        "model": "small-1",
        "max_steps": 100,
    }
    assert [(row["path"], row["cost_usd"]) for row in rows("out/tasks.jsonl")] == [("one", 0.27)]
    assert Path("out/base.Dockerfile").read_bytes() == base_dockerfile().data
    assert "docker build -t calibforge-base:1 - < base.Dockerfile" in Path("out/README.md").read_text()


async def test_sft_is_the_conversation_up_to_the_last_reply(run, export):
    run.retain("one", [Attempt(WINDING_CONVERSATION)])
    await export("sft", "data.jsonl")
    [row] = rows("data.jsonl")
    messages = row["messages"]
    assert row["tools"] == TOOLS
    assert [m["role"] for m in messages] == [m["role"] for m in WINDING_CONVERSATION[:-1]]
    assert [m for m in messages if m["role"] != "assistant"] == [
        m for m in WINDING_CONVERSATION[:-1] if m["role"] != "assistant"
    ]
    assert [(m["reasoning_content"], m["content"]) for m in messages if m["role"] == "assistant"] == [
        ("Which file?", "Let me think."),
        ("Look first.", "Looking."),
        ("All done.", "Finished."),
    ]
    function = {"name": "execute_bash", "arguments": {"command": "ls 'é 雪'", "timeout": 5}}
    assert messages[5]["tool_calls"][0] == {"id": "a", "type": "function", "function": function}
    assert (row["task"], row["model"], row["passed"], row["reward"]) == ("one", "big-1", True, 1)


async def test_sft_can_keep_arguments_as_sent(run, export):
    run.retain("one")
    await export("sft", "folder/", "--string-arguments")
    assert rows("folder/train.jsonl")[0]["messages"][2] == plain_conversation()[2] | {"content": ""}


async def test_llamafactory_sides_take_turns_and_lose_nothing(run, export):
    run.retain("one", [Attempt(WINDING_CONVERSATION)])
    await export("llamafactory", "out")
    [row] = rows("out/train.jsonl")
    turns = [(turn["from"], turn["value"]) for turn in row["conversations"]]
    assert turns[:3] == [
        ("human", "Write 42.\n\nGo on."),
        ("gpt", "<think>\nWhich file?\n</think>\n\nLet me think."),
        ("human", "Call a tool."),
    ]
    words, _, calls = turns[3][1].removesuffix("</tool_call>").partition("<tool_call>")
    assert (turns[3][0], words) == ("function_call", "<think>\nLook first.\n</think>\n\nLooking.\n")
    assert [call["arguments"]["command"] for call in json.loads(calls)] == ["ls 'é 雪'", "view"]
    assert turns[4] == (
        "observation",
        "é 雪\n</tool_response>\n<tool_response>\n{{content}} \u2028 \0\n\nGo on.",
    )
    assert [side for side, _ in turns[5:]] == ["function_call"]
    assert row["system"] == "You work in a terminal."
    assert json.loads(row["tools"]) == [tool["function"] for tool in TOOLS]
    assert (
        json.loads(Path("out/dataset_info.json").read_text())["calibforge_train"]["file_name"]
        == "train.jsonl"
    )
    config = Path("out/train.yaml").read_text()
    assert "\ndataset: calibforge_train\n" in config and "eval_dataset" not in config


async def test_atif_puts_results_and_cost_in_the_calling_step(run, export):
    run.retain("one", [Attempt(WINDING_CONVERSATION)])
    await export("atif", "out")
    trajectory = json.loads(Path("out/train/one__0/agent/trajectory.json").read_text())
    steps = trajectory["steps"]
    assert [step["step_id"] for step in steps] == list(range(1, 9))
    assert " ".join(step["source"] for step in steps) == "system user user agent user agent user agent"
    assert [call["tool_call_id"] for call in steps[5]["tool_calls"]] == ["a", "b"]
    assert [result["source_call_id"] for result in steps[5]["observation"]["results"]] == ["a", "b"]
    assert [step["metrics"]["prompt_tokens"] for step in steps if "metrics" in step] == [300, 500, 900]
    assert trajectory["final_metrics"]["total_cost_usd"] == 0.03
    assert json.loads(Path("out/train/result.json").read_text())["stats"]["n_input_tokens"] == 1700


@pytest.mark.parametrize("format", FORMATS)
async def test_exports_repeat_byte_for_byte(run, export, format):
    for number in range(8):
        run.retain(f"task-{number}", [Attempt(), Attempt(WINDING_CONVERSATION)], demo=True)
    await export(format, "first/", "--test-fraction", 0.5)
    run.open("still-open")
    await export(format, "second/", "--test-fraction", 0.5)
    assert tree("first") == tree("second")
    card = Path("first/README.md").read_text()
    assert card.startswith("---\n") and "**Demo data.**" in card and "| test |" in card
    assert os.getcwd().encode() not in b"".join(tree("first").values())
