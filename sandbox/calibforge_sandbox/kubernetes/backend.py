"""Sandboxes as pods. A Docker engine builds their images."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio
import structlog

from calibforge_sandbox.backend import ContainerSpec, Image
from calibforge_sandbox.docker.backend import DockerBackend, open_docker
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.errors import EngineUnavailable, SandboxError
from calibforge_sandbox.files import Files
from calibforge_sandbox.kubernetes.api import Cluster, connect
from calibforge_sandbox.kubernetes.placement import Placement
from calibforge_sandbox.kubernetes.pod import PodContainer
from calibforge_sandbox.kubernetes.policies import CLOSED, NETWORK_LABEL, Policies, open_policy
from calibforge_sandbox.kubernetes.proof import Proof, prove
from calibforge_sandbox.kubernetes.registry import publish
from calibforge_sandbox.network import network_rules
from calibforge_sandbox.settings import SandboxSettings


class KubernetesBackend:
    def __init__(self, cluster: Cluster, builder: DockerBackend, settings: SandboxSettings, owner: str):
        self._builder = builder
        self._settings = settings
        self._owner = owner
        self._placement = Placement(cluster, owner)
        self._policies = Policies(cluster)
        self._private_networks = [str(network) for network in settings.kubernetes.private_networks]
        self._proof: Proof | None = None
        self._proving = anyio.Lock()

    async def check(self) -> None:
        await self._builder.check()
        try:
            await self._policies.check()
        except SandboxError as error:
            raise EngineUnavailable(str(error)) from error
        await self.require_isolation()

    async def require_isolation(self) -> None:
        await self._require_enforcement()

    async def build(self, key: str, context: Files, timeout: float) -> Image:
        return await self._publish(await self._builder.build(key, context, timeout))

    async def pull(self, name: str) -> Image:
        return await self._publish(await self._builder.pull(name))

    async def remove(self, key: str) -> None:
        await self._builder.remove(key)

    @asynccontextmanager
    async def start(self, spec: ContainerSpec) -> AsyncIterator[PodContainer]:
        proof = await self._require_enforcement()
        open_label = (
            await self._open_label(proof.resolvers) if spec.network or spec.network_changes else CLOSED
        )
        delay = max(self._settings.kubernetes.policy_delay_sec, 2 * proof.lag)
        async with self._placement.running(
            spec, {NETWORK_LABEL: open_label if spec.network else CLOSED}
        ) as pod:
            await anyio.sleep(delay)
            yield PodContainer(pod, spec.image.user, open_label, delay)

    async def sweep(self, keep: Collection[str]) -> None:
        await self._placement.sweep()
        await self._builder.sweep(keep)

    async def _require_enforcement(self) -> Proof:
        """Proved before the first sandbox, not on connecting: a killed run's pods may fill the quota until
        they are swept.
        """
        async with self._proving:
            self._proof = self._proof or await self._prove()
        if self._proof.leak and not self._settings.kubernetes.allow_unenforced_network:
            raise EngineUnavailable(
                f"{self._proof.leak}. To run all the same, set sandbox.kubernetes.allow_unenforced_network"
            )
        return self._proof

    async def _prove(self) -> Proof:
        try:
            await self._policies.check()
            proof = await prove(self._placement, await self.pull(BASE_IMAGE), self._open_label)
        except SandboxError as error:
            raise EngineUnavailable(str(error)) from error
        if not proof.leak and (await network_rules((), self._private_networks)).permits(proof.node_address):
            remedy = "List the nodes' range in sandbox.kubernetes.private_networks"
            proof = replace(proof, leak=f"a node has the public address {proof.node_address}. {remedy}")
        if proof.leak and self._settings.kubernetes.allow_unenforced_network:
            structlog.get_logger().warning("sandboxes are not isolated", cause=proof.leak)
        return proof

    async def _open_label(self, resolvers: tuple[str, ...]) -> str:
        rules = await network_rules(self._settings.allow_hosts, self._private_networks)
        return await self._policies.ensure(open_policy(rules, resolvers))

    async def _publish(self, image: Image) -> Image:
        assert self._settings.kubernetes.registry
        return await publish(self._builder.engine, self._settings.kubernetes.registry, image, self._owner)


@asynccontextmanager
async def open_kubernetes(settings: SandboxSettings, owner: str) -> AsyncIterator[KubernetesBackend]:
    async with connect(settings.kubernetes) as cluster, open_docker(settings, owner) as builder:
        yield KubernetesBackend(cluster, builder, settings, owner)
