"""Getting pods to run: waiting for quota and for a node, and always deleting them again."""

import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import anyio
import structlog

from calibforge_sandbox.backend import OWNER_LABEL, ContainerSpec
from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.kubernetes.api import Cluster, Json, Refused
from calibforge_sandbox.kubernetes.manifest import pod_manifest
from calibforge_sandbox.kubernetes.pod import Pod, fate

_NO_QUOTA_NOW = re.compile(
    r"exceeded quota|status unknown for quota|fulfilled on resourcequotas|object is being deleted"
)
_QUOTA_RETRY_SECONDS = 0.5
_HOLDER_RETRY_SECONDS = 20
_AVOID_NODE_SECONDS = 600
_SWEEP_SECONDS = 30
_NOTICE_SECONDS = 60


class Placement:
    def __init__(self, cluster: Cluster, owner: str) -> None:
        self._cluster = cluster
        self._owner = owner
        self._quota_queue = anyio.Lock()
        self._holder_queue = anyio.Lock()
        self._holders: set[str] = set()
        self._holder_left = anyio.Event()
        self._last_start = self._last_notice = 0.0
        self._avoid_until: dict[str, float] = {}

    @asynccontextmanager
    async def running(self, spec: ContainerSpec, labels: Mapping[str, str]) -> AsyncIterator[Pod]:
        # Named by us, so that it can be deleted even if the answer to its creation never arrives.
        pod = Pod(self._cluster, f"calibforge-{secrets.token_hex(8)}")
        avoided = [node for node, end in self._avoid_until.items() if end > anyio.current_time()]
        manifest = pod_manifest(
            pod.name, spec, {**labels, OWNER_LABEL: self._owner}, self._cluster.settings, avoided
        )
        try:
            await (self._create_holder if spec.waits_for_others else self._create)(manifest)
            status = await self._await_start(pod)
            pod.address, pod.node_address = status["podIP"], status["hostIP"]
            yield pod
        finally:
            pod.released = True
            await self._delete(pod.name)
            if pod.name in self._holders:
                self._holders.remove(pod.name)
                self._holder_left.set()

    async def sweep(self) -> None:
        """Delete the owner's pods, and see them go. One on a lost node is not waited for."""
        async with anyio.create_task_group() as group:
            for name in await self._owned():
                group.start_soon(self._delete, name)
        with anyio.move_on_after(_SWEEP_SECONDS):
            while await self._owned():
                await anyio.sleep(0.25)

    async def _owned(self) -> list[str]:
        query = {"labelSelector": f"{OWNER_LABEL}={self._owner}", "limit": "500"}
        names: list[str] = []
        while True:
            page = await self._cluster.request("GET", self._cluster.pods, None, **query)
            names += [pod["metadata"]["name"] for pod in page["items"]]
            if not page["metadata"].get("continue"):
                return names
            query["continue"] = page["metadata"]["continue"]

    async def _create(self, manifest: Json) -> None:
        """Over quota, pods queue in order of arrival, and only the first keeps asking."""
        if not self._quota_queue.locked() and not await self._try_create(manifest):
            return
        async with self._quota_queue:
            since = anyio.current_time()
            while refusal := await self._try_create(manifest):
                self._give_up_if_stalled(since, refusal)
                await anyio.sleep(_QUOTA_RETRY_SECONDS)

    async def _create_holder(self, manifest: Json) -> None:
        """Pods that wait for others must not take the whole quota, or they would all wait for ever."""
        name = manifest["metadata"]["name"]
        another = manifest | {"metadata": manifest["metadata"] | {"name": f"{name}-spare"}}
        async with self._holder_queue:
            since = anyio.current_time()
            while True:
                await self._create(manifest)
                if not self._holders or not await self._try_create(another, dryRun="All"):
                    return self._holders.add(name)
                self._holder_left = anyio.Event()
                await self._delete(name)
                self._give_up_if_stalled(since, "quota for this pod and one more")
                with anyio.move_on_after(_HOLDER_RETRY_SECONDS):
                    await self._holder_left.wait()

    async def _try_create(self, manifest: Json, **query: str) -> str | None:
        """None once the pod exists, or else what the quota said."""
        try:
            with anyio.CancelScope(shield=True):
                await self._cluster.request(
                    "POST", self._cluster.pods, manifest, fieldValidation="Strict", **query
                )
        except Refused as error:
            if _NO_QUOTA_NOW.search(error.message) and not larger_than_quota(error.message):
                return error.message
            raise
        return None

    async def _await_start(self, pod: Pod) -> Json:
        since = anyio.current_time()
        waiting_for = "its node"

        def settled(change: str, state: Json) -> bool:
            nonlocal waiting_for
            conditions = state["status"].get("conditions", [])
            unplaced = [item.get("message") for item in conditions if item.get("reason") == "Unschedulable"]
            waiting_for = unplaced[0] if unplaced else f"node {state['spec'].get('nodeName')} to start it"
            running = state["status"]["phase"] == "Running" and "podIP" in state["status"]
            return running or change == "DELETED" or fate(state) is not None

        while not (state := await self._cluster.watch(pod.name, settled)):
            await pod.require_alive()
            self._give_up_if_stalled(since, waiting_for)
        if (ended := fate(state)) or state["status"]["phase"] != "Running":
            if node := state["spec"].get("nodeName"):
                self._avoid_until[node] = anyio.current_time() + _AVOID_NODE_SECONDS
            raise SandboxError(f"pod {pod.name} did not start on node {node}: {ended or 'it was deleted'}")
        self._last_start = anyio.current_time()
        return dict(state["status"])

    def _give_up_if_stalled(self, since: float, waiting_for: str) -> None:
        """A long queue is no fault while it moves. One that stands still may be waiting for itself."""
        limit = self._cluster.settings.stall_sec
        if anyio.current_time() - max(since, self._last_notice) > _NOTICE_SECONDS:
            self._last_notice = anyio.current_time()
            structlog.get_logger().info("a pod is waiting", reason=waiting_for)
        if anyio.current_time() - max(since, self._last_start) > limit:
            raise SandboxError(
                f"no pod has started for {limit:g} s (sandbox.kubernetes.stall_sec). Awaited: {waiting_for}"
            )

    async def _delete(self, name: str) -> None:
        try:
            with anyio.CancelScope(shield=True):
                await self._cluster.request("DELETE", f"{self._cluster.pods}/{name}")
        except SandboxError as error:
            if getattr(error, "status", None) != 404:
                structlog.get_logger().warning("pod left for the next sweep", pod=name, error=str(error))


def larger_than_quota(refusal: str) -> bool:
    """Whether the pod would be refused in an empty namespace too, so that waiting cannot help."""
    if not (amounts := re.search(r"requested: (\S+), used: \S+, limited: (\S+)", refusal)):
        return False
    requested, limited = (dict(item.split("=") for item in part.split(",")) for part in amounts.groups())
    return any(_quantity(amount) > _quantity(limited[resource]) for resource, amount in requested.items())


def _quantity(text: str) -> float:
    number = text.rstrip("mkKMGTPEi")
    suffix = text[len(number) :]
    if suffix in ("", "m"):
        return float(number) / (1000 if suffix else 1)
    return float(number) * (1024.0 if suffix.endswith("i") else 1000.0) ** (
        "KMGTPE".index(suffix[0].upper()) + 1
    )
