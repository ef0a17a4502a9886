"""The `[sandbox]` table of the config."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    """A table of the config: immutable, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _cores() -> int:
    return os.cpu_count() or 2


def _host_ca_bundle() -> Path | None:
    return Path(bundle) if (bundle := os.environ.get("SSL_CERT_FILE")) else None


class SandboxSettings(Settings):
    backend: Literal["docker"] = Field("docker", description="Where sandboxes run.")
    docker_host: str | None = Field(
        None,
        description="Engine address (`unix://`, `ssh://`, `tcp://`). Default: as the docker CLI finds it.",
    )
    containers: int = Field(32, ge=1, description="Sandboxes open at once for rollouts and validation.")
    builds: int = Field(
        default_factory=_cores, ge=1, description="Images built at once. Default: one per core."
    )
    cpus: float = Field(2, gt=0, description="CPU limit for a task that names none.")
    memory_mb: int = Field(2048, ge=16, description="Memory limit for a task that names none.")
    processes: int = Field(1024, ge=32, description="Process limit of every sandbox.")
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
