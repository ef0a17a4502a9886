"""The connection to a Docker engine, and what its errors mean."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import anyio
from aiodocker import Docker, DockerError

from calibforge_sandbox.errors import EngineUnavailable, SandboxError

_UNREACHABLE = 900
_NO_ENGINE = "Docker is not available: {}. Start Docker, or check that this user may use its socket"


@dataclass(frozen=True)
class Engine:
    client: Docker
    info: dict[str, Any]
    storage: Path | None
    """Where the engine keeps images, if that is on this machine."""


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    """Turn the client's many exceptions into SandboxError or EngineUnavailable."""
    try:
        yield
    except DockerError as error:
        if error.status == _UNREACHABLE:
            raise EngineUnavailable(_NO_ENGINE.format(error.message)) from error
        kind = EngineUnavailable if is_disk_full(error.message) else SandboxError
        raise kind(f"{doing}: {error.message}") from error
    except (aiohttp.ClientError, OSError) as error:
        raise SandboxError(f"{doing}: lost the connection to the engine ({error!r})") from error


def is_disk_full(message: str) -> bool:
    return "no space left on device" in message.lower()


@asynccontextmanager
async def connect(address: str | None) -> AsyncIterator[Engine]:
    try:
        # aiodocker would let the CLI's current context override DOCKER_HOST; the CLI does not.
        client = Docker(url=address or os.environ.get("DOCKER_HOST") or None)
    except AssertionError:
        raise EngineUnavailable(_NO_ENGINE.format("no engine socket was found")) from None
    except (ValueError, ImportError, OSError) as error:
        raise EngineUnavailable(_NO_ENGINE.format(error)) from error
    # Each open shell holds a connection. At the default of 100, even removing a container would block.
    client.connector._limit = 0
    try:
        with engine_errors("connecting"):
            info = await client.system.info()
        storage = Path(info.get("DockerRootDir") or "/")
        is_local = isinstance(client.connector, aiohttp.UnixConnector) and os.path.exists(storage)
        yield Engine(client, info, storage if is_local else None)
    finally:
        with anyio.CancelScope(shield=True):
            await client.close()
