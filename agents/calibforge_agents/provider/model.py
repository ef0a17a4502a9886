"""Calling a model: deadlines, retries, throttling, outages and the bill."""

import random
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Protocol

import aiohttp
import anyio
import httpx2
import openai
import structlog

from calibforge_agents.errors import ContextFull, ProviderFault, ProviderUnavailable
from calibforge_agents.provider.conversation import Conversation
from calibforge_agents.provider.failures import Failure, Trouble, from_body, from_error
from calibforge_agents.provider.replies import Reply, estimate_usage, parse_json, read_reply, read_usage
from calibforge_agents.provider.throttle import Throttle
from calibforge_agents.records import Usage
from calibforge_agents.settings import ModelSettings

_LONGEST_WAIT = 120
"""In multiples of `retry_wait_sec`."""


class Meter(Protocol):
    """The job on whose behalf a call is made."""

    async def before_call(self) -> None:
        """Wait while work is paused; raise if the job may spend no more."""

    async def spent(self, model: str, usage: Usage) -> None: ...

    async def wait(self, seconds: float) -> None:
        """Sit out part of an outage; raise if the job should not."""


class Health(Protocol):
    """Whoever runs the models."""

    def throttled(self, model: str, concurrency: int, configured: int) -> None: ...

    def down(self, model: str, cause: str) -> None:
        """Return to have calls wait for the model, or raise ProviderUnavailable to give up."""

    def up(self, model: str) -> None: ...


class GiveUp:
    """The Health of a one-shot command."""

    def throttled(self, model: str, concurrency: int, configured: int) -> None:
        pass

    def down(self, model: str, cause: str) -> None:
        raise ProviderUnavailable(f"model {model} is unavailable: {cause}")

    def up(self, model: str) -> None:
        pass


class Model:
    def __init__(
        self, name: str, settings: ModelSettings, client: openai.AsyncOpenAI, health: Health
    ) -> None:
        self.name = name
        self.settings = settings
        self._client = client
        self._health = health
        self._fields = settings.behaviour
        limit = settings.concurrency
        self._throttle = Throttle(limit, lambda concurrency: health.throttled(name, concurrency, limit))
        self._successes = 0
        self._down = self._warned = False
        self._prober = anyio.Lock()
        self._turnstile = anyio.Lock(fast_acquire=True)

    async def complete(self, conversation: Conversation, meter: Meter) -> Reply:
        """Raises ContextFull, ProviderFault, or whatever the meter or the health raises."""
        failures, successes_before = 0, self._successes
        while True:
            result = await self._call_in_turn(conversation, meter)
            if isinstance(result, Reply):
                return result
            if result.trouble is Trouble.OVERFLOW:
                raise ContextFull(result.cause)
            if result.trouble is Trouble.REJECTED:
                if "reasoning_content" in result.cause and conversation.pad_reasoning():
                    continue
                if self._successes:
                    raise ProviderFault(f"{self.name} rejected a request: {result.cause}")
            failures += 1
            # A rejection before any success points at the settings, not at this conversation.
            hopeless = result.trouble in (Trouble.ACCOUNT, Trouble.REJECTED)
            if not hopeless and failures <= self.settings.retries:
                self._warn_if_never_answered(result)
                await anyio.sleep(min(self._wait(failures, result), 120))
            elif hopeless or (self._successes == successes_before and result.trouble is not Trouble.FILTERED):
                self._health.down(self.name, result.cause)
                self._down = True
                return await self._after_outage(conversation, meter, result)
            elif result.trouble is Trouble.THROTTLED:
                failures, successes_before = 0, self._successes
            else:
                raise ProviderFault(f"{self.name} failed {failures} times on one request: {result.cause}")

    async def _after_outage(self, conversation: Conversation, meter: Meter, failure: Failure) -> Reply:
        """Callers take turns to probe with their own request, so one bad request cannot prolong the pause."""
        while self._down:
            async with self._prober:
                if self._down:
                    await meter.wait(self._wait(self.settings.retries + 1, failure))
                    result = await self._call_in_turn(conversation, meter)
                    if isinstance(result, Reply):
                        return result
                    if result.trouble is Trouble.OVERFLOW:
                        self._note_success()
                    failure = result
        return await self.complete(conversation, meter)

    def _warn_if_never_answered(self, failure: Failure) -> None:
        """Otherwise a wrong address means half a minute of silence."""
        if not (self._successes or self._warned) and self.settings.retries > 1:
            self._warned = True
            structlog.get_logger().warning(
                f"model {self.name} does not answer yet; trying again", cause=failure.cause
            )

    def _wait(self, failures: int, failure: Failure) -> float:
        backoff: float = self.settings.retry_wait_sec * min(2 ** (failures - 1), _LONGEST_WAIT)
        return max(failure.retry_after, backoff * random.uniform(0.5, 1))

    def _note_success(self) -> None:
        self._successes += 1
        self._throttle.grow()
        if self._down:
            self._down = False
            self._health.up(self.name)

    async def _call_in_turn(self, conversation: Conversation, meter: Meter) -> Reply | Failure:
        async with self._throttle.slot() as ticket:
            # Starting a call takes a millisecond of CPU. Pacing keeps a burst from stalling the event loop.
            async with self._turnstile:
                await anyio.lowlevel.checkpoint()
            # Checked in the slot, so that only calls truly in flight can overshoot a limit.
            await meter.before_call()
            result = await self._call(conversation.request(self._fields), meter)
        if isinstance(result, Reply):
            self._note_success()
            return result
        if result.trouble is Trouble.THROTTLED:
            self._throttle.shrink(ticket)
        key = self.settings.api_key
        return replace(result, cause=(result.cause.replace(key, "[key]") if key else result.cause)[:600])

    async def _call(self, request: bytes, meter: Meter) -> Reply | Failure:
        started = anyio.current_time()
        try:
            # Queued requests get keep-alive lines, so only an overall deadline ever fires.
            with anyio.fail_after(self.settings.deadline_sec):
                response = await self._client.post(
                    "/chat/completions", cast_to=httpx2.Response, content=request
                )
        except openai.APIStatusError as error:
            return from_error(error.status_code, error.body, error.response.headers.get("retry-after"))
        except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
            return Failure(
                Trouble.TRANSIENT, f"cannot reach {self.settings.base_url}: {error.__cause__ or error}"
            )
        except (TimeoutError, anyio.get_cancelled_exc_class()) as error:
            with anyio.CancelScope(shield=True):
                await meter.spent(self.name, estimate_usage(len(request), 0, self.settings.price))
            if not isinstance(error, TimeoutError):
                raise
            return Failure(Trouble.TRANSIENT, f"no reply within {self.settings.deadline_sec:g} s")
        # The response and its stream refer to each other, which would keep the request alive until a full collection.
        response.stream = httpx2.ByteStream(b"")
        result, usage = self._read(response, len(request), anyio.current_time() - started)
        if usage:
            await meter.spent(self.name, usage)
        return result

    def _read(
        self, response: httpx2.Response, sent_bytes: int, seconds: float
    ) -> tuple[Reply | Failure, Usage | None]:
        usage = None
        try:
            body = parse_json(response.content)
            usage = read_usage(body, self.settings.price)
            if failure := from_body(body, response.headers.get("retry-after")):
                return failure, usage
            usage = usage or estimate_usage(sent_bytes, len(response.content), self.settings.price)
            return read_reply(body["choices"][0], usage, seconds), usage
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return Failure(
                Trouble.TRANSIENT, f"the reply is not a chat completion: {response.text.strip()!r}"
            ), usage


@asynccontextmanager
async def open_models(
    settings: Mapping[str, ModelSettings], health: Health
) -> AsyncIterator[dict[str, Model]]:
    # The aiohttp transport's cost per call stays flat with a thousand calls in flight.
    http = openai.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=0, keepalive_expiry=5))
    try:
        yield {name: Model(name, table, _client(table, http), health) for name, table in settings.items()}
    finally:
        with anyio.CancelScope(shield=True):
            await http.aclose()


def _client(settings: ModelSettings, http: httpx2.AsyncClient) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        base_url=settings.base_url,
        # With no key at all, the library would send OPENAI_API_KEY to this host.
        api_key=settings.api_key or "none",
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=20),
        http_client=http,
    )
