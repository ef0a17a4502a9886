import anyio
import pytest

from calibforge_sandbox.backend import ContainerSpec
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.errors import SandboxError
from tests.engines.live.testbed import eventually
from tests.kubernetes.live.cluster import kubectl, pods, quota, sandboxes_with
from tests.sandbox.support import each, graded
from tests.tasks import PREBUILT, SOLVE, make_task


async def test_a_pending_pod_is_waited_for(sandboxes):
    async def solve():
        assert (await graded(sandboxes, make_task(), SOLVE)).outcome == "pass"

    await sandboxes.backend.check()
    await kubectl("cordon", "n1")
    async with anyio.create_task_group() as group:
        try:
            group.start_soon(solve)
            await eventually(pods)
            # Longer than one watch lasts.
            await anyio.sleep(25)
            assert [pod["status"]["phase"] for pod in await pods()] == ["Pending"]
        finally:
            await kubectl("uncordon", "n1")


async def test_a_pod_that_fits_no_node_says_so_in_the_end(sandbox_settings, owner):
    async with sandboxes_with(sandbox_settings, owner, stall_sec=15) as sandboxes:
        with pytest.raises(SandboxError, match=r"no pod has started for 15 s.*Insufficient memory"):
            await graded(sandboxes, make_task({"task.toml": PREBUILT + "memory_mb = 100_000_000\n"}))


async def test_a_pod_larger_than_the_quota_does_not_wait(sandboxes):
    async with quota("limits.memory=1Gi"):
        with pytest.raises(SandboxError, match="exceeded quota"):
            await graded(sandboxes, make_task({"task.toml": PREBUILT + "memory_mb = 1500\n"}))


async def test_pods_that_wait_for_others_leave_them_room(sandboxes):
    backend, finished = sandboxes.backend, []
    image = await backend.pull(BASE_IMAGE)

    async def draft(number):
        async with backend.start(ContainerSpec(image, 1, 128, 64, {}, network=False, waits_for_others=True)):
            finished.append((await graded(sandboxes, make_task(), SOLVE)).outcome)

    await backend.check()
    async with quota("pods=3"):
        await each({number: number for number in range(4)}, draft)
    assert finished == ["pass"] * 4
