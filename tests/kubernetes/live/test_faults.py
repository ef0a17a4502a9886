"""What the cluster does to a pod is an error to retry. It never looks like a command that failed."""

from contextlib import asynccontextmanager

import anyio
import pytest

from calibforge_sandbox.errors import SandboxError
from calibforge_sandbox.verifier.grading import open_attempt
from tests.engines.live.testbed import TESTBED, frozen
from tests.kubernetes.live.cluster import SPARE_NODE, kubectl, pods, sandboxes_with
from tests.sandbox.support import built_task, output, say
from tests.tasks import SOLVE, make_task


async def delete(name):
    await kubectl("delete", "pod", name, "--wait=false")


async def evict(name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    await kubectl(
        "create", f"--raw=/api/v1/namespaces/calibforge/pods/{name}/eviction", "-f-", stdin=eviction
    )


@pytest.mark.parametrize("blow", [delete, evict])
async def test_a_pod_that_ends_during_its_tests_gives_no_verdict(sandboxes, blow):
    slow = {"tests/test_outputs.py": "import time\ndef test_slow():\n    time.sleep(100)\n"}
    async with open_attempt(sandboxes, make_task(slow)) as attempt:
        await output(attempt.shell, SOLVE)
        await blow((await pods())[0]["metadata"]["name"])
        with pytest.raises(SandboxError, match=r"is gone: (it was deleted|Eviction)"):
            await attempt.grade()


async def test_the_deadline_ends_a_pod(sandbox_settings, owner):
    async with (
        sandboxes_with(sandbox_settings, owner, deadline_sec=30) as sandboxes,
        sandboxes.open(make_task()) as sandbox,
    ):
        with pytest.raises(SandboxError, match="is gone"):
            await say(await sandbox.shell(), "sleep 999", 200)
        await kubectl(
            "wait", "pods", "-l!calibforge.probe", "--for=jsonpath={.status.reason}=DeadlineExceeded"
        )


async def test_a_lost_node_is_noticed_without_waiting_for_the_command(sandbox_settings, owner):
    async with (
        sandboxes_with(sandbox_settings, owner, **SPARE_NODE) as sandboxes,
        sandboxes.open(make_task()) as sandbox,
    ):
        with frozen("kubelet-n2", "containerd-n2"), pytest.raises(SandboxError, match=r"was cut|is gone"):
            await say(await sandbox.shell(), "sleep 9999", 9999)
    await kubectl("wait", "node/n2", "--for=condition=Ready", "--timeout=60s")


@asynccontextmanager
async def relay():
    """A port that leads to the API server, and a function that drops all its connections."""
    scopes = []

    async def carry(source, target):
        async for data in source:
            await target.send(data)

    async def connection(client):
        async with client, await anyio.connect_tcp("10.95.0.1", 6443) as server:
            try:
                async with anyio.create_task_group() as group:
                    scopes.append(group.cancel_scope)
                    group.start_soon(carry, client, server)
                    group.start_soon(carry, server, client)
            except* anyio.BrokenResourceError:
                pass

    async with (
        await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
        anyio.create_task_group() as group,
    ):
        group.start_soon(listener.serve, connection)
        yield (
            listener.extra(anyio.abc.SocketAttribute.local_port),
            lambda: [scope.cancel() for scope in scopes],
        )
        group.cancel_scope.cancel()


async def test_a_cut_stream_is_an_error_though_the_pod_lives(sandbox_settings, owner, tmp_path):
    async with relay() as (port, cut):
        config = (TESTBED / "daemon.yaml").read_text()
        through_relay = f'"https://127.0.0.1:{port}", tls-server-name: kubernetes'
        (tmp_path / "config").write_text(config.replace('"https://10.95.0.1:6443"', through_relay))
        async with (
            sandboxes_with(sandbox_settings, owner, kubeconfig=tmp_path / "config") as sandboxes,
            sandboxes.open(make_task()) as sandbox,
        ):
            shell = await sandbox.shell()
            cut()
            with pytest.raises(SandboxError, match="was cut"):
                await say(shell, "sleep 5")


async def test_a_failed_pull_is_retried_on_another_node(sandbox_settings, owner):
    task = built_task(f"ENV NEW={owner}")
    hosts = TESTBED / "n2/hosts/127.0.0.1:5000"
    async with sandboxes_with(sandbox_settings, owner, tolerations=SPARE_NODE["tolerations"]) as sandboxes:
        await sandboxes.backend.check()
        hosts.mkdir()
        (hosts / "hosts.toml").write_text('server = "http://10.96.0.10"\n[host."http://10.96.0.10"]\n')
        await kubectl("cordon", "n1")
        try:
            with pytest.raises(SandboxError, match=r"on node n2: (ErrImagePull|ImagePullBackOff)"):
                async with sandboxes.open(task):
                    pass
            await kubectl("uncordon", "n1")
            for _ in range(3):
                async with sandboxes.open(task) as sandbox:
                    assert await output(await sandbox.shell(), "echo $NEW") == owner
        finally:
            (hosts / "hosts.toml").unlink()
            hosts.rmdir()
            await kubectl("uncordon", "n1")
