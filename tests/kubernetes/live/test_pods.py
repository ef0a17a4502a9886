import re

import anyio
import pytest

from calibforge_sandbox.backend import OWNER_LABEL
from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.sandbox import open_sandboxes
from calibforge_sandbox.settings import SandboxSettings
from tests.engines.live.testbed import TESTBED
from tests.kubernetes.live.cluster import SPARE_NODE, kubectl, pods, sandboxes_with
from tests.sandbox.support import built_task, output
from tests.tasks import BUILT, PREBUILT, make_task


async def test_a_pod_carries_the_task_and_the_config(sandbox_settings, owner):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "other"}}
    await kubectl("apply", "--filename=-", stdin=runtime | {"handler": "other"})
    config = PREBUILT + 'cpus = 0.5\nmemory_mb = 256\nenv = { A = "a", B = "$(A) $$" }\n'
    options = SPARE_NODE | {"runtime_class": "other", "labels": {"team": "rl"}, "cpu_request": 1}
    async with (
        sandboxes_with(sandbox_settings, owner, **options) as sandboxes,
        sandboxes.open(make_task({"task.toml": config})) as sandbox,
    ):
        [pod] = await pods(f"!calibforge.probe,team=rl,{OWNER_LABEL}={owner}")
        spec, shell = pod["spec"], await sandbox.shell()
        assert (spec["nodeName"], spec["runtimeClassName"], spec["activeDeadlineSeconds"]) == (
            "n2",
            "other",
            43200,
        )
        [container] = spec["containers"]
        assert re.fullmatch(r"127\.0\.0\.1:5000/calibforge@sha256:\w{64}", container["image"])
        assert container["resources"]["limits"].items() >= {"cpu": "500m", "memory": "256Mi"}.items()
        assert container["resources"]["requests"].items() >= {"cpu": "500m", "memory": "26Mi"}.items()
        assert await output(shell, '! test -e /run/secrets && echo "$B"') == "$(A) $$"


async def test_an_image_is_built_once_even_across_a_restart(sandbox_settings, owner):
    task, seen = built_task("RUN cat /proc/sys/kernel/random/uuid > /built"), []
    for _ in range(2):
        async with open_sandboxes(sandbox_settings, owner) as sandboxes:
            await sandboxes.images.sweep(keep=[task])
            async with sandboxes.open(task) as sandbox:
                seen.append((sandbox.image.reference, await output(await sandbox.shell(), "cat /built")))
    assert seen[0] == seen[1]


async def test_users_are_what_docker_makes_of_them(sandboxes, owner):
    steps = ("RUN useradd -m -u 1500 -G audio,video ann", "USER ann")
    task = built_task(*steps, changes={"task.toml": BUILT})
    users = (None, "root", "ann", "1500", "ann:audio", "4242", "4242:4343", "nobody")

    async def identities(pool):
        async with pool.open(task) as sandbox:
            who = "id -u; id -g; id -G; echo $HOME; grep CapEff /proc/self/status; stat -c %u /proc/1"
            return [await output(await sandbox.shell(user), who) for user in users]

    async with open_sandboxes(SandboxSettings(), owner) as docker:
        assert await identities(sandboxes) == await identities(docker)
    async with sandboxes.open(task) as sandbox:
        with pytest.raises(SandboxError, match="unable to find user bob"):
            await sandbox.shell("bob")


async def test_a_cancelled_start_leaves_no_pod(sandboxes):
    await sandboxes.backend.check()
    for seconds in (0.01, 0.1, 0.5, 1.5):
        with anyio.move_on_after(seconds):
            async with sandboxes.open(make_task()):
                await anyio.sleep_forever()
    assert all("deletionTimestamp" in pod["metadata"] for pod in await pods())


async def test_a_rotated_token_is_picked_up(sandbox_settings, owner, tmp_path):
    config = tmp_path / "config"
    good = (TESTBED / "daemon.yaml").read_text()
    config.write_text(re.sub(r"token: [^}]+", "token: expired", good))
    async with sandboxes_with(sandbox_settings, owner, kubeconfig=config) as sandboxes:
        with pytest.raises(SandboxError, match="rejects the kubeconfig's login"):
            await sandboxes.backend.check()
        config.write_text(good)
        await sandboxes.backend.check()


async def test_a_registry_that_refuses_the_push_is_named(sandboxes, monkeypatch, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with pytest.raises(SandboxError, match=r"pushing to 127\.0\.0\.1:5000/calibforge: .*auth"):
        async with sandboxes.open(make_task()):
            pass
