"""A chat-completions endpoint on loopback whose replies come from a function."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio
from aiohttp import web

from calibforge_agents.provider.replies import BYTES_PER_TOKEN
from calibforge_agents.records import ChatMessage

Request = dict[str, Any]


def step_of(request: Request) -> int:
    """How many replies the conversation already holds. A script that goes by this needs no state."""
    return sum(message["role"] == "assistant" for message in request["messages"])


def calling(tool: str, /, say: str | None = None, **arguments: Any) -> ChatMessage:
    call = {"type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": say, "tool_calls": [call]}


def completion(request: Request, message: ChatMessage) -> dict[str, Any]:
    """Token counts are estimates, and all but the newest turn counts as cached."""
    step = step_of(request)
    calls = [{"id": f"call_{step}_{n}", **call} for n, call in enumerate(message.get("tool_calls", ()))]
    sent = [len(str(part)) // BYTES_PER_TOKEN for part in (request.get("tools"), *request["messages"])]
    usage = {
        "prompt_tokens": sum(sent),
        "prompt_tokens_details": {"cached_tokens": sum(sent[:-2]) if step else 0},
        "completion_tokens": len(str(message)) // BYTES_PER_TOKEN,
    }
    choice = {
        "message": message | ({"tool_calls": calls} if calls else {}),
        "finish_reason": "tool_calls" if calls else "stop",
    }
    return {"object": "chat.completion", "model": request["model"], "choices": [choice], "usage": usage}


@asynccontextmanager
async def serve_chat(handler: Callable[[web.Request], Awaitable[web.StreamResponse]]) -> AsyncIterator[str]:
    """Yields the base URL."""
    app = web.Application(client_max_size=1 << 28)
    app.router.add_post("/v1/chat/completions", handler)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        with anyio.CancelScope(shield=True):
            await runner.cleanup()
