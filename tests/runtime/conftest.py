import tomllib
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
import pytest

from calibforge.config import Config
from calibforge.log import events as ev
from calibforge.log.folder import RunFolder
from calibforge.runtime.daemon import Plan
from calibforge.runtime.service import serve
from tests.commands import events
from tests.provider import config_text, provider, small_world


@dataclass
class Run:
    """A run folder, and the real daemon in this process."""

    folder: RunFolder

    def of(self, kind):
        return events(self.folder.path, kind)

    async def serve(self, *clues, script=small_world, extra="", calibration="", **plan):
        async with provider(script) as self.server:
            table = tomllib.loads(config_text(self.server.url, extra, calibration))
            config = Config.model_validate(table)
            plan = Plan(clues=[ev.Clue(text=clue) for clue in clues], **plan)
            return await serve(config, self.folder, plan, lambda record: None)

    @asynccontextmanager
    async def serving(self, *clues, **options):
        async def keep_result():
            self.stopped = await self.serve(*clues, **options)

        async with anyio.create_task_group() as group:
            group.start_soon(keep_result)
            yield

    async def until(self, kind):
        with anyio.fail_after(120):
            while not (found := self.of(kind)):
                await anyio.sleep(0.05)
        return found


@pytest.fixture
def run(tmp_path):
    return Run(RunFolder(tmp_path / "run"))
