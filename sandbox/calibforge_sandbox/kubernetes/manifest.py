"""What a sandbox looks like as a pod."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files

from calibforge_sandbox.backend import ContainerSpec
from calibforge_sandbox.kubernetes.api import Json
from calibforge_sandbox.settings import KubernetesSettings

CONTAINER = "sandbox"


def pod_manifest(
    name: str,
    spec: ContainerSpec,
    labels: Mapping[str, str],
    settings: KubernetesSettings,
    avoided_nodes: Iterable[str] = (),
) -> Json:
    avoid = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in avoided_nodes]
    preferences = [{"weight": 100, "preference": {"matchFields": avoid}}] if avoid else []
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": {**settings.labels, "app.kubernetes.io/managed-by": "calibforge", **labels},
            # A rollout cannot be moved, so autoscalers should let it finish.
            "annotations": {
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                "karpenter.sh/do-not-disrupt": "true",
            },
        },
        "spec": {
            "containers": [_container(spec, settings)],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": settings.deadline_sec,
            # With 0 the pod's record, and so its network rules, would go before its processes do.
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": secret} for secret in settings.pull_secrets],
            "runtimeClassName": settings.runtime_class,
            "nodeSelector": settings.node_selector,
            "tolerations": list(settings.tolerations),
            "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences}},
        },
    }


def _container(spec: ContainerSpec, settings: KubernetesSettings) -> Json:
    def resources(cpu_share: float, memory_share: float, disk_mb: int) -> dict[str, str]:
        return {
            "cpu": f"{math.ceil(spec.cpus * cpu_share * 1000)}m",
            "memory": f"{math.ceil(spec.memory_mb * memory_share)}Mi",
            "ephemeral-storage": f"{disk_mb}Mi",
        }

    # The kubelet's process limit cannot be seen from inside, so the shell is told when to make room.
    env = {**spec.env, "__cf_processes": str(spec.processes)}
    enter_workdir = ["bash", "-c", 'cd -- "$0"; exec "$@"', spec.image.workdir or "/"]
    return {
        "name": CONTAINER,
        "image": spec.image.reference,
        "imagePullPolicy": "IfNotPresent",
        "command": [_literal(word) for word in as_user([*enter_workdir, *spec.command], spec.image.user)],
        # Every exec starts here, and the image's working directory may have been deleted by then.
        "workingDir": "/",
        "env": [{"name": name, "value": _literal(value)} for name, value in env.items()],
        "resources": {
            "limits": resources(1, 1, settings.disk_mb),
            "requests": resources(settings.cpu_request, settings.memory_request, 16),
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            # Every exec runs as this user, and the verifier needs root. See `as_user`.
            "runAsUser": 0,
            "runAsGroup": 0,
            "capabilities": {"drop": ["NET_RAW"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def as_user(argv: Sequence[str], user: str) -> list[str]:
    """A command that, started as root, runs `argv` as `user`."""
    if user in ("", "0", "root", "0:0", "root:root"):
        return list(argv)
    return ["bash", "-c", _as_user_script(), "bash", user, *argv]


@cache
def _as_user_script() -> str:
    return files(__package__).joinpath("as_user.sh").read_text()


def _literal(text: str) -> str:
    """The kubelet expands `$(NAME)` in commands and variables, and turns `$$` into `$`."""
    return text.replace("$", "$$")
