"""Web search. A service is one function, and its line in SERVICES.

Every command that reads the config imports this, so the heavy imports wait for the first search.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import anyio
from pydantic import Field, field_validator, model_validator

from calibforge_agents.settings import KeyedSettings, one_of, require_http

_RESULTS = 8
_SECONDS = 30


class SearchDown(Exception):
    pass


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


@dataclass(frozen=True)
class Service:
    ask: Callable[["SearchSettings", str], Awaitable[list[Hit]]]
    needs: Literal["url", "api_key_env"] | None = None


async def search(settings: "SearchSettings", query: str) -> list[Hit]:
    """Raises SearchDown, whatever went wrong."""
    import aiohttp

    try:
        with anyio.fail_after(_SECONDS):
            return (await SERVICES[settings.service].ask(settings, query))[:_RESULTS]
    except aiohttp.ClientResponseError as error:
        raise SearchDown(f"HTTP {error.status}") from error
    except (aiohttp.ClientError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise SearchDown(str(error)[:200] or type(error).__name__) from error


def _hits(results: list[dict[str, Any]], url: str, snippet: str) -> list[Hit]:
    return [Hit(str(item.get("title", "")), str(item[url]), str(item.get(snippet, ""))) for item in results]


async def _json(method: str, url: str, **options: Any) -> Any:
    import aiohttp

    # No redirects: they would carry the key to another host.
    async with (
        aiohttp.ClientSession(trust_env=True, raise_for_status=True) as session,
        session.request(method, url, allow_redirects=False, **options) as response,
    ):
        return await response.json()


async def _ddgs(settings: "SearchSettings", query: str) -> list[Hit]:
    def ask() -> list[dict[str, Any]]:
        from ddgs import DDGS
        from ddgs.exceptions import DDGSException

        try:
            return list(DDGS().text(query, max_results=_RESULTS))
        except DDGSException as error:
            raise SearchDown(str(error)[:200]) from error

    return _hits(await anyio.to_thread.run_sync(ask, abandon_on_cancel=True), "href", "body")


async def _searxng(settings: "SearchSettings", query: str) -> list[Hit]:
    url = f"{settings.url}".rstrip("/").removesuffix("/search") + "/search"
    return _hits(
        (await _json("GET", url, params={"q": query, "format": "json"}))["results"], "url", "content"
    )


async def _brave(settings: "SearchSettings", query: str) -> list[Hit]:
    url = settings.url or "https://api.search.brave.com/res/v1/web/search"
    answer = await _json("GET", url, params={"q": query}, headers={"X-Subscription-Token": settings.api_key})
    return _hits(answer.get("web", {}).get("results", []), "url", "description")


async def _tavily(settings: "SearchSettings", query: str) -> list[Hit]:
    url, headers = (
        settings.url or "https://api.tavily.com/search",
        {"Authorization": f"Bearer {settings.api_key}"},
    )
    return _hits(
        (await _json("POST", url, json={"query": query}, headers=headers))["results"], "url", "content"
    )


SERVICES = {
    "ddgs": Service(_ddgs),
    "searxng": Service(_searxng, needs="url"),
    "brave": Service(_brave, needs="api_key_env"),
    "tavily": Service(_tavily, needs="api_key_env"),
}


class SearchSettings(KeyedSettings):
    service: Annotated[str, one_of([*SERVICES, "none"])] = Field(
        "ddgs", description="The author's web search. `none` also turns page reading off."
    )
    url: str | None = Field(None, description="Address of a SearXNG instance, or of a keyed service's proxy.")

    @field_validator("url")
    @classmethod
    def _is_an_endpoint(cls, url: str | None) -> str | None:
        return url and require_http(url)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (service := SERVICES.get(self.service)) and service.needs and not getattr(self, service.needs):
            raise ValueError(f"{self.service} needs {service.needs}")
        return self
