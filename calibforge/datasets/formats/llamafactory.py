"""LLaMA-Factory's ShareGPT layout. Its OpenAI layout would lose the words and reasoning beside a call."""

from itertools import groupby
from typing import Any

import orjson

from calibforge.datasets.formats.base import ExportedTask, Format
from calibforge.datasets.selection import Split
from calibforge.datasets.templates import render
from calibforge.datasets.trajectories import arguments_of
from calibforge_agents.records import PAPER_CONTEXT, ChatMessage

_COLUMNS = {"messages": "conversations", "system": "system", "tools": "tools"}
# What LLaMA-Factory's own converter puts between the results of one turn's calls.
_BETWEEN_RESULTS = "\n</tool_response>\n<tool_response>\n"


class LlamaFactory(Format):
    def add(self, task: ExportedTask) -> None:
        for trajectory in task.trajectories:
            messages = trajectory.messages
            row = {
                "conversations": _alternating([m for m in messages if m["role"] != "system"]),
                "system": "\n\n".join(m["content"] for m in messages if m["role"] == "system"),
                "tools": _json([tool["function"] for tool in trajectory.tools]),
            }
            self.append_row(f"{task.split}.jsonl", row | task.labels(trajectory))

    def finish(self, splits: list[Split]) -> None:
        datasets = {
            f"calibforge_{split}": {
                "file_name": f"{split}.jsonl",
                "formatting": "sharegpt",
                "columns": _COLUMNS,
            }
            for split in splits
        }
        self.write_json("dataset_info.json", datasets)
        self.write("train.yaml", render("train.yaml", splits=splits, context=PAPER_CONTEXT).encode())


def _alternating(messages: list[ChatMessage]) -> list[dict[str, str]]:
    """The loader skips any row whose sides do not take turns, so all between two replies becomes one."""
    turns: list[dict[str, str]] = []
    for is_reply, group in groupby(messages, lambda message: message["role"] == "assistant"):
        side = list(group)
        turns += map(_reply, side) if is_reply else [_prompt(side)]
    return turns


def _prompt(messages: list[ChatMessage]) -> dict[str, str]:
    results = [message["content"] for message in messages if message["role"] == "tool"]
    words = [message["content"] for message in messages if message["role"] != "tool"]
    if not results:
        return {"from": "human", "value": "\n\n".join(words)}
    return {"from": "observation", "value": "\n\n".join([_BETWEEN_RESULTS.join(results), *words])}


def _reply(message: ChatMessage) -> dict[str, str]:
    reasoning, content = message["reasoning_content"].strip(), message["content"]
    text = f"<think>\n{reasoning}\n</think>\n\n{content}" if reasoning else content
    calls = [
        {"name": call["function"]["name"], "arguments": arguments_of(call)}
        for call in message.get("tool_calls", ())
    ]
    if not calls:
        return {"from": "gpt", "value": text}
    gap = "\n" if content else ""
    return {"from": "function_call", "value": f"{text}{gap}<tool_call>{_json(calls)}</tool_call>"}


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()
