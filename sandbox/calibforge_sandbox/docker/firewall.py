"""Network access for untrusted containers and builds.

Each gets the network namespace of a small trusted container that has loaded nftables rules into it.
The untrusted side has no NET_ADMIN or NET_RAW capability, so it can neither change nor bypass them.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio
from aiodocker.containers import DockerContainer

from calibforge_sandbox.docker.containers import exec_output, running
from calibforge_sandbox.docker.engine import Engine, engine_errors
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.network import Network, NetworkRules, network_rules
from calibforge_sandbox.settings import SandboxSettings

_LOAD_RULES = r"""
resolvers=$(awk '$1 == "nameserver" && $2 !~ /%/ {
    print ($2 ~ /:/ ? "ip6" : "ip"), "daddr", $2, "meta l4proto { tcp, udp } th dport 53 accept;" }' /etc/resolv.conf)
printf '%s\n' "${1//@RESOLVERS@/$resolvers}" | nft -f -
"""


def _ruleset(rules: NetworkRules, enabled: bool) -> str:
    def each(networks: tuple[Network, ...], action: str) -> str:
        return "\n".join(f"{'ip' if net.version == 4 else 'ip6'} daddr {net} {action}" for net in networks)

    neighbours = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"
    outward = f"@RESOLVERS@\n{each(rules.allowed, 'accept')}\n{each(rules.blocked, 'reject')}"
    return f"""
        table inet calibforge
        delete table inet calibforge
        table inet calibforge {{
            chain input {{
                type filter hook input priority 0; policy drop;
                iif lo accept; ct state established,related accept; {neighbours}
            }}
            chain output {{
                type filter hook output priority 0; policy accept;
                oif lo accept; {neighbours}
                {outward if enabled else "reject"}
            }}
        }}"""


@dataclass(frozen=True)
class Gate:
    """One filtered network namespace."""

    holder: DockerContainer
    rules: NetworkRules

    @property
    def network_mode(self) -> str:
        return f"container:{self.holder.id}"

    async def podman_build_options(self) -> dict[str, str]:
        """Podman's builder silently ignores `network_mode`, but joins a namespace that is given by path."""
        with engine_errors("inspecting the firewall"):
            process = (await self.holder.show())["State"]["Pid"]
        return {"nsoptions": json.dumps([{"Name": "network", "Path": f"/proc/{process}/ns/net"}])}

    async def require_alive(self) -> None:
        """Without its holder the namespace has no network, and what failed for that must not count."""
        with engine_errors("inspecting the firewall"):
            if not (await self.holder.show())["State"]["Running"]:
                raise SandboxError("the sandbox lost its network")

    async def set_open(self, enabled: bool) -> None:
        await exec_output(self.holder, ["bash", "-c", _LOAD_RULES, "nft", _ruleset(self.rules, enabled)])


class Firewall:
    """Needs the base image."""

    def __init__(self, engine: Engine, settings: SandboxSettings, owner: str) -> None:
        self._engine = engine
        self._settings = settings
        self._owner = owner
        self._host_networks: list[str] | None = None
        self._lock = anyio.Lock()

    @asynccontextmanager
    async def gate(self, enabled: bool = True) -> AsyncIterator[Gate]:
        rules = await network_rules(self._settings.allow_hosts, await self._find_host_networks())
        config = self._helper({"NetworkMode": "bridge", "CapAdd": ["NET_ADMIN"]})
        async with running(self._engine, self._owner, config) as holder:
            gate = Gate(holder, rules)
            await gate.set_open(enabled)
            yield gate

    async def _find_host_networks(self) -> list[str]:
        """Ask the engine's host, which may be remote and may have public addresses."""
        async with self._lock:
            if self._host_networks is None:
                async with running(
                    self._engine, self._owner, self._helper({"NetworkMode": "host"})
                ) as helper:
                    links = json.loads(await exec_output(helper, ["ip", "-json", "address"]))
                addresses = [address for link in links for address in link.get("addr_info", [])]
                self._host_networks = [f"{address['local']}/{address['prefixlen']}" for address in addresses]
            return self._host_networks

    @staticmethod
    def _helper(host_config: dict[str, Any]) -> dict[str, Any]:
        limits = {"CapDrop": ["ALL"], "PidsLimit": 64, "Memory": 128 << 20, "LogConfig": {"Type": "none"}}
        return {"Image": BASE_IMAGE, "Cmd": ["sleep", "infinity"], "HostConfig": limits | host_config}
