"""A running pod, and streams to processes in it."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp
import anyio
import orjson

from calibforge_sandbox.backend import STDERR, STDOUT
from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.kubernetes.api import Cluster, Json, Refused
from calibforge_sandbox.kubernetes.manifest import CONTAINER, as_user
from calibforge_sandbox.kubernetes.policies import CLOSED, NETWORK_LABEL

_STDIN, _STATUS = 0, 3
_STILL_STARTING = ("ContainerCreating", "PodInitializing")
_STATUS_LAG_SECONDS = 3
_EXITED = "NonZeroExitCode"
_NO_SUCH_PROGRAM = re.compile(r"start container process: exec|executable file .*not found")


def fate(pod: Json) -> str | None:
    """Why this pod is of no more use, or None while it is starting or running."""
    status = pod.get("status", {})
    for condition in status.get("conditions", []):
        if condition["type"] == "DisruptionTarget" and condition["status"] == "True":
            return _reason(condition)
    if "deletionTimestamp" in pod["metadata"]:
        return "it was deleted"
    if status.get("phase") == "Failed" and "reason" in status:
        return _reason(status)
    for container in status.get("containerStatuses", []):
        ended, waiting = container["state"].get("terminated"), container["state"].get("waiting")
        if ended or (waiting and waiting.get("reason") not in _STILL_STARTING):
            return _reason(ended or waiting) or "its container stopped"
    return None if status.get("phase", "Pending") in ("Pending", "Running") else f"it is {status['phase']}"


def _reason(state: Json) -> str:
    return ": ".join(filter(None, [state.get("reason"), state.get("message", "").strip()]))


@dataclass
class Pod:
    cluster: Cluster
    name: str
    address: str = ""
    node_address: str = ""
    released: bool = False
    """Set once we have deleted it. The kubelet takes a moment more to stop it."""

    @asynccontextmanager
    async def exec(self, argv: Sequence[str], user: str = "") -> AsyncIterator["PodStream"]:
        """An empty user is root."""
        if self.released:
            raise SandboxError(f"pod {self.name} was removed")
        try:
            socket = await self.cluster.exec(self.name, CONTAINER, as_user(argv, user))
        except Refused as error:
            raise await self.explain(str(error)) from error
        try:
            yield PodStream(self, socket)
        finally:
            with anyio.move_on_after(1, shield=True):
                await socket.close()

    async def label(self, name: str, value: str) -> None:
        await self.cluster.request("PATCH", self._path, {"metadata": {"labels": {name: value}}})

    async def require_alive(self) -> None:
        try:
            ended = fate(await self.cluster.request("GET", self._path))
        except Refused as error:
            if error.status != 404:
                raise
            ended = "it was deleted"
        if ended:
            raise SandboxError(f"pod {self.name} is gone: {ended}")

    async def explain(self, symptom: str) -> SandboxError:
        """The error to raise: what became of the pod, if its status soon tells, and else the symptom."""
        with anyio.move_on_after(_STATUS_LAG_SECONDS):
            try:
                while True:
                    await self.require_alive()
                    await anyio.sleep(0.3)
            except SandboxError as error:
                return error
        return SandboxError(symptom)

    @property
    def _path(self) -> str:
        return f"{self.cluster.pods}/{self.name}"


@dataclass(frozen=True)
class PodContainer:
    """A pod as the contract sees it: with the image's user, and a network to switch."""

    pod: Pod
    user: str = ""
    open_label: str = CLOSED
    policy_delay: float = 0

    def exec(self, argv: Sequence[str], user: str) -> AbstractAsyncContextManager["PodStream"]:
        return self.pod.exec(argv, user or self.user)

    async def set_network(self, enabled: bool) -> None:
        await self.pod.label(NETWORK_LABEL, self.open_label if enabled else CLOSED)
        # Kubernetes never says when a policy has been applied.
        await anyio.sleep(self.policy_delay)


class PodStream:
    """Each message starts with the number of its channel. The last one is the exit status."""

    def __init__(self, pod: Pod, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._pod = pod
        self._socket = socket
        self._status: Json | None = None

    async def send(self, data: bytes) -> None:
        # `receive` then tells why the connection closed.
        with suppress(OSError, aiohttp.ClientError):
            for start in range(0, len(data), MEGABYTE):
                await self._socket.send_bytes(bytes([_STDIN]) + data[start : start + MEGABYTE])

    async def receive(self) -> tuple[int, bytes] | None:
        while self._status is None:
            message = await self._socket.receive()
            if message.type != aiohttp.WSMsgType.BINARY:
                self._status = {}
            elif data := message.data[1:]:
                if message.data[0] in (STDOUT, STDERR):
                    return message.data[0], data
                if message.data[0] == _STATUS:
                    self._status = orjson.loads(data)
                    if _NO_SUCH_PROGRAM.search(self._status.get("message", "")):
                        # The sandbox's own doing, which Docker too reports as output and an exit code.
                        self._status["reason"] = _EXITED
                        return STDOUT, self._status["message"].encode()
        if self._status.get("reason") != _EXITED:
            said = self._status.get("message", "the stream to the sandbox was cut")
            raise await self._pod.explain(f"pod {self._pod.name}: {said}")
        # Processes are also killed when their pod is.
        await self._pod.require_alive()
        return None
