from contextlib import AsyncExitStack

import anyio
import pytest

from calibforge_sandbox.errors import BuildFailed, EngineUnavailable, SandboxError
from calibforge_sandbox.sandbox import open_sandboxes
from calibforge_sandbox.verifier.grading import open_attempt
from tests.sandbox.support import built_task, each, output
from tests.tasks import BUILT, PREBUILT, make_task


async def test_limits_reach_the_engine(sandboxes, owner, owned):
    async with sandboxes.open(make_task()):
        [container], _ = await owned(owner)
        details = await container.show()
    host = details["HostConfig"]
    assert (host["PidsLimit"], host["Memory"], host["MemorySwap"]) == (1024, 2048 << 20, 2048 << 20)
    assert host["NetworkMode"] == "none" and not host["Privileged"] and details["Mounts"] == []
    assert await owned(owner) == ([], [])


async def test_cancellation_at_any_moment_leaves_no_container(sandboxes, owner, owned):
    async def cancel_after(seconds):
        with anyio.move_on_after(seconds):
            async with open_attempt(sandboxes, make_task()) as attempt:
                await attempt.shell.run("sleep 999")

    await each({delay: delay for delay in (0, 0.01, 0.05, 0.2, 0.6, 2)}, cancel_after, at_once=6)
    assert await owned(owner) == ([], [])


async def test_a_sweep_takes_only_its_owners_things(sandboxes, sandbox_settings, owner, owned):
    kept, dropped = built_task("ENV A=1"), built_task("ENV A=2")
    async with AsyncExitStack() as stack:
        others = await stack.enter_async_context(open_sandboxes(sandbox_settings, f"{owner}-other"))
        stack.push_async_callback(others.images.sweep)
        theirs = await stack.enter_async_context(others.open(dropped))
        await sandboxes.images.get("kept", kept.config.environment, kept.environment)
        await stack.enter_async_context(sandboxes.open(dropped))
        assert list(map(len, await owned(owner))) == [1, 2]
        await sandboxes.images.sweep([kept])
        assert list(map(len, await owned(owner))) == [0, 1]
        assert list(map(len, await owned(f"{owner}-other"))) == [1, 1]
        assert await output(await theirs.shell(), "echo $A") == "2"
    await sandboxes.images.release(kept.name)
    assert await owned(owner) == ([], [])


async def test_failed_builds_leave_nothing_and_are_blamed_rightly(sandboxes, owner, owned):
    async def check(case):
        task, kind, message = case
        with pytest.raises(kind, match=message):
            async with sandboxes.open(task):
                pass

    # With the first layer cached, the time limit falls within the RUN step.
    await sandboxes.images.get("first layer", (bare := built_task("")).config.environment, bare.environment)
    claims_full = built_task("RUN echo No space left on device; exit 1")
    slow = built_task("RUN sleep 999", changes={"task.toml": BUILT + "build_timeout_sec = 6\n"})
    await each(
        {"claim": (claims_full, EngineUnavailable, "filled up"), "slow": (slow, BuildFailed, "within 6 s")},
        check,
    )
    await sandboxes.images.release("first layer")
    with anyio.fail_after(20):
        while await owned(owner) != ([], []):
            await anyio.sleep(0.2)


async def test_a_full_disk_is_blamed_on_neither_task_nor_solver(sandboxes, sandbox_settings, owner):
    if not sandboxes.backend.engine.storage:
        pytest.skip("the engine's disk is on another machine")
    full = sandbox_settings.model_copy(update={"min_free_gb": 1e9})
    async with open_sandboxes(full, owner) as pool:
        with pytest.raises(EngineUnavailable, match="disk"):
            async with pool.open(built_task("RUN echo x > /dev/full")):
                pass
        with pytest.raises(EngineUnavailable, match="disk"):
            async with open_attempt(pool, make_task()) as attempt:
                await attempt.grade()


async def test_an_attempt_that_lost_its_network_has_no_verdict(sandboxes, owner, owned):
    task = make_task({"task.toml": PREBUILT.replace("no-network", "public")})
    with pytest.raises(SandboxError):
        async with open_attempt(sandboxes, task) as attempt:
            for container in (await owned(owner))[0]:
                if (await container.show())["HostConfig"]["NetworkMode"] == "bridge":
                    await container.kill()
                    await container.wait()
            assert (await attempt.grade()).outcome == "fail"
