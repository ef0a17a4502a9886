"""The same network rules on every back end. Each address here is a server of the testbed's own."""

import anyio
import pytest

from tests.engines.live.testbed import TESTBED
from tests.sandbox.support import built_task, output
from tests.tasks import PREBUILT, make_task

HOSTS = {"public.test", "203.0.113.10", "mirror.test", "private.test", "10.96.0.11", "10.95.0.1"}
OPEN = {"public.test", "203.0.113.10", "mirror.test"}
NETWORKED = {"task.toml": PREBUILT.replace("no-network", "public")}


@pytest.fixture
def sandbox_settings(sandbox_settings):
    return sandbox_settings.model_copy(update={"allow_hosts": ("mirror.test",)})


def survey(hosts):
    fetch = "curl -sf -m 5 $host | grep -q hello && echo $host"
    return f"for host in {' '.join(sorted(hosts))}; do {{ {fetch}; }} & done; wait"


async def reached(sandbox, hosts=HOSTS):
    return set((await output(await sandbox.shell(), survey(hosts))).split())


async def test_every_server_answers_outside_a_sandbox():
    done = await anyio.run_process(["bash", "-c", survey(HOSTS)], cwd=TESTBED)
    assert set(done.stdout.decode().split()) == HOSTS


async def test_a_sandbox_reaches_public_and_allowed_hosts_only(sandboxes):
    async with sandboxes.open(make_task(NETWORKED)) as sandbox, sandboxes.open(make_task()) as closed:
        assert await reached(sandbox) == OPEN
        assert await reached(closed) == set()


async def test_sandboxes_do_not_reach_each_other(sandboxes):
    async with sandboxes.open(make_task(NETWORKED)) as server, sandboxes.open(make_task(NETWORKED)) as client:
        serve = "echo hello > index.html; python3 -m http.server 80 & hostname -I | cut -d' ' -f1"
        address = await output(await server.shell(), serve)
        await output(
            await server.shell(), f"curl -s --retry 30 --retry-delay 1 --retry-connrefused {address}"
        )
        assert await reached(client, {address, "public.test"}) == {"public.test"}


async def test_the_network_changes_between_phases(sandboxes):
    config = NETWORKED["task.toml"] + '[agent]\nnetwork_mode = "no-network"\n'
    async with sandboxes.open(make_task({"task.toml": config})) as sandbox:
        assert await reached(sandbox) == set()
        await sandbox.use_network("public")
        assert await reached(sandbox) == OPEN


async def test_a_build_has_the_same_rules(sandboxes):
    async with sandboxes.open(built_task(f"RUN ({survey(HOSTS)}) > /reached")) as sandbox:
        assert set((await output(await sandbox.shell(), "cat /reached")).split()) == OPEN
