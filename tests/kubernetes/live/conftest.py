import pytest

from tests.kubernetes.live.cluster import no_pod_is_left


@pytest.fixture(autouse=True)
async def clean_namespace():
    yield
    await no_pod_is_left()
