"""A model's concurrency: halved when the provider throttles, and won back as calls succeed."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio


class Throttle:
    def __init__(self, configured: int, on_change: Callable[[int], None]) -> None:
        self._configured = configured
        self._on_change = on_change
        self._limiter = anyio.CapacityLimiter(configured)
        self._cuts = 0
        self._streak = 0

    @property
    def concurrency(self) -> int:
        return int(self._limiter.total_tokens)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[int]:
        """Yields a ticket for `shrink`."""
        async with self._limiter:
            yield self._cuts

    def shrink(self, ticket: int) -> None:
        # Calls that were in flight together are refused together, and count as one signal.
        self._streak = 0
        if ticket == self._cuts and self.concurrency > 1:
            self._cuts += 1
            self._limiter.total_tokens = max(1, self.concurrency // 2)
            self._on_change(self.concurrency)

    def grow(self) -> None:
        self._streak += 1
        if self.concurrency < self._configured and self._streak >= min(self.concurrency, 8):
            self._streak = 0
            self._limiter.total_tokens += 1
            if self.concurrency == self._configured:
                self._on_change(self._configured)
