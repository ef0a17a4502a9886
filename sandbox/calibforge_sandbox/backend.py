"""The contract between sandboxes and whatever runs their containers.

A back end builds images, starts containers and opens byte streams to processes in them.
The shell, file transfer and the verifier are written once, on top of those streams.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

from calibforge_sandbox.files import Files
from calibforge_sandbox.settings import SandboxSettings

OWNER_LABEL = "calibforge.owner"
STDOUT, STDERR = 1, 2

# As PID 1, bash reaps orphans and cannot be killed from inside. The image's own entrypoint is its child.
_INIT = '(($#)) && { "$@" & }; trap "" HUP INT TERM; exec 3<> <(:); while :; do read -ru 3; done'


@dataclass(frozen=True)
class Image:
    reference: str
    """Names exactly one image: an id or a digest."""
    entrypoint: tuple[str, ...] = ()
    user: str = ""
    workdir: str = ""


@dataclass(frozen=True)
class ContainerSpec:
    image: Image
    cpus: float
    memory_mb: int
    processes: int
    env: Mapping[str, str]
    network: bool
    """Whether public addresses and allowed hosts are reachable at the start. Nothing else ever is."""
    network_changes: bool = False
    """Whether `set_network` will be called."""
    waits_for_others: bool = False
    """Whether its user starts more containers before ending this one, so that it must leave them room."""

    @property
    def command(self) -> list[str]:
        """The container's main process. It replaces the image's ENTRYPOINT and CMD."""
        entrypoint = [*self.image.entrypoint, "sh", "-c", "sleep infinity"] if self.image.entrypoint else []
        return ["bash", "-c", _INIT, "init", *entrypoint]


class Stream(Protocol):
    """A process's standard streams. Both methods raise SandboxError if the connection is cut."""

    async def send(self, data: bytes) -> None:
        """Write to stdin. Writing to a process that has ended does nothing."""

    async def receive(self) -> tuple[int, bytes] | None:
        """The next (STDOUT or STDERR, bytes), or None if the process was killed. Safe to cancel."""


class Container(Protocol):
    def exec(self, argv: Sequence[str], user: str) -> AbstractAsyncContextManager[Stream]:
        """Start a process with no terminal, in a session of its own. An empty user is the image's."""

    async def set_network(self, enabled: bool) -> None: ...


class Backend(Protocol):
    """Every method raises SandboxError for infrastructure trouble, and TaskError for the task's."""

    async def check(self) -> None:
        """Raise EngineUnavailable unless work can run now. Cheap enough to call per rollout."""

    async def require_isolation(self) -> None:
        """Raise EngineUnavailable if sandboxes would not be cut off as configured. No wait will mend that."""

    async def build(self, key: str, context: Files, timeout: float) -> Image:
        """Build `context` unless an image for `key` exists. The base image is made on first use."""

    async def pull(self, name: str) -> Image:
        """Make a named image available."""

    async def remove(self, key: str) -> None:
        """Remove what `build` made for `key`."""

    def start(self, spec: ContainerSpec) -> AbstractAsyncContextManager[Container]:
        """Run a container, and remove it on the way out, even under cancellation."""

    async def sweep(self, keep: Collection[str]) -> None:
        """Remove this owner's containers, and its images except for the keys in `keep`."""


@asynccontextmanager
async def open_backend(settings: SandboxSettings, owner: str) -> AsyncIterator[Backend]:
    """Connect to the configured back end. All that it creates is labelled with `owner`."""
    opened: AbstractAsyncContextManager[Backend]
    if settings.backend == "kubernetes":
        from calibforge_sandbox.kubernetes.backend import open_kubernetes

        opened = open_kubernetes(settings, owner)
    else:
        from calibforge_sandbox.docker.backend import open_docker

        opened = open_docker(settings, owner)
    async with opened as backend:
        yield backend
