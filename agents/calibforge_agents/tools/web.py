"""The author's research tools, and the sources that they gather."""

from collections.abc import Sequence
from typing import Any, Never

from pydantic import BaseModel, Field

from calibforge_agents.records import Source
from calibforge_agents.tools.base import Tool, page_of
from calibforge_agents.tools.pages import PageUnreadable, read_page
from calibforge_agents.tools.search import SearchDown, SearchSettings, search

_PAGE_CHARACTERS = 16_000


class WebSearch(BaseModel):
    """Search the web. Returns titles, addresses and snippets."""

    query: str = Field(min_length=1)


class ReadPage(BaseModel):
    """Read the main text of a web page. It is recorded as a source of the task."""

    url: str
    page: int = Field(1, ge=1, description="Which part of a long page to show. Default 1.")


class Research:
    def __init__(self, settings: SearchSettings, allow_hosts: Sequence[str]) -> None:
        self._settings = settings
        self._allow_hosts = allow_hosts
        self.sources: list[Source] = []

    def tools(self) -> list[Tool[Any, Never]]:
        if self._settings.service == "none":
            return []
        return [Tool("web_search", WebSearch, self._search), Tool("read_page", ReadPage, self._read)]

    async def _search(self, call: WebSearch, _: float) -> str:
        try:
            hits = await search(self._settings, call.query)
        except SearchDown as error:
            return f"Search is unavailable ({error}). Carry on from your own knowledge and experiments."
        return (
            "\n\n".join(f"{hit.title[:200]}\n{hit.url}\n{hit.snippet[:400]}" for hit in hits) or "No results."
        )

    async def _read(self, call: ReadPage, _: float) -> str:
        try:
            page = await read_page(call.url, self._allow_hosts)
        except PageUnreadable as error:
            return f"The page cannot be read ({error}). Carry on without it."
        self.sources.append(Source(url=page.url, title=page.title[:200]))
        return page_of(page.text, call.page, _PAGE_CHARACTERS)
