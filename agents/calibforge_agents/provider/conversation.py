"""A conversation as it goes over the wire."""

from collections.abc import Sequence
from typing import Any

import orjson

from calibforge_agents.records import ChatMessage


class Conversation:
    """Each message is serialised once, so every request extends the last byte for byte."""

    def __init__(self, tools: Sequence[dict[str, Any]]) -> None:
        self.tools = orjson.dumps(tools)
        self._messages = bytearray()
        self._pads_reasoning = False

    def append(self, message: ChatMessage) -> None:
        if self._pads_reasoning and message["role"] == "assistant" and not message.get("reasoning_content"):
            message = {**message, "reasoning_content": " "}
        self._messages += b"," * bool(self._messages) + orjson.dumps(message)

    def request(self, fields: dict[str, Any]) -> bytes:
        return b'%s,"tools":%s,"messages":[%s]}' % (
            orjson.dumps(fields)[:-1],
            self.tools,
            self._messages,
        )

    def pad_reasoning(self) -> bool:
        """For providers that demand reasoning even on a turn where they gave none. False if done before."""
        if self._pads_reasoning:
            return False
        self._pads_reasoning = True
        earlier, self._messages = orjson.loads(b"[%s]" % self._messages), bytearray()
        for message in earlier:
            self.append(message)
        return True
