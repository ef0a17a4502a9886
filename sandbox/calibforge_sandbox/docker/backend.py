"""Sandboxes as containers on one Docker engine."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio
from aiodocker.containers import DockerContainer as RawContainer

from calibforge_sandbox.backend import OWNER_LABEL, ContainerSpec, Image, Stream
from calibforge_sandbox.disk import require_free_space
from calibforge_sandbox.docker.base_image import ensure_base_image
from calibforge_sandbox.docker.containers import exec_stream, remove_owned, running
from calibforge_sandbox.docker.engine import Engine, connect, engine_errors, is_disk_full
from calibforge_sandbox.docker.firewall import Firewall, Gate
from calibforge_sandbox.docker.images import build_image, find_image, labelled_tags, pull_image, remove_image
from calibforge_sandbox.dockerfile import BASE_IMAGE, needs_network, rewrite_bases
from calibforge_sandbox.errors import BuildFailed, EngineUnavailable, SandboxError
from calibforge_sandbox.files import MEGABYTE, Files
from calibforge_sandbox.settings import SandboxSettings

_BUILD_MEMORY_MB = 8192
_CPU_PERIOD = 100_000


@dataclass(frozen=True)
class DockerContainer:
    raw: RawContainer
    gate: Gate | None

    def exec(self, argv: Sequence[str], user: str) -> AbstractAsyncContextManager[Stream]:
        return exec_stream(self.raw, argv, user)

    async def set_network(self, enabled: bool) -> None:
        assert self.gate, "the spec did not announce network changes"
        await self.gate.set_open(enabled)


class DockerBackend:
    def __init__(self, engine: Engine, settings: SandboxSettings, owner: str) -> None:
        self.engine = engine
        self._settings = settings
        self._owner = owner
        self._firewall = Firewall(engine, settings, owner)
        self._base_lock = anyio.Lock()

    async def check(self) -> None:
        try:
            with engine_errors("checking the engine"), anyio.fail_after(60):
                async with self.engine.client._query("_ping"):
                    pass
        except SandboxError as error:
            raise EngineUnavailable(str(error)) from error
        if self.engine.storage:
            require_free_space(self.engine.storage, self._settings.min_free_gb)

    async def require_isolation(self) -> None:
        """Nothing to prove ahead: a sandbox starts only once its own firewall has loaded."""

    async def build(self, key: str, context: Files, timeout: float) -> Image:
        if image := await find_image(self.engine, self.tag(key)):
            return image
        await self.pull(BASE_IMAGE)
        # Labelled from the first step on, so that a sweep finds what a killed build left.
        dockerfile = rewrite_bases(context["Dockerfile"], str, f"LABEL {OWNER_LABEL}={self._owner}")
        async with AsyncExitStack() as stack:
            gate = (
                await stack.enter_async_context(self._firewall.gate()) if needs_network(dockerfile) else None
            )
            options = {
                "networkmode": gate.network_mode if gate else "none",
                "memory": max(_BUILD_MEMORY_MB, self._settings.memory_mb) * MEGABYTE,
                "cpuperiod": _CPU_PERIOD,
                "cpuquota": int(self._settings.cpus * _CPU_PERIOD),
            }
            if gate and self.engine.is_podman:
                options |= await gate.podman_build_options()
            try:
                with anyio.move_on_after(timeout):
                    return await build_image(
                        self.engine, self.tag(key), {**context, "Dockerfile": dockerfile}, options
                    )
                raise BuildFailed(f"the image did not build within {timeout:g} s")
            except BuildFailed as error:
                await self.check()
                if gate:
                    await gate.require_alive()
                if is_disk_full(str(error)):
                    # Removing the failed step has freed its space, so only the log still shows the cause.
                    raise EngineUnavailable("the engine's disk filled up during a build") from error
                raise

    async def pull(self, name: str) -> Image:
        if name != BASE_IMAGE:
            return await pull_image(self.engine, name)
        async with self._base_lock:
            return await ensure_base_image(self.engine, self._settings)

    async def remove(self, key: str) -> None:
        await remove_image(self.engine, self.tag(key))

    @asynccontextmanager
    async def start(self, spec: ContainerSpec) -> AsyncIterator[DockerContainer]:
        async with AsyncExitStack() as stack:
            gate = None
            if spec.network or spec.network_changes:
                await self.pull(BASE_IMAGE)
                gate = await stack.enter_async_context(self._firewall.gate(spec.network))
            config = self._container_config(spec, gate)
            yield DockerContainer(
                await stack.enter_async_context(running(self.engine, self._owner, config)), gate
            )
            if gate:
                await gate.require_alive()

    async def sweep(self, keep: Collection[str]) -> None:
        await remove_owned(self.engine, self._owner)
        kept = tuple(map(self.tag, keep))
        for tag in await labelled_tags(self.engine, f"{OWNER_LABEL}={self._owner}"):
            if not tag.endswith(kept):
                await remove_image(self.engine, tag)

    def tag(self, key: str) -> str:
        return f"calibforge-task:{self._owner}-{key[:24]}"

    def _container_config(self, spec: ContainerSpec, gate: Gate | None) -> dict[str, Any]:
        return {
            "Image": spec.image.reference,
            "Entrypoint": spec.command,
            "Cmd": [],
            "Env": [f"{name}={value}" for name, value in spec.env.items()],
            "Healthcheck": {"Test": ["NONE"]},
            "HostConfig": {
                "NetworkMode": gate.network_mode if gate else "none",
                "NanoCpus": int(min(spec.cpus, self.engine.info["NCPU"]) * 1e9),
                "Memory": spec.memory_mb * MEGABYTE,
                "MemorySwap": spec.memory_mb * MEGABYTE,
                "PidsLimit": spec.processes,
                # Raw sockets would get past the firewall.
                "CapDrop": ["NET_RAW"],
                "Init": False,
                "LogConfig": {"Type": "none"},
            },
        }


@asynccontextmanager
async def open_docker(settings: SandboxSettings, owner: str) -> AsyncIterator[DockerBackend]:
    async with connect(settings.docker_host) as engine:
        yield DockerBackend(engine, settings, owner)
