"""The network rules as NetworkPolicy objects. A label on each pod says which of them apply to it."""

import hashlib
from collections.abc import Iterable
from ipaddress import ip_network

import orjson

from calibforge_sandbox.errors import EngineUnavailable
from calibforge_sandbox.kubernetes.api import Cluster, Json, Refused
from calibforge_sandbox.network import NetworkRules

NETWORK_LABEL = "calibforge.network"
CLOSED, PROBE = "closed", "probe"
SHIPPED = ("calibforge-deny-all", "calibforge-probe")
OPEN_PREFIX = "calibforge-open-"

_CLUSTER_DNS = {
    "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
    "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}},
}


def open_policy(rules: NetworkRules, resolvers: Iterable[str]) -> Json:
    """Named after its content, so that runs with the same rules share it and none can change another's."""
    peers = [{"ipBlock": {"cidr": cidr}} for cidr in sorted(map(str, rules.allowed))]
    for everything in map(ip_network, ("0.0.0.0/0", "::/0")):
        if everything not in rules.blocked:
            blocked = sorted({str(net) for net in rules.blocked if net.version == everything.version})
            peers.append({"ipBlock": {"cidr": str(everything), "except": blocked}})  # type: ignore[dict-item]
    lookups = {
        "to": [_CLUSTER_DNS, *({"ipBlock": {"cidr": str(ip_network(host))}} for host in sorted(resolvers))],
        "ports": [{"protocol": "UDP", "port": 53}, {"protocol": "TCP", "port": 53}],
    }
    # A rule with no peers would allow everything.
    egress = [lookups, {"to": peers}] if peers else [lookups]
    name = OPEN_PREFIX + hashlib.sha256(orjson.dumps(egress)).hexdigest()[:16]
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": name},
        "spec": {
            "podSelector": {"matchLabels": {NETWORK_LABEL: name}},
            "policyTypes": ["Egress"],
            "egress": egress,
        },
    }


class Policies:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._created: set[str] = set()

    async def ensure(self, policy: Json) -> str:
        """Create the policy unless it exists. Gives the label value that puts a pod under it."""
        name: str = policy["metadata"]["name"]
        if name not in self._created:
            try:
                await self._cluster.request("POST", self._cluster.policies, policy)
            except Refused as error:
                if error.status != 409:
                    raise
            self._created.add(name)
        return name

    async def check(self) -> list[Json]:
        """Raise EngineUnavailable if a policy that pods rely on is missing. Gives all in the namespace."""
        expected = {*SHIPPED, *self._created}
        found: list[Json] = (await self._cluster.request("GET", self._cluster.policies))["items"]
        if missing := expected - {policy["metadata"]["name"] for policy in found}:
            self._created -= missing
            remedy = ". Apply deploy/kubernetes/policies.yaml" if missing & {*SHIPPED} else ""
            raise EngineUnavailable(
                f"namespace {self._cluster.settings.namespace} lacks the NetworkPolicy "
                f"{', '.join(sorted(missing))}{remedy}"
            )
        return found
