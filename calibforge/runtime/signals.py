"""What Ctrl-C means to every command that runs containers."""

import signal
from collections.abc import Callable

import anyio
import structlog


async def handle_signals(drain: Callable[[], None], abort: anyio.CancelScope) -> None:
    """The first signal lets running jobs finish. The second cancels them."""
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        await anext(signals)
        structlog.get_logger().info("finishing the running jobs; signal again to stop at once")
        drain()
        async for _ in signals:
            abort.cancel()
