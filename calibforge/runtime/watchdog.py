"""Pauses work while the engine is away or a disk is nearly full."""

from dataclasses import dataclass

import anyio

from calibforge.log.folder import RunFolder
from calibforge.runtime.pauses import Pauses
from calibforge_sandbox.disk import require_free_space
from calibforge_sandbox.errors import EngineUnavailable, SandboxError
from calibforge_sandbox.sandbox import Sandboxes

_INTERVAL_SECONDS = 2


@dataclass(frozen=True)
class Watchdog:
    sandboxes: Sandboxes
    folder: RunFolder
    pauses: Pauses

    async def watch(self) -> None:
        while True:
            if await self._is_healthy():
                self.pauses.resume("engine")
            await anyio.sleep(_INTERVAL_SECONDS)

    async def engine_is_to_blame(self, error: SandboxError) -> bool:
        """Only if our own check agrees: a task can print "no space left" too, and must not stall the run."""
        if isinstance(error, EngineUnavailable):
            self.pauses.pause("engine", str(error))
        return not await self._is_healthy()

    async def _is_healthy(self) -> bool:
        try:
            require_free_space(self.folder.path, self.sandboxes.settings.min_free_gb)
            await self.sandboxes.backend.check()
        except EngineUnavailable as error:
            self.pauses.pause("engine", str(error))
            return False
        return True
