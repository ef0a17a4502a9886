"""The connection to a Docker engine, and what its errors mean."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import anyio
from aiodocker import Docker, DockerError

from calibforge_sandbox.docker.ssh import SshConnector
from calibforge_sandbox.errors import EngineUnavailable, SandboxError

_UNREACHABLE = 900
_CONNECT_SECONDS = 60


@dataclass(frozen=True)
class Engine:
    client: Docker
    info: dict[str, Any]
    storage: Path | None
    """Where the engine keeps images, if that is on this machine."""

    @property
    def is_podman(self) -> bool:
        return "BuildahVersion" in self.info


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    """Turn the client's many exceptions into SandboxError or EngineUnavailable."""
    try:
        yield
    except DockerError as error:
        if error.status == _UNREACHABLE:
            raise _no_engine(error.message) from error
        kind = EngineUnavailable if is_disk_full(error.message) else SandboxError
        raise kind(f"{doing}: {error.message}") from error
    except (aiohttp.ClientError, OSError) as error:
        raise SandboxError(f"{doing}: lost the connection to the engine ({error!r})") from error


def _no_engine(cause: str) -> EngineUnavailable:
    remedy = "Start Docker, or check sandbox.docker_host"
    if "Permission denied" in cause:
        remedy = "Add this user to the `docker` group, and log in again"
    return EngineUnavailable(f"Docker is not available: {cause}. {remedy}")


def is_disk_full(message: str) -> bool:
    return "no space left on device" in message.lower()


@asynccontextmanager
async def connect(address: str | None) -> AsyncIterator[Engine]:
    async with AsyncExitStack() as stack:
        try:
            client = _client(address, stack)
        except AssertionError:
            raise _no_engine("no engine socket was found") from None
        except (ValueError, OSError) as error:
            raise EngineUnavailable(f"cannot use the engine's address or certificates: {error}") from error
        stack.push_async_callback(_close, client)
        # Each open shell holds a connection. At the default of 100, even removing a container would block.
        client.connector._limit = 0
        try:
            with engine_errors("connecting"), anyio.fail_after(_CONNECT_SECONDS):
                info = await client.system.info()
        except SandboxError as error:
            said = client.connector.complaints if isinstance(client.connector, SshConnector) else ""
            raise EngineUnavailable(
                f"cannot reach the engine over ssh: {said}" if said else str(error)
            ) from error
        storage = Path(info.get("DockerRootDir") or "/")
        is_local = type(client.connector) is aiohttp.UnixConnector and os.path.exists(storage)
        yield Engine(client, dict(info), storage if is_local else None)


def _client(address: str | None, stack: AsyncExitStack) -> Docker:
    # aiodocker would let the CLI's current context override DOCKER_HOST; the CLI does not.
    address = address or os.environ.get("DOCKER_HOST") or None
    context = None if address else Docker._get_docker_context_endpoint()
    if (host := context.host if context else address) and host.startswith("ssh://"):
        connector = SshConnector(host, Path(stack.enter_context(TemporaryDirectory())))
        stack.push_async_callback(connector.close_tunnel)
        return Docker(url="unix://localhost", connector=connector)
    return Docker(url=address)


async def _close(client: Docker) -> None:
    with anyio.CancelScope(shield=True):
        await client.close()
        await client.connector.close()
