"""Makes the base image, unless it exists."""

from calibforge.cli.common import run_async
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.sandbox import open_sandboxes
from calibforge_sandbox.settings import SandboxSettings


async def main():
    async with open_sandboxes(SandboxSettings(), "tests") as sandboxes:
        await sandboxes.backend.pull(BASE_IMAGE)


if __name__ == "__main__":
    run_async(main)
