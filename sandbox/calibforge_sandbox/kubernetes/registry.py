"""Images go from the engine that built them to the registry, and from there to nodes by digest."""

import re
import secrets
from dataclasses import replace
from typing import Any

import anyio

from calibforge_sandbox.backend import Image
from calibforge_sandbox.docker.engine import Engine, engine_errors
from calibforge_sandbox.docker.images import remove_image
from calibforge_sandbox.errors import EngineUnavailable, SandboxError

_PUSH_SECONDS = 3600


async def publish(engine: Engine, repository: str, image: Image, owner: str) -> Image:
    """Push the engine's `image`. The registry is sent only the layers that it lacks."""
    # A tag of its own, so that two pushes of one image cannot untag each other.
    tag = f"{owner}-{secrets.token_hex(4)}"
    login = await anyio.to_thread.run_sync(_login, repository.partition("/")[0])
    try:
        with engine_errors(f"pushing to {repository}"), anyio.fail_after(_PUSH_SECONDS):
            await engine.client.images.tag(image.reference, repository, tag=tag)
            progress = await engine.client.images.push(repository, tag=tag, auth=login)
    finally:
        await remove_image(engine, f"{repository}:{tag}")
    for item in reversed(progress):
        if digest := re.search(r"digest: (sha256:[0-9a-f]{64})", item.get("status", "")):
            return replace(image, reference=f"{repository}@{digest[1]}")
    raise SandboxError(f"pushing to {repository}: the engine broke off before it named a digest")


def _login(registry: str) -> dict[str, Any]:
    """What `docker login` or a credential helper has for this registry. Read each time: tokens expire."""
    from docker.auth import load_config
    from docker.errors import DockerException

    try:
        found = load_config().resolve_authconfig(registry) or {}
    except DockerException as error:
        raise EngineUnavailable(f"cannot read the login for {registry}: {error}") from error
    return {name.lower(): value for name, value in found.items() if value}
