"""Which addresses untrusted work may reach. Every firewall and the page reader share this rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import anyio

from calibforge_sandbox.errors import SandboxError

Network = IPv4Network | IPv6Network

NOT_PUBLIC: tuple[Network, ...] = tuple(
    map(
        ip_network,
        [
            *("0.0.0.0/8", "127.0.0.0/8", "::/96"),  # this host
            *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7", "fec0::/10"),
            *("169.254.0.0/16", "fe80::/10", "168.63.129.16/32"),  # link-local and cloud metadata
            *("192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3", "ff00::/8"),  # reserved and multicast
            *("64:ff9b::/96", "64:ff9b:1::/48", "2002::/16"),  # translated to any IPv4 address
        ],
    )
)


@dataclass(frozen=True)
class NetworkRules:
    allowed: tuple[Network, ...]
    blocked: tuple[Network, ...]

    def permits(self, host: str) -> bool:
        address = ip_address(host.partition("%")[0])
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        return any(address in net for net in self.allowed) or not any(address in net for net in self.blocked)


async def network_rules(allow_hosts: Iterable[str], host_networks: Iterable[str]) -> NetworkRules:
    """Public addresses and `allow_hosts`, but not the networks that the host itself is on."""
    allowed = [network for host in allow_hosts for network in await _resolve(host)]
    own = [ip_network(network, strict=False) for network in host_networks]
    return NetworkRules(tuple(allowed), (*NOT_PUBLIC, *own))


async def _resolve(host: str) -> set[Network]:
    try:
        return {ip_network(host, strict=False)}
    except ValueError:
        pass
    try:
        return {ip_network(answer[4][0]) for answer in await anyio.getaddrinfo(host, None)}
    except OSError as error:
        raise SandboxError(f"sandbox.allow_hosts: cannot resolve {host}: {error}") from error
