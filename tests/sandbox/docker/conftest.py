"""Tests that look at the Docker engine itself."""

import json

import pytest

from calibforge_sandbox.backend import OWNER_LABEL


@pytest.fixture(autouse=True)
def needs_docker(sandbox_settings):
    if sandbox_settings.backend != "docker":
        pytest.skip("the configured back end is not Docker")


@pytest.fixture
def owned(sandboxes):
    """Lists an owner's containers and images, untagged and intermediate ones included."""

    async def listing(owner):
        client, label = sandboxes.backend.engine.client, {"label": [f"{OWNER_LABEL}={owner}"]}
        return (
            await client.containers.list(all=True, filters=json.dumps(label)),
            await client.images.list(filters=label),
        )

    return listing
