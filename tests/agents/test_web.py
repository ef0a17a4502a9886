"""Search and page reading, against servers on loopback that stand in for the web."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from calibforge_agents.tools.pages import MAX_PAGE_BYTES
from calibforge_agents.tools.search import SearchSettings
from calibforge_agents.tools.web import Research

ARTICLE = f"""<html><head><title>Checkpoints</title><script>track()</script></head><body>
<nav><a href="/">Home</a></nav><article><p>{"A checkpoint copies frames back into the database. " * 9}</p></article>
</body></html>"""


@asynccontextmanager
async def site(reply, host="127.0.0.1"):
    """Yields the address and the requests that reached it."""
    seen = []

    async def handle(request):
        seen.append(request)
        return reply(request)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with TestServer(app, host=host) as server:
        yield str(server.make_url("")), seen


async def use(research, name, **arguments):
    return await next(tool for tool in research.tools() if tool.name == name).call(arguments, 60)


def article(request):
    return web.Response(text=ARTICLE, content_type="text/html")


@pytest.mark.parametrize(
    ("service", "answer", "header"),
    [
        ("searxng", {"results": [{"title": "T", "url": "u", "content": "S"}]}, None),
        (
            "brave",
            {"web": {"results": [{"title": "T", "url": "u", "description": "S"}]}},
            "X-Subscription-Token",
        ),
        ("tavily", {"results": [{"title": "T", "url": "u", "content": "S"}]}, "Authorization"),
    ],
)
async def test_search_services(monkeypatch, service, answer, header):
    monkeypatch.setenv("KEY", "secret")
    async with site(lambda _: web.json_response(answer)) as (url, seen):
        research = Research(SearchSettings(service=service, url=url, api_key_env="KEY"), ())
        assert await use(research, "web_search", query="wal") == "T\nu\nS"
    assert header is None or seen[0].headers[header].endswith("secret")


async def test_the_default_service_is_ddgs(monkeypatch):
    monkeypatch.setattr(
        "ddgs.ddgs.DDGS.text", lambda _, query, **__: [{"title": query, "href": "u", "body": "S"}]
    )
    assert await use(Research(SearchSettings(), ()), "web_search", query="wal") == "wal\nu\nS"


@pytest.mark.parametrize(
    "reply", [lambda _: web.Response(status=503), article, lambda _: web.json_response([])]
)
async def test_the_author_is_told_when_search_is_down(reply):
    async with site(reply) as (url, _):
        output = await use(
            Research(SearchSettings(service="searxng", url=url), ()), "web_search", query="wal"
        )
    assert output.startswith("Search is unavailable")


async def test_a_page_is_extracted_and_recorded_as_a_source():
    research = Research(SearchSettings(), ["127.0.0.1"])
    async with site(article) as (url, _):
        text = await use(research, "read_page", url=f"{url}/wal")
    assert "A checkpoint copies frames" in text
    assert "track()" not in text
    assert [(source.url, source.title) for source in research.sources] == [(f"{url}/wal", "Checkpoints")]


async def test_the_host_is_out_of_reach_directly_by_name_and_through_a_redirect():
    research = Research(SearchSettings(), ["127.0.0.2"])
    async with (
        site(article) as (private, seen),
        site(lambda _: web.Response(status=302, headers={"Location": private}), "127.0.0.2") as (
            mirror,
            redirected,
        ),
    ):
        for url in (private, private.replace("127.0.0.1", "localhost"), mirror):
            assert "only public addresses" in await use(research, "read_page", url=url)
    assert (seen, len(redirected), research.sources) == ([], 1, [])


async def test_huge_pages_and_local_files_are_refused(tmp_path):
    (secret := tmp_path / "secret").write_text("private words")
    research = Research(SearchSettings(), ["127.0.0.1"])
    async with site(lambda _: web.Response(body=b"x" * (MAX_PAGE_BYTES + 1))) as (url, _):
        assert "larger than 5 MB" in await use(research, "read_page", url=url)
    assert "cannot be read" in await use(research, "read_page", url=secret.as_uri())
