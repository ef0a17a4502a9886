"""Every address tried here belongs to a server that the test itself runs."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest
from aiohttp import web

from calibforge_sandbox.docker.containers import exec_output, running
from calibforge_sandbox.docker.firewall import Firewall
from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.sandbox import open_sandboxes
from calibforge_sandbox.verifier.grading import open_attempt
from tests.sandbox.support import built_task, output
from tests.tasks import make_task

PUBLIC = f'[environment]\ndocker_image = "{BASE_IMAGE}"\nnetwork_mode = "public"\n'
SERVE = "import socketserver as s, http.server as h; s.TCPServer(('', 80), h.SimpleHTTPRequestHandler).serve_forever()"
# Stand-ins for a link-local and a public address. They exist only on a private link between two of the
# test's own namespaces. The second is reserved for documentation.
LINK_LOCAL, OUTSIDE = "169.254.77.2", "203.0.113.2"


def reach(address):
    return f"curl -s -o /dev/null --noproxy '*' -m 20 http://{address}/"


def refused(address):
    return f"{{ {reach(address)}; [ $? = 7 ]; }}"


@dataclass
class Servers:
    neighbour: str
    """A container on the engine's bridge."""
    host: str
    """A listener of this process, on the bridge's own address."""


@pytest.fixture
async def servers(sandboxes, owner):
    engine = sandboxes.backend.engine
    await sandboxes.backend.pull(BASE_IMAGE)
    config = {"Image": BASE_IMAGE, "Cmd": ["python3", "-c", SERVE], "HostConfig": {"NetworkMode": "bridge"}}
    runner = web.AppRunner(web.Application())
    await runner.setup()
    async with running(engine, owner, config) as container:
        network = (await container.show())["NetworkSettings"]["Networks"]
        [bridge] = network.values()
        try:
            await web.TCPSite(runner, bridge["Gateway"], 0).start()
        except OSError:
            pytest.skip("the engine's bridge is not on this machine")
        found = Servers(bridge["IPAddress"], f"{bridge['Gateway']}:{runner.addresses[0][1]}")
        # Without the firewall, both answer.
        both = f"{reach(found.neighbour)} --retry 9 --retry-connrefused && {reach(found.host)}"
        await exec_output(container, ["sh", "-c", both])
        yield found
    await runner.cleanup()


@asynccontextmanager
async def allowing(settings, owner, *hosts):
    async with open_sandboxes(settings.model_copy(update={"allow_hosts": hosts}), owner) as pool:
        yield pool


async def test_private_addresses_are_blocked_and_root_cannot_change_that(sandboxes, servers):
    async with sandboxes.open_draft() as sandbox:
        shell = await sandbox.shell("root")
        await output(shell, f"{refused(servers.neighbour)} && {refused(servers.host)}")
        raw = "python3 -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)'"
        for escape in ("nft flush ruleset", "ip link set eth0 down", raw):
            assert "not permitted" in (await shell.run(escape)).output
        await output(shell, refused(servers.neighbour))


async def test_allowed_hosts_are_reachable_only_in_phases_with_network(sandbox_settings, owner, servers):
    def task(agent, verifier, check):
        phases = f'[agent]\nnetwork_mode = "{agent}"\n[verifier]\nnetwork_mode = "{verifier}"\n'
        script = f"#!/bin/bash\n{check}; echo $((!$?)) > /logs/verifier/reward.txt\n"
        return make_task({"task.toml": PUBLIC + phases, "tests/test.sh": script})

    allowed, blocked = reach(servers.neighbour), refused(servers.neighbour)
    async with allowing(sandbox_settings, owner, servers.neighbour) as pool:
        for agent, verifier, solving, grading in (
            ("public", "no-network", allowed, blocked),
            ("no-network", "public", blocked, allowed),
        ):
            async with open_attempt(pool, task(agent, verifier, grading)) as attempt:
                await output(attempt.shell, f"{solving} && {refused(servers.host)}")
                assert (await attempt.grade()).outcome == "pass"


async def test_builds_are_behind_the_same_firewall(sandbox_settings, owner, servers):
    task = built_task(f"RUN {reach(servers.neighbour)} && {refused(servers.host)} && touch /checked")
    async with allowing(sandbox_settings, owner, servers.neighbour) as pool, pool.open(task) as sandbox:
        assert (
            await output(await sandbox.shell(), "ls /checked /sys/class/net/*/address")
            == "/checked\n/sys/class/net/lo/address"
        )


async def test_public_addresses_are_reachable_and_link_local_ones_are_not(sandboxes, sandbox_settings, owner):
    engine = sandboxes.backend.engine
    await sandboxes.backend.pull(BASE_IMAGE)
    async with Firewall(engine, sandbox_settings, owner).gate() as gate:
        host = {"NetworkMode": gate.network_mode, "CapAdd": ["NET_ADMIN", "SYS_ADMIN"]}
        config = {"Image": BASE_IMAGE, "Cmd": ["sleep", "infinity"], "HostConfig": host}
        script = f"""set -e
            ip link set eth0 down
            unshare -n python3 -c "{SERVE}" &>/dev/null &
            until [[ $(readlink /proc/$!/ns/net) != $(readlink /proc/$$/ns/net) ]]; do sleep 0.05; done
            ip link add near type veth peer name far netns $!
            ip link set near up; nsenter -n -t $! ip link set far up
            for address in {LINK_LOCAL} {OUTSIDE}; do
                ip address add ${{address%2}}1/24 dev near; nsenter -n -t $! ip address add $address/24 dev far
            done
            {reach(OUTSIDE)} --retry 9 --retry-connrefused
            {refused(LINK_LOCAL)} || exit 1
            nft flush ruleset
            {reach(LINK_LOCAL)}
            echo proven"""
        async with running(engine, owner, config) as prober:
            assert await exec_output(prober, ["bash", "-c", script]) == "proven\n"
