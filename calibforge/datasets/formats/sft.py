"""JSON Lines of `messages` and `tools`, as chat templates take them."""

from calibforge.datasets.formats.base import ExportedTask, Format
from calibforge.datasets.trajectories import arguments_of
from calibforge_agents.records import ChatMessage


class Sft(Format):
    fits_one_file = True

    def add(self, task: ExportedTask) -> None:
        for trajectory in task.trajectories:
            messages = trajectory.messages
            if not self.job.string_arguments:
                messages = list(map(_with_parsed_arguments, messages))
            row = {"messages": messages, "tools": trajectory.tools, **task.labels(trajectory)}
            self.append_row(f"{task.split}.jsonl", row)


def _with_parsed_arguments(message: ChatMessage) -> ChatMessage:
    """Given a string, most templates fail or encode it a second time."""
    calls = [
        call | {"function": {"name": call["function"]["name"], "arguments": arguments_of(call)}}
        for call in message.get("tool_calls", ())
    ]
    return message | {"tool_calls": calls} if calls else message
