"""Enforces NetworkPolicy in the test cluster, by turning pods and policies into nftables rules.

It stands in for a network plugin such as Calico, which neither Debian nor conda-forge packages.
It knows IPv4, `matchLabels` and numbered ports. Like the laxer plugins, it lets a new pod through
until it has heard of it, and leaves established connections alone.
"""

import json
import os
import ssl
from collections.abc import Iterator
from typing import Any

import aiohttp
import anyio

Json = dict[str, Any]
PATHS = {"pods": "/api/v1/pods", "policies": "/apis/networking.k8s.io/v1/networkpolicies"}


def selected(pods: list[Json], namespace: str, selector: Json) -> list[str]:
    return [
        pod["status"]["podIP"]
        for pod in pods
        if pod["metadata"]["namespace"] == namespace
        and selector.get("matchLabels", {}).items() <= pod["metadata"].get("labels", {}).items()
    ]


def peer_matches(peer: Json, side: str, pods: list[Json], namespace: str) -> list[str]:
    if block := peer.get("ipBlock"):
        exceptions = "".join(f" ip {side} != {cidr}" for cidr in block.get("except", []))
        return [] if ":" in block["cidr"] else [f"ip {side} {block['cidr']}{exceptions}"]
    if "namespaceSelector" in peer:
        namespace = peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"]
    return [f"ip {side} {address}" for address in selected(pods, namespace, peer.get("podSelector", {}))]


def chain(direction: str, pods: list[Json], policies: list[Json]) -> Iterator[str]:
    own, other, peers = ("saddr", "daddr", "to") if direction == "Egress" else ("daddr", "saddr", "from")
    isolated = set()
    for policy in policies:
        spec, namespace = policy["spec"], policy["metadata"]["namespace"]
        if direction not in spec["policyTypes"] or not (
            subjects := selected(pods, namespace, spec["podSelector"])
        ):
            continue
        isolated.update(subjects)
        for rule in spec.get(direction.lower(), []):
            ports = [f"{port['protocol'].lower()} dport {port['port']}" for port in rule.get("ports", [])]
            matches = [
                match for peer in rule.get(peers, []) for match in peer_matches(peer, other, pods, namespace)
            ]
            for match in matches if rule.get(peers) else [""]:
                for port in ports or [""]:
                    yield f"ip {own} {{ {', '.join(subjects)} }} {match} {port} return"
    yield from (f"ip {own} {address} reject" for address in isolated)


def ruleset(pods: list[Json], policies: list[Json]) -> str:
    pods = [
        pod for pod in pods if "podIP" in pod["status"] and pod["status"]["phase"] in ("Pending", "Running")
    ]
    lines = ["table ip policies", "delete table ip policies", "table ip policies {"]
    for direction in ("Egress", "Ingress"):
        lines += [f"chain {direction} {{", *chain(direction, pods, policies), "}"]
    for hook in ("forward", "input"):
        lines += [
            f"chain {hook} {{ type filter hook {hook} priority -10;",
            "ct state established,related accept; jump Egress; jump Ingress; }",
        ]
    return "\n".join([*lines, "}\n"])


async def follow(session: aiohttp.ClientSession, kind: str, known: dict[str, dict[str, Json]]) -> None:
    while True:
        async with session.get(PATHS[kind], params={"watch": "1", "resourceVersion": "0"}) as response:
            known[kind].clear()
            async for line in response.content:
                event = json.loads(line)
                known[kind][event["object"]["metadata"]["uid"]] = event["object"]
                if event["type"] == "DELETED":
                    del known[kind][event["object"]["metadata"]["uid"]]


async def main() -> None:
    trust = ssl.create_default_context(cafile=f"{os.environ['TESTBED']}/certs/apiserver.crt")
    known: dict[str, dict[str, Json]] = {kind: {} for kind in PATHS}
    async with (
        aiohttp.ClientSession(
            "https://10.95.0.1:6443",
            connector=aiohttp.TCPConnector(ssl=trust),
            headers={"Authorization": f"Bearer {os.environ['ADMIN_TOKEN']}"},
            timeout=aiohttp.ClientTimeout(),
        ) as session,
        anyio.create_task_group() as group,
    ):
        for kind in PATHS:
            group.start_soon(follow, session, kind, known)
        loaded = ""
        while True:
            wanted = ruleset(list(known["pods"].values()), list(known["policies"].values()))
            if wanted != loaded:
                await anyio.run_process(["nft", "-f", "-"], input=wanted.encode(), stderr=None)
                loaded = wanted
            await anyio.sleep(0.05)


if __name__ == "__main__":
    anyio.run(main)
