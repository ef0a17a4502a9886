"""Building, pulling and inspecting images on a Docker engine."""

import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
import anyio
from aiodocker import DockerError
from aiodocker.jsonstream import json_stream_stream

from calibforge_sandbox.backend import Image
from calibforge_sandbox.docker.engine import Engine, engine_errors, is_disk_full
from calibforge_sandbox.errors import BuildFailed, EngineUnavailable, SandboxError
from calibforge_sandbox.files import Files, to_tar

_LOG_CHARACTERS = 6000
_STEP_CONTAINER = re.compile(r" ---> Running in ([0-9a-f]{12})\n")
_STEP_IMAGE = re.compile(r" ---> ([0-9a-f]{12})\n")
# Docker's and Podman's words for a command that failed. They quote the command.
_STEP_FAILED = re.compile(r'The command|building at STEP "RUN .*exit status \d+\s*$', re.DOTALL)
# Errors of the builder or a registry, as opposed to a step that the task got wrong.
_NOT_THE_TASK = re.compile(
    r"no such (container|image)|non running container|failed to (export|get layer|set parent|create)"
    r"|layer does not exist|unknown parent image|OCI runtime|context canceled"
    r"|toomanyrequests|dial tcp|i/o timeout|TLS handshake",
    re.IGNORECASE,
)


async def find_image(engine: Engine, name: str) -> Image | None:
    with engine_errors(f"inspecting {name}"):
        try:
            details = await engine.client.images.inspect(name)
        except DockerError as error:
            if error.status == 404:
                return None
            raise
    config = details.get("Config") or {}
    entrypoint = tuple(config.get("Entrypoint") or ())
    return Image(details["Id"], entrypoint, config.get("User") or "", config.get("WorkingDir") or "")


async def pull_image(engine: Engine, name: str) -> Image:
    """Use the local image of that name, and pull only if there is none."""
    if image := await find_image(engine, name):
        return image
    # With no tag at all, the engine would pull every tag of the repository.
    tag = None if ":" in name.rpartition("/")[2] else "latest"
    with engine_errors(f"pulling {name} (sandbox.image_mirrors can name a mirror)"):
        await engine.client.images.pull(name, tag=tag)
    return await _must_exist(engine, name)


async def build_image(engine: Engine, tag: str, context: Files, options: Mapping[str, object]) -> Image:
    """Build with the classic builder. A failed or cancelled build leaves no image of its own."""
    parameters = {"t": tag, "rm": True, "forcerm": True, **options}
    archive = await anyio.to_thread.run_sync(to_tar, context)
    log: deque[str] = deque(maxlen=300)
    last_step = None
    step_containers = []
    with engine_errors("building an image"):
        try:
            # `images.build` cannot set the network or resource limits.
            async with engine.client._query(
                "build",
                "POST",
                params=parameters,  # type: ignore[arg-type]
                headers={"Content-Type": "application/x-tar"},
                data=archive,
            ) as response:
                async for item in json_stream_stream(response):
                    if "error" in item:
                        raise DockerError(0, item["error"])
                    log.append(item.get("stream", "")[-_LOG_CHARACTERS:])
                    if step := _STEP_IMAGE.fullmatch(log[-1]):
                        last_step = step[1]
                    elif step := _STEP_CONTAINER.fullmatch(log[-1]):
                        step_containers.append(step[1])
        except BaseException as error:
            if not isinstance(error, DockerError):
                # The engine does not always notice that its client has gone, and would let the step run on.
                await _remove_step_containers(engine, step_containers, last_step)
            if last_step:
                await _remove_if_unnamed(engine, last_step)
            if isinstance(error, DockerError) and error.status != 900:
                raise _blame(error.message, "".join(log)[-_LOG_CHARACTERS:]) from error
            raise
    return await _must_exist(engine, tag)


def _blame(message: str, log: str) -> Exception:
    # Not the log, which a task can fill with any words. The caller checks the disk itself.
    if is_disk_full(message) and not _STEP_FAILED.match(message):
        return EngineUnavailable("the engine's disk filled up during a build")
    if _NOT_THE_TASK.search(message) and not _STEP_FAILED.match(message):
        return SandboxError(f"building an image: {message}")
    return BuildFailed(f"the image did not build: {message}\n{log}")


async def _must_exist(engine: Engine, name: str) -> Image:
    if image := await find_image(engine, name):
        return image
    raise SandboxError(f"the engine broke off before {name} was complete")


async def remove_image(engine: Engine, name: str) -> None:
    """Remove a tag, and the layers that nothing else uses. What is in use stays for the next sweep."""
    with suppress(DockerError, aiohttp.ClientError), anyio.move_on_after(120, shield=True):
        await engine.client.images.delete(name)


async def _remove_step_containers(engine: Engine, ids: list[str], image_id: str | None) -> None:
    for container in map(engine.client.containers.container, ids[-3:]):
        with suppress(DockerError, aiohttp.ClientError), anyio.move_on_after(30, shield=True):
            # A step can print any id, so make sure that this container is the build's.
            if image_id and (await container.show())["Image"].removeprefix("sha256:").startswith(image_id):
                await container.delete(force=True)


async def _remove_if_unnamed(engine: Engine, image_id: str) -> None:
    with suppress(DockerError, aiohttp.ClientError), anyio.move_on_after(30, shield=True):
        details = await engine.client.images.inspect(image_id)
        if not details.get("RepoTags") and not details.get("RepoDigests"):
            await remove_image(engine, image_id)


async def labelled_tags(engine: Engine, label: str) -> list[str]:
    """The tags of the images with this label, after removing those that have none."""
    with engine_errors("listing images"):
        images = await engine.client.images.list(filters={"label": [label]})
    for image in images:
        if not set(image.get("RepoTags") or ()) - {"<none>:<none>"}:
            await remove_image(engine, image["Id"])
    return [tag for image in images for tag in image.get("RepoTags") or () if tag != "<none>:<none>"]
