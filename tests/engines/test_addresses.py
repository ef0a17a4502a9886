from pathlib import Path

import pytest

from calibforge_sandbox.docker.engine import connect
from calibforge_sandbox.docker.ssh import ssh_command
from calibforge_sandbox.errors import EngineUnavailable


@pytest.mark.parametrize(
    ("address", "socket", "destination"),
    [
        ("ssh://lab", "/var/run/docker.sock", "ssh://lab"),
        ("ssh://ann@lab:2222/", "/var/run/docker.sock", "ssh://ann@lab:2222"),
        ("ssh://lab/run/podman/podman.sock", "/run/podman/podman.sock", "ssh://lab"),
    ],
)
def test_an_ssh_address_names_a_socket_to_forward(address, socket, destination):
    assert ssh_command(address, Path("/local"))[-4:-1] == [f"-L/local:{socket}", "--", destination]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("ssh://ann:hunter2@lab.invalid", "with no password"),
        ("ssh://", "HOST"),
        ("lab.invalid:2376", "scheme"),
    ],
)
async def test_a_bad_address_is_explained(address, cause):
    with pytest.raises(EngineUnavailable, match=cause) as caught:
        async with connect(address):
            pass
    assert "hunter2" not in str(caught.value)


async def test_a_missing_ssh_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EngineUnavailable, match="needs the ssh program"):
        async with connect("ssh://lab.invalid"):
            pass
