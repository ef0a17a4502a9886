"""What `doctor` asks of a cluster."""

import secrets
from collections.abc import Awaitable, Callable

from calibforge_sandbox.docker.backend import open_docker
from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.kubernetes.api import Cluster, Refused, connect
from calibforge_sandbox.kubernetes.backend import KubernetesBackend
from calibforge_sandbox.kubernetes.policies import OPEN_PREFIX, PROBE, Policies
from calibforge_sandbox.settings import SandboxSettings

_STALL_SECONDS = 180
PERMISSIONS = {
    ("", "pods"): ("create", "get", "list", "watch", "patch", "delete"),
    ("", "pods/exec"): ("create", "get"),
    ("networking.k8s.io", "networkpolicies"): ("create", "list"),
}


async def check_cluster(settings: SandboxSettings) -> list[tuple[str, str | None]]:
    """Each thing checked, with None or else its problem and how to mend it. Ends at the first problem.

    The last check pushes the base image and runs two small pods.
    """
    checks: dict[str, Callable[[Cluster], Awaitable[str | None]]] = {
        "Kubernetes API": _answers,
        f"namespace {settings.kubernetes.namespace}": _namespace,
        "RBAC": _permissions,
        "network policies": _policies,
        "registry, pods and policy enforcement": lambda cluster: _enforcement(cluster, settings),
    }
    results: list[tuple[str, str | None]] = []
    try:
        async with connect(settings.kubernetes.model_copy(update={"stall_sec": _STALL_SECONDS})) as cluster:
            for name, check in checks.items():
                results.append((name, problem := await check(cluster)))
                if problem:
                    break
    except SandboxError as error:
        results.append((list(checks)[len(results)], str(error)))
    return results


async def _answers(cluster: Cluster) -> None:
    await cluster.request("GET", "/version")


async def _namespace(cluster: Cluster) -> str | None:
    try:
        namespace = await cluster.request("GET", f"/api/v1/namespaces/{cluster.settings.namespace}")
    except Refused as error:
        return f"{error.message}. Apply deploy/kubernetes, or correct sandbox.kubernetes.namespace"
    if namespace["metadata"].get("labels", {}).get("pod-security.kubernetes.io/enforce") == "restricted":
        return "its Pod Security level is restricted, but sandboxes run as root. Set it to baseline"
    return None


async def _permissions(cluster: Cluster) -> str | None:
    missing = []
    for (group, path), verbs in PERMISSIONS.items():
        resource, _, part = path.partition("/")
        target = {"namespace": cluster.settings.namespace, "group": group, "resource": resource}
        for verb in verbs:
            review = await cluster.request(
                "POST",
                "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                {"spec": {"resourceAttributes": target | {"subresource": part, "verb": verb}}},
            )
            if not review["status"]["allowed"]:
                missing.append(f"{verb} {path}")
    return f"this login may not {', '.join(missing)}. Apply deploy/kubernetes/rbac.yaml" if missing else None


async def _policies(cluster: Cluster) -> str | None:
    widening = [
        name
        for policy in await Policies(cluster).check()
        if not (name := policy["metadata"]["name"]).startswith((OPEN_PREFIX, f"calibforge-{PROBE}"))
        and (policy["spec"].get("ingress") or policy["spec"].get("egress"))
    ]
    if widening:
        return (
            f"policies add up, so {', '.join(widening)} may let sandboxes out. Use a namespace without them"
        )
    return None


async def _enforcement(cluster: Cluster, settings: SandboxSettings) -> None:
    owner = f"doctor-{secrets.token_hex(4)}"
    async with open_docker(settings, owner) as builder:
        await KubernetesBackend(cluster, builder, settings, owner).check()
