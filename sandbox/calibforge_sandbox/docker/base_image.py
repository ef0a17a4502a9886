"""Making the shared base image, from a public image or, failing that, from Debian's packages."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import anyio
import structlog
from aiodocker.jsonstream import json_stream_list

from calibforge_sandbox.backend import Image
from calibforge_sandbox.docker.engine import Engine, engine_errors
from calibforge_sandbox.docker.images import build_image, find_image, pull_image
from calibforge_sandbox.dockerfile import BASE_IMAGE, base_dockerfile, mirrored
from calibforge_sandbox.errors import BuildFailed, EngineUnavailable, SandboxError
from calibforge_sandbox.files import File
from calibforge_sandbox.settings import SandboxSettings

_PUBLIC_DEBIAN = "debian:bookworm-slim"
_BOOTSTRAPPED_DEBIAN = "calibforge-debian:bookworm"
_TRUST_BUNDLE = b"""
COPY ca-bundle.crt /usr/local/share/ca-certificates/calibforge-host.crt
RUN cat /usr/local/share/ca-certificates/calibforge-host.crt >> /etc/ssl/certs/ca-certificates.crt
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt
"""


async def ensure_base_image(engine: Engine, settings: SandboxSettings) -> Image:
    if image := await find_image(engine, BASE_IMAGE):
        return image
    structlog.get_logger().info("making the base image, once; this takes a minute or two", image=BASE_IMAGE)
    context = {"Dockerfile": base_dockerfile()}
    if settings.ca_bundle and settings.ca_bundle.is_file():
        context["ca-bundle.crt"] = File(settings.ca_bundle.read_bytes())
        context["Dockerfile"] = File(context["Dockerfile"].data + _TRUST_BUNDLE)
    arguments = json.dumps({"DEBIAN": await _debian(engine, settings)})
    try:
        return await build_image(engine, BASE_IMAGE, context, {"buildargs": arguments})
    except BuildFailed as error:
        raise EngineUnavailable(f"cannot make the base image: {error}") from error


async def _debian(engine: Engine, settings: SandboxSettings) -> str:
    if await find_image(engine, _BOOTSTRAPPED_DEBIAN):
        return _BOOTSTRAPPED_DEBIAN
    name = mirrored(_PUBLIC_DEBIAN, settings.image_mirrors)
    try:
        await pull_image(engine, name)
    except SandboxError as error:
        structlog.get_logger().info("no registry answers; using Debian's packages", cause=str(error))
        await _bootstrap(engine, settings.debian_mirror)
        return _BOOTSTRAPPED_DEBIAN
    return name


async def _bootstrap(engine: Engine, mirror: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "debian.tar")
        command = [
            await _mmdebstrap(Path(folder)),
            "--variant=minbase",
            "bookworm",
            "-",
            *filter(None, [mirror]),
        ]
        with archive.open("wb") as output:
            await _run(command, stdout=output.fileno())
        with archive.open("rb") as body, engine_errors("importing Debian"):
            async with engine.client._query(
                "images/create",
                "POST",
                params={"fromSrc": "-", "repo": _BOOTSTRAPPED_DEBIAN},
                headers={"Content-Type": "application/x-tar"},
                data=body,
            ) as response:
                await json_stream_list(response)


async def _mmdebstrap(folder: Path) -> str:
    """The installed program, or else a private copy out of its package, which changes nothing on the host."""
    if installed := shutil.which("mmdebstrap"):
        return installed
    if not shutil.which("apt-get"):
        raise EngineUnavailable(
            f"cannot make the base image: no registry serves {_PUBLIC_DEBIAN}, and this machine has no "
            "mmdebstrap. Name a registry in sandbox.image_mirrors, or `docker load` that image"
        )
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
    # One unreachable third-party source fails the update, though Debian's own list has arrived.
    await anyio.run_process([*apt, "update"], check=False)
    await _run([*apt, "download", "mmdebstrap"], cwd=folder)
    await _run(["dpkg-deb", "--extract", str(next(folder.glob("mmdebstrap*.deb"))), str(folder / "tool")])
    os.chmod(folder, 0o755)
    return str(folder / "tool/usr/bin/mmdebstrap")


async def _run(command: list[str], stdout: int = subprocess.DEVNULL, cwd: Path | None = None) -> None:
    done = await anyio.run_process(command, stdout=stdout, cwd=cwd, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace")[-1500:]
        if "unable to pick chroot mode" in said:
            said += "Without a registry or root, it needs the uidmap package. Install that, or run this once as root"
        raise EngineUnavailable(f"cannot make the base image: {Path(command[0]).name} failed:\n{said}")
