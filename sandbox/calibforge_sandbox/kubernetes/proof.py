"""Proof, between two of our own pods, that the cluster enforces NetworkPolicy. Many accept and ignore it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import anyio

from calibforge_sandbox.backend import ContainerSpec, Image
from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.kubernetes.placement import Placement
from calibforge_sandbox.kubernetes.pod import Pod, PodContainer
from calibforge_sandbox.kubernetes.policies import CLOSED, NETWORK_LABEL, PROBE
from calibforge_sandbox.shell import Shell

_PORT = 8080
_LISTEN = f"""python3 -ISc '
import socket
dual = socket.has_dualstack_ipv6()
family = socket.AF_INET6 if dual else socket.AF_INET
server = socket.create_server(("", {_PORT}), family=family, dualstack_ipv6=dual)
while True:
    server.accept()[0].close()
' &"""
# The socket's own timeout, so that a process starved of CPU is not taken for a blocked one.
_CALL = f"""python3 -ISc '
import socket, sys
try:
    socket.create_connection((sys.argv[1], {_PORT}), timeout=1)
    print("reached")
except OSError:
    print("blocked")
'"""
_RESOLVERS = """awk '$1 == "nameserver" && $2 !~ /%/ { print $2 }' /etc/resolv.conf"""
_PATIENCE_SECONDS = 15


@dataclass(frozen=True)
class Proof:
    resolvers: tuple[str, ...]
    """The name servers that pods are given."""
    node_address: str
    lag: float
    """The longest that a change of rules took to apply, in seconds."""
    leak: str | None
    """What got through that should not have, if anything did."""


async def prove(
    placement: Placement, base: Image, open_label: Callable[[tuple[str, ...]], Awaitable[str]]
) -> Proof:
    """One pod calls another under changing rules. Calls that must succeed show that it was the rules that
    stopped the others. `open_label` gives the label of a sandbox with network, for these name servers.
    """
    async with _probe(placement, base) as (listener, listening), _probe(placement, base) as (caller, calling):
        await listening.run(_LISTEN)
        resolvers = tuple((await calling.run(_RESOLVERS)).output.split())
        networked = await open_label(resolvers)
        lag = 0.0
        for step, label in enumerate((PROBE, CLOSED, PROBE, networked, PROBE)):
            await caller.label(NETWORK_LABEL, label)
            took = await _time_until(calling, listener.address, reachable=label == PROBE)
            if took is None and label == PROBE:
                raise SandboxError(
                    "cannot prove that NetworkPolicy is enforced: two pods do not reach each other "
                    "although the policy calibforge-probe lets them"
                )
            if took is None:
                return Proof(resolvers, caller.node_address, lag, _leak(label, listener.address))
            # The first step also waits for the listener to start.
            lag = max(lag, took) if step else 0
        return Proof(resolvers, caller.node_address, lag, None)


def _leak(label: str, address: str) -> str:
    if label == CLOSED:
        return (
            "the cluster does not enforce NetworkPolicy: a pod with no network reached another. "
            "Use a network plugin that enforces it, such as Calico or Cilium"
        )
    return (
        f"a pod with network reached another at {address}. Keep the pods' range out of sandbox.allow_hosts, "
        "and if it is public, list it in sandbox.kubernetes.private_networks"
    )


async def _time_until(shell: Shell, address: str, reachable: bool) -> float | None:
    started = anyio.current_time()
    while (elapsed := anyio.current_time() - started) < _PATIENCE_SECONDS:
        if (await shell.run(f"{_CALL} {address}")).output.strip() == ("reached" if reachable else "blocked"):
            return elapsed
        await anyio.sleep(0.05)
    return None


@asynccontextmanager
async def _probe(placement: Placement, base: Image) -> AsyncIterator[tuple[Pod, Shell]]:
    spec = ContainerSpec(base, cpus=0.5, memory_mb=128, processes=64, env={}, network=False)
    async with AsyncExitStack() as stack:
        labels = {NETWORK_LABEL: PROBE, "calibforge.probe": "true"}
        pod = await stack.enter_async_context(placement.running(spec, labels))
        shell = Shell(PodContainer(pod), "0", None)
        stack.push_async_callback(shell.aclose)
        await shell.open()
        yield pod, shell
