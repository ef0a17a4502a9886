"""Containers that are always removed, and streams to processes in them."""

import json
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import anyio
import structlog
from aiodocker import DockerError
from aiodocker.containers import DockerContainer
from aiodocker.execs import Exec
from aiodocker.stream import Stream as RawStream

from calibforge_sandbox.backend import OWNER_LABEL
from calibforge_sandbox.docker.engine import Engine, engine_errors
from calibforge_sandbox.errors import SandboxError

_API_SECONDS = 120


class ExecStream:
    def __init__(self, process: Exec, raw: RawStream) -> None:
        self._process = process
        self._raw = raw

    async def send(self, data: bytes) -> None:
        # aiodocker asserts on a closed connection. `receive` then tells why it closed.
        with suppress(AssertionError, RuntimeError, OSError, aiohttp.ClientError):
            await self._raw.write_in(data)

    async def receive(self) -> tuple[int, bytes] | None:
        with engine_errors("reading from the sandbox"):
            if message := await self._raw.read_out():
                return message
            for _ in range(20):
                if (exit_code := (await self._process.inspect())["ExitCode"]) is not None:
                    break
                await anyio.sleep(0.05)
        if not exit_code:
            raise SandboxError("the stream to the sandbox was cut")
        return None


@asynccontextmanager
async def exec_stream(
    container: DockerContainer, argv: Sequence[str], user: str
) -> AsyncIterator[ExecStream]:
    with engine_errors("opening a shell"), anyio.fail_after(_API_SECONDS):
        # The image's working directory may have been deleted by now.
        process = await container.exec(argv, stdin=True, user=user, workdir="/")
        raw = await process.start().__aenter__()
    try:
        yield ExecStream(process, raw)
    finally:
        with suppress(AssertionError, RuntimeError, OSError):
            await raw.close()


async def exec_output(container: DockerContainer, argv: Sequence[str]) -> str:
    """Run a short trusted command to its end, and raise SandboxError unless it succeeds."""
    output = b""
    with engine_errors(f"running {argv[0]}"), anyio.fail_after(_API_SECONDS):
        process = await container.exec(argv)
        async with process.start() as stream:
            while message := await stream.read_out():
                output += message.data
        while (state := await process.inspect())["Running"]:
            await anyio.sleep(0.01)
    if state["ExitCode"] != 0:
        raise SandboxError(f"{argv[0]} failed: {output.decode(errors='replace').strip()}")
    return output.decode(errors="replace")


@asynccontextmanager
async def running(engine: Engine, owner: str, config: dict[str, Any]) -> AsyncIterator[DockerContainer]:
    # Named by us, so that it can be removed even if the answer to `create` never arrives.
    container = engine.client.containers.container(f"calibforge-{secrets.token_hex(8)}")
    try:
        with engine_errors("starting a container"), anyio.fail_after(_API_SECONDS, shield=True):
            await engine.client.containers.create(
                config | {"Labels": {OWNER_LABEL: owner}}, name=container.id
            )
            await container.start()
        yield container
    finally:
        await _remove(container)


async def remove_owned(engine: Engine, owner: str) -> None:
    with engine_errors("listing containers"):
        filters = json.dumps({"label": [f"{OWNER_LABEL}={owner}"]})
        containers = await engine.client.containers.list(all=True, filters=filters)
    async with anyio.create_task_group() as group:
        for container in containers:
            group.start_soon(_remove, container)


async def _remove(container: DockerContainer) -> None:
    try:
        with anyio.fail_after(_API_SECONDS, shield=True):
            await container.delete(force=True, v=True)
    except (DockerError, aiohttp.ClientError, OSError) as error:
        if getattr(error, "status", None) not in (404, 409):
            structlog.get_logger().warning(
                "container left for the next sweep", id=container.id, error=str(error)
            )
