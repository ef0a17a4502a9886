"""Reaching an engine over ssh and TLS. scripts/test-remote-engine runs these."""

import shutil
from contextlib import AsyncExitStack

import anyio
import psutil
import pytest

from calibforge_sandbox.backend import STDOUT, ContainerSpec
from calibforge_sandbox.docker.engine import connect
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.errors import EngineUnavailable, SandboxError
from calibforge_sandbox.sandbox import open_sandboxes
from calibforge_sandbox.settings import SandboxSettings
from tests.engines.live.testbed import TESTBED
from tests.sandbox.support import graded, say
from tests.tasks import SOLVE, make_task


def tunnels():
    return [child for child in psutil.Process().children() if child.name() == "ssh"]


async def test_more_streams_than_sshd_allows_sessions(sandboxes):
    spec = ContainerSpec(await sandboxes.backend.pull(BASE_IMAGE), 1, 256, 256, {}, network=False)
    async with sandboxes.backend.start(spec) as container, AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(container.exec(["cat"], "")) for _ in range(15)]
        for stream in streams:
            await stream.send(b"x")
            assert await stream.receive() == (STDOUT, b"x")


async def test_a_dropped_tunnel_is_an_error_and_then_mends(owner):
    async with open_sandboxes(SandboxSettings(docker_host="ssh://engine"), owner) as sandboxes:
        assert sandboxes.backend.engine.storage is None
        async with sandboxes.open(make_task()) as sandbox:
            [tunnel] = tunnels()
            tunnel.kill()
            with pytest.raises(SandboxError):
                await say(await sandbox.shell(), "sleep 5")
        assert (await graded(sandboxes, make_task(), SOLVE)).outcome == "pass"
        await sandboxes.images.sweep()
    assert not tunnels()


async def test_an_ssh_address_may_come_from_a_docker_context(monkeypatch):
    create = ["docker", "context", "create", "remote", "--docker", "host=ssh://lab@127.0.0.1:2222"]
    await anyio.run_process(create, check=False)
    monkeypatch.setenv("DOCKER_CONTEXT", "remote")
    async with connect(None) as engine:
        assert engine.info["ServerVersion"] and tunnels()


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("ssh://nobody@engine", "Permission denied"),
        ("ssh://localhost:2222", "Host key verification failed"),
        ("ssh://engine/run/absent.sock", "open failed"),
        ("tcp://localhost:2376", "CERTIFICATE_VERIFY_FAILED"),
    ],
)
async def test_a_refused_connection_names_its_cause(address, cause):
    with pytest.raises(EngineUnavailable, match=cause):
        async with connect(address):
            pass


async def test_an_engine_that_another_authority_signed_is_refused(monkeypatch, tmp_path):
    shutil.copytree(TESTBED / "tls", tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "cert.pem", tmp_path / "ca.pem")
    monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path))
    with pytest.raises(EngineUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
        async with connect("tcp://127.0.0.1:2376"):
            pass
