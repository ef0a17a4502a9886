"""The demo's server, config and clues."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from aiohttp import web

from calibforge.config import Calibration, Config, Distillation, Limits, Roles, ValidationSettings
from calibforge.demo.replies import AUTHOR, JUDGE, STRONG, TEACHER, WEAK, Unscripted, reply_to
from calibforge.demo.server import completion, serve_chat
from calibforge.demo.stories import read_stories
from calibforge.runtime.daemon import Plan
from calibforge_agents.settings import AuthorSettings, ModelSettings, Price
from calibforge_agents.tools.search import SearchSettings

# Nominal, so that the cost views have something to show. Nothing is billed.
_LARGE, _SMALL = Price(input=1.5, cached=0.05, output=4), Price(input=0.3, cached=0.01, output=1)
_PRICES = {AUTHOR: _LARGE, JUDGE: _SMALL, STRONG: _LARGE, WEAK: _SMALL, TEACHER: _LARGE}


@asynccontextmanager
async def open_demo(config: Config, plan: Plan) -> AsyncIterator[tuple[Config, Plan]]:
    """Serve the scripted models on loopback, and yield the config and plan that use them."""
    stories = read_stories()

    async def answer(http_request: web.Request) -> web.Response:
        request = await http_request.json()
        try:
            return web.json_response(completion(request, reply_to(stories, request)))
        except Unscripted as error:
            return web.json_response({"error": {"message": str(error)}}, status=400)

    async with serve_chat(answer) as url:
        yield demo_config(config, url), replace(plan, clues=[story.clue for story in stories])


def demo_config(users: Config, url: str) -> Config:
    """Of the user's config, only the sandbox, the metrics and the run's budget apply."""
    return Config(
        models={
            name: ModelSettings(base_url=url, model=name, price=price) for name, price in _PRICES.items()
        },
        roles=Roles(author=AUTHOR, judge=JUDGE, teacher=TEACHER),
        calibration=Calibration(strong=STRONG, weak=WEAK),
        author=AuthorSettings(network=False),
        search=SearchSettings(service="none"),
        # A script does the same each time, so more runs would add only minutes and copies.
        validation=ValidationSettings(repeats=1),
        distillation=Distillation(attempts=1),
        limits=Limits(run_usd=users.limits.run_usd),
        sandbox=users.sandbox,
        metrics=users.metrics,
    )
