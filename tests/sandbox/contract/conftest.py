"""What every back end must do. These tests use only the `sandboxes` fixture's public interface."""

import pytest

from tests.tasks import make_task


@pytest.fixture
async def shell(sandboxes):
    async with sandboxes.open(make_task()) as sandbox:
        yield await sandbox.shell()
