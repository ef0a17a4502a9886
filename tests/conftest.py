import os
import secrets
import signal
import tomllib
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from calibforge_sandbox.sandbox import open_sandboxes
from calibforge_sandbox.settings import SandboxSettings

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis_settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def sandbox_settings():
    """Docker, unless CALIBFORGE_TEST_CONFIG names a config whose [sandbox] table says otherwise."""
    config = os.environ.get("CALIBFORGE_TEST_CONFIG")
    return SandboxSettings(**tomllib.loads(Path(config).read_text())["sandbox"] if config else {})


@pytest.fixture
def owner():
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
async def sandboxes(sandbox_settings, owner):
    async with open_sandboxes(sandbox_settings, owner) as pool:
        yield pool
        await pool.images.sweep()
