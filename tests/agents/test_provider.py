"""Each provider's dialect and way of failing, over real HTTP."""

import json

import anyio
import pytest
from aiohttp import web

from calibforge_agents.errors import ProviderFault, ProviderUnavailable
from calibforge_agents.loop import Brief, run_agent
from calibforge_agents.solver.agent import Finish
from calibforge_agents.tools.base import answer_tool
from tests.provider import FINISH, error, in_turn, scripted_model

PRICE = {"input": 2, "cached": 0.5, "output": 10}
TEXT = {"role": "assistant", "content": "thinking aloud"}


async def converse(model, journal, max_steps=5, timeout_sec=60):
    brief = Brief("system", "prompt", max_steps, timeout_sec, "go on")
    return await run_agent(model, brief, [answer_tool("finish", Finish)], journal)


def body(message=FINISH, finish_reason="stop", **fields):
    return web.json_response({"choices": [{"message": message, "finish_reason": finish_reason}], **fields})


def first(*replies):
    """These replies, one per request, and then `finish`."""
    waiting = iter(replies)
    return lambda request: next(waiting, lambda: FINISH)()


def call_with(arguments, **fields):
    return {**TEXT, "tool_calls": [{"function": {"name": "finish", "arguments": arguments}, **fields}]}


@pytest.mark.parametrize(
    "reasoning",
    [
        {"reasoning_content": "hm\n"},
        {"reasoning_content": ""},
        {"reasoning": "hm", "reasoning_details": [{"index": 1, "data": "b"}, {"index": 0, "data": "a"}]},
    ],
)
async def test_reasoning_goes_back_as_received(journal, reasoning):
    async with scripted_model(in_turn(TEXT | reasoning | {"refusal": None}, FINISH)) as (model, server):
        await converse(model, journal)
    assert server.requests[1]["messages"][2] == TEXT | reasoning


async def test_a_provider_that_demands_missing_reasoning_gets_a_space(journal):
    def script(request):
        if any("reasoning_content" not in m for m in request["messages"] if m["role"] == "assistant"):
            return error(400, "The reasoning_content in the thinking mode must be passed back")
        return in_turn(TEXT, TEXT, FINISH)(request)

    async with scripted_model(script) as (model, server):
        assert (await converse(model, journal)).ending == "finished"
    assert len(server.requests) == 4


async def test_each_request_extends_the_last_byte_for_byte_and_sends_no_unasked_field(journal):
    async with scripted_model(in_turn(TEXT, call_with("{é"), TEXT, FINISH), max_tokens=9) as (model, server):
        await converse(model, journal)
    assert len(server.bodies) == 4
    assert all(
        later.startswith(earlier[:-2])
        for earlier, later in zip(server.bodies, server.bodies[1:], strict=False)
    )
    assert list(server.requests[0]) == ["model", "max_tokens", "tools", "messages"]
    assert server.headers[0]["Content-Type"] == "application/json"


@pytest.mark.parametrize("arguments", ['{"a": ', "[1]", '"text"', "[" * 5000])
async def test_malformed_arguments_are_replayed_as_an_empty_object(journal, arguments):
    async with scripted_model(in_turn(call_with(arguments), FINISH)) as (model, server):
        run = await converse(model, journal)
    call, answer = server.requests[1]["messages"][2:]
    assert call["tool_calls"][0]["function"]["arguments"] == "{}"
    assert answer["tool_call_id"] == call["tool_calls"][0]["id"]
    assert "not a valid JSON object" in answer["content"]
    assert (run.invalid_calls, run.steps) == (1, 2)


async def test_object_arguments_and_repeated_or_missing_ids_are_accepted(journal):
    calls = [
        {"function": {"name": "nothing", "arguments": {"a": 1}}, "id": given} for given in ("x", "x", None)
    ]
    async with scripted_model(first(lambda: body({"content": None, "tool_calls": calls}))) as (model, server):
        await converse(model, journal)
    reply, *answers = server.requests[1]["messages"][2:]
    assert json.loads(reply["tool_calls"][0]["function"]["arguments"]) == {"a": 1}
    assert len({answer["tool_call_id"] for answer in answers}) == 3


async def test_an_empty_reply_is_never_replayed_and_a_lone_surrogate_is_replaced(journal):
    cut = lambda: body({"content": None, "reasoning_content": "so"}, "length")  # noqa: E731
    async with scripted_model(first(cut, lambda: body({"content": "a\ud800b"}))) as (model, server):
        run = await converse(model, journal)
    sent = [(message["role"], message["content"]) for message in server.requests[2]["messages"][2:]]
    assert sent == [
        ("user", "Your reply reached the output limit. go on"),
        ("assistant", "a\ufffdb"),
        ("user", "go on"),
    ]
    assert run.steps == 3


@pytest.mark.parametrize(
    "fields",
    [
        {"usage": {"prompt_tokens_details": {"cached_tokens": 800}}},
        {"usage": {"prompt_tokens_details": None, "prompt_cache_hit_tokens": 800}},
        {"usage": {"cached_tokens": 800}},
        {"usage": {}, "timings": {"cache_n": 800}},
    ],
)
async def test_cached_tokens_are_priced_in_every_dialect(journal, fields):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | fields["usage"]
    async with scripted_model(lambda _: body(**fields | {"usage": usage}), price=PRICE) as (model, _):
        await converse(model, journal)
    assert journal.usages[0].usd == pytest.approx((200 * 2 + 800 * 0.5 + 100 * 10) / 1e6)


async def test_a_billed_cost_wins_a_failed_call_is_billed_and_a_silent_one_estimated(journal):
    failed = lambda: body(finish_reason="error", usage={"prompt_tokens": 5, "cost": 0.25})  # noqa: E731
    async with scripted_model(first(failed, body), price=PRICE) as (model, _):
        await converse(model, journal)
    assert [(usage.estimated, usage.usd > 0) for usage in journal.usages] == [(False, True), (True, True)]
    assert journal.usages[0].usd == 0.25


@pytest.mark.parametrize(
    "reply",
    [
        lambda: error(500),
        lambda: error(429, code="1302"),
        lambda: error(402, headers={"Retry-After": "0"}),
        lambda: error(200, code=502, metadata={"raw": "upstream"}),
        lambda: error(400, code="1301"),
        lambda: web.json_response({"choices": []}),
        lambda: web.json_response({"choices": [{"message": None}]}),
        lambda: web.json_response([]),
        lambda: web.Response(text="\n\n"),
        lambda: web.Response(text="<html>gateway</html>", content_type="text/html"),
        *(
            lambda reason=reason: body(TEXT, reason)
            for reason in [
                "insufficient_system_resource",
                "aborted",
                "sensitive",
                "network_error",
                "content_filter",
            ]
        ),
    ],
)
async def test_passing_trouble_is_retried_and_costs_no_step(journal, reply):
    async with scripted_model(first(reply, reply)) as (model, server):
        run = await converse(model, journal)
    assert (run.ending, run.steps, len(server.requests)) == ("finished", 1, 3)


@pytest.mark.parametrize(
    "reply",
    [
        lambda: error(400, "This model's Maximum Context Length is 8 tokens"),
        lambda: error(400, "The input is longer than the model's context length"),
        lambda: error(400, "Your request exceeded model token limit"),
        lambda: error(400, "too long", code="1261"),
        lambda: error(400, "too long", type="exceed_context_size_error"),
        lambda: error(200, "Provider returned error", code=400, metadata={"raw": "maximum context length"}),
        lambda: body(TEXT, "model_context_window_exceeded"),
    ],
)
async def test_a_full_context_ends_the_attempt(journal, reply):
    async with scripted_model(first(lambda: TEXT, reply)) as (model, server):
        assert (await converse(model, journal)).ending == "context_full"
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda: error(402, "Insufficient Balance"), "balance is empty"),
        (lambda: error(429, type="exceeded_current_quota_error"), "balance is empty"),
        (lambda: error(429, code="1113"), "balance is empty"),
        (lambda: error(401, "bad key sk-secret"), r"key was refused \(HTTP 401: bad key \[key\]"),
        (lambda: error(404), "no such model"),
        (lambda: error(400, "invalid temperature"), "invalid temperature"),
    ],
)
async def test_a_one_shot_command_gives_up_at_once_with_the_cause(journal, monkeypatch, reply, cause):
    monkeypatch.setenv("KEY", "sk-secret")
    async with scripted_model(lambda _: reply(), api_key_env="KEY") as (model, server):
        with pytest.raises(ProviderUnavailable, match=cause):
            await converse(model, journal)
    assert [headers["Authorization"] for headers in server.headers] == ["Bearer sk-secret"]


async def test_a_keyless_model_is_not_sent_the_hosts_openai_key(journal, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-other")
    async with scripted_model(in_turn(FINISH)) as (model, server):
        await converse(model, journal)
    assert "sk-other" not in str(server.headers)


@pytest.mark.parametrize("status", [503, 402])
async def test_a_daemon_waits_out_an_outage_on_its_own_time(journal, status):
    async with scripted_model(first(*[lambda: error(status)] * 40), journal, retries=2) as (model, _):
        started = anyio.current_time()
        run = await converse(model, journal)
    assert (run.ending, [str(change)[:4] for change in journal.health]) == ("finished", ["down", "up"])
    assert run.seconds < anyio.current_time() - started - 0.3


async def test_a_request_that_alone_keeps_failing_is_a_fault_not_an_outage(journal):
    async def script(request):
        if len(request["messages"]) == 2:
            return TEXT
        await converse(model, journal, max_steps=1)
        return error(500)

    async with scripted_model(script, journal, retries=2) as (model, _):
        with pytest.raises(ProviderFault):
            await converse(model, journal)
    assert journal.health == []


async def test_keep_alive_lines_do_not_extend_the_deadline(journal):
    async def blank_lines():
        while True:
            yield b"\n"
            await anyio.sleep(0.02)

    async with scripted_model(lambda _: web.Response(body=blank_lines()), deadline_sec=0.2, retries=0) as (
        model,
        _,
    ):
        with pytest.raises(ProviderUnavailable, match=r"no reply within 0\.2 s"):
            await converse(model, journal)
    assert journal.usages[0].estimated


async def test_throttling_shrinks_concurrency_and_it_recovers(journal):
    in_flight, throttling = 0, True

    async def script(request):
        nonlocal in_flight
        if throttling and in_flight >= 2:
            return error(429)
        in_flight += 1
        await anyio.sleep(0.02)
        in_flight -= 1
        return TEXT

    async with scripted_model(script, journal, concurrency=8, retries=50) as (model, _):
        async with anyio.create_task_group() as group:
            for _ in range(8):
                group.start_soon(converse, model, journal, 3)
        assert journal.health[0] == 4
        throttling = False
        await converse(model, journal, max_steps=45)
    assert journal.health[-1] == 8
