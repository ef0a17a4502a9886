"""Reading a web page from the daemon, under the same network rules as a sandbox."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address

import aiohttp
import anyio
import psutil

from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.files import MEGABYTE
from calibforge_sandbox.network import NetworkRules, network_rules

MAX_PAGE_BYTES = 5 * MEGABYTE
_SECONDS = 30


class PageUnreadable(Exception):
    pass


@dataclass(frozen=True)
class Page:
    url: str
    title: str
    text: str


async def read_page(url: str, allow_hosts: Sequence[str]) -> Page:
    """Raises PageUnreadable, whatever went wrong."""
    try:
        with anyio.fail_after(_SECONDS):
            final_url, kind, body = await _fetch(url, await network_rules(allow_hosts, _own_networks()))
    except aiohttp.ClientResponseError as error:
        raise PageUnreadable(f"HTTP {error.status}") from error
    except (aiohttp.ClientError, OSError, ValueError, SandboxError) as error:
        raise PageUnreadable(f"{type(error).__name__}: {error}"[:300]) from error
    return await anyio.to_thread.run_sync(_extract, final_url, kind, body)


async def _fetch(url: str, rules: NetworkRules) -> tuple[str, str, bytes]:
    # Judging each socket covers literal addresses, redirects and names that change their answer.
    def open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, target = address
        if not rules.permits(str(target[0])):
            raise PermissionError(0, "only public addresses can be read")
        return socket.socket(family, kind, protocol)

    connector = aiohttp.TCPConnector(socket_factory=open_socket)
    async with (
        aiohttp.ClientSession(connector=connector, headers={"User-Agent": "CalibForge"}) as session,
        session.get(url, raise_for_status=True) as response,
    ):
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > MAX_PAGE_BYTES:
                raise PageUnreadable(f"it is larger than {MAX_PAGE_BYTES // MEGABYTE} MB")
        return str(response.url), response.content_type, bytes(body)


def _extract(url: str, kind: str, body: bytes) -> Page:
    import trafilatura

    if "html" not in kind:
        if b"\0" in body or kind == "application/pdf":
            raise PageUnreadable(f"it is {kind}, not text; download it in your shell")
        return Page(url, "", body.decode(errors="replace"))
    if not (text := trafilatura.extract(body, output_format="markdown", favor_recall=True)):
        raise PageUnreadable("it has no readable text")
    return Page(url, trafilatura.extract_metadata(body).title or "", text)


def _own_networks() -> list[str]:
    addresses = [address for link in psutil.net_if_addrs().values() for address in link]
    return [
        f"{address.address.partition('%')[0]}/{int(ip_address(address.netmask)).bit_count()}"
        for address in addresses
        if address.family in (socket.AF_INET, socket.AF_INET6) and address.netmask
    ]
