"""Reasons for work to wait, and the order to wind down."""

import anyio

from calibforge.log.bus import Bus
from calibforge.log.events import ModelThrottled, WorkPaused, WorkResumed


class Abandoned(Exception):
    """The job ends now, through nobody's fault, and is still owed after a restart."""


class Pauses:
    """Also the Health of a daemon's models: an outage pauses work and drops nothing."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._scopes: set[str] = set()
        self._changed = anyio.Event()
        self.draining = False

    def pause(self, scope: str, cause: str) -> None:
        if scope not in self._scopes:
            self._scopes.add(scope)
            self._bus.post(WorkPaused(scope=scope, cause=cause))

    def resume(self, scope: str) -> None:
        if scope in self._scopes:
            self._scopes.remove(scope)
            self._bus.post(WorkResumed(scope=scope))
            self._notify()

    def drain(self) -> None:
        """Let running jobs finish, unless they would have to wait."""
        self.draining = True
        self._notify()

    def holds(self, *scopes: str) -> bool:
        return not self._scopes.isdisjoint(scopes)

    async def wait(self, seconds: float) -> None:
        """Sleep until a pause ends, for `seconds` at most. Raises Abandoned while draining."""
        if not self.draining:
            with anyio.move_on_after(seconds):
                await self._changed.wait()
        if self.draining:
            raise Abandoned("the daemon is stopping")

    def _notify(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def throttled(self, model: str, concurrency: int, configured: int) -> None:
        self._bus.post(ModelThrottled(model=model, concurrency=concurrency, configured=configured))

    def down(self, model: str, cause: str) -> None:
        self.pause(f"model:{model}", cause)

    def up(self, model: str) -> None:
        self.resume(f"model:{model}")
