"""The `[sandbox]` table of the config."""

import difflib
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError


class Settings(BaseModel):
    """A table of the config: immutable, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggests_a_key(cls, table: Any) -> Any:
        for key in sorted(table.keys() - cls.model_fields.keys()) if isinstance(table, dict) else ():
            for match in difflib.get_close_matches(key, cls.model_fields, 1):
                error = PydanticCustomError("misspelt", f"unknown key; did you mean {match}?")
                raise ValidationError.from_exception_data("", [{"type": error, "loc": (key,), "input": None}])
        return table


def _cores() -> int:
    return os.cpu_count() or 2


def _host_ca_bundle() -> Path | None:
    return Path(bundle) if (bundle := os.environ.get("SSL_CERT_FILE")) else None


class KubernetesSettings(Settings):
    registry: str | None = Field(
        None,
        pattern=r"^[\w.-]+(:\d+)?(/[a-z0-9][a-z0-9._-]*)+$",
        description="Repository for the images, such as `registry.lab.example/calibforge`. Required.",
    )
    pull_secrets: tuple[str, ...] = Field((), description="Secrets with which nodes log in to the registry.")
    namespace: Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")] = Field(
        "calibforge", description="Namespace of the pods."
    )
    kubeconfig: Path | None = Field(
        None, description="Default: as kubectl finds it, or the service account when run in a pod."
    )
    context: str | None = Field(None, description="Context in the kubeconfig. Default: its current one.")
    runtime_class: str | None = Field(None, description="RuntimeClass of the pods, such as gVisor or Kata.")
    node_selector: dict[str, str] = Field({}, description="Labels that a node must have.")
    tolerations: tuple[dict[str, str | int], ...] = Field((), description="Tolerations, as in a pod's spec.")
    labels: dict[str, str] = Field({}, description="More labels for every pod.")
    cpu_request: float = Field(1, gt=0, le=1, description="Share of its CPU limit that a pod reserves.")
    memory_request: float = Field(1, gt=0, le=1, description="Share of its memory limit that a pod reserves.")
    disk_mb: int = Field(20480, ge=16, description="A pod that writes more than this is evicted.")
    deadline_sec: int = Field(43200, ge=1, description="A pod is stopped at this age. It bounds orphans.")
    stall_sec: float = Field(
        1800, gt=0, description="Waiting for room becomes a fault when no pod has started for this long."
    )
    private_networks: tuple[IPvAnyNetwork, ...] = Field(
        (), description="Public ranges to block as well: those of your nodes, pods and API server."
    )
    policy_delay_sec: float = Field(
        1, ge=0, description="Least time that the cluster is given to apply a pod's network rules."
    )
    allow_unenforced_network: bool = Field(
        False, description="Run even if the cluster ignores NetworkPolicy. Sandboxes then reach everything."
    )


class SandboxSettings(Settings):
    backend: Literal["docker", "kubernetes"] = Field("docker", description="Where sandboxes run.")
    docker_host: str | None = Field(
        None,
        description="Engine address (`unix://`, `ssh://`, `tcp://`); with Kubernetes, the engine that builds "
        "images. Default: as the docker CLI finds it.",
    )
    containers: int = Field(
        default_factory=lambda: 4 * _cores(),
        ge=1,
        description="Sandboxes open at once for rollouts and validation. Default: four per core of this machine. "
        "Too many make tests time out, and honest work fail.",
    )
    builds: int = Field(
        default_factory=_cores, ge=1, description="Images built at once. Default: one per core."
    )
    cpus: float = Field(2, gt=0, description="CPU limit for a task that names none.")
    memory_mb: int = Field(2048, ge=16, description="Memory limit for a task that names none.")
    processes: int = Field(
        1024, ge=32, description="Process limit of every sandbox. On Kubernetes the kubelet sets it."
    )
    min_free_gb: float = Field(3, ge=0, description="Work pauses while a disk has less room than this.")
    allow_env: tuple[str, ...] = Field(
        (), description="Host variables that `${VAR}` in a `task.toml` may read."
    )
    allow_hosts: tuple[str, ...] = Field(
        (),
        description="Private names, addresses or CIDR ranges that stay reachable, such as package mirrors.",
    )
    image_mirrors: dict[str, str] = Field(
        {}, description="Image name to its replacement. A trailing `*` on both sides maps a prefix."
    )
    debian_mirror: str | None = Field(
        None, description="Debian archive for making the base image where no registry answers."
    )
    ca_bundle: Path | None = Field(
        default_factory=_host_ca_bundle,
        description="Certificates that the local base image trusts. Default: `$SSL_CERT_FILE`.",
    )
    kubernetes: KubernetesSettings = Field(
        KubernetesSettings(), description="The cluster, when `backend` is `kubernetes`."
    )

    @model_validator(mode="after")
    def _cluster_needs_registry(self) -> Self:
        if self.backend == "kubernetes" and not self.kubernetes.registry:
            raise ValueError('backend = "kubernetes" needs `registry` in [sandbox.kubernetes]')
        return self
