"""Makes the base image on the host's engine, unless it is there. The testbed has no network to make it."""

import anyio

from calibforge_sandbox.backend import open_backend
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.settings import SandboxSettings


async def main() -> None:
    async with open_backend(SandboxSettings(), "testbed") as backend:
        await backend.pull(BASE_IMAGE)


if __name__ == "__main__":
    anyio.run(main)
