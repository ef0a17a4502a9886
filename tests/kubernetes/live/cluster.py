"""The test cluster, as its administrator sees it. The code under test has only the shipped RBAC."""

import json
from contextlib import asynccontextmanager

import anyio

from calibforge_sandbox.sandbox import open_sandboxes
from tests.engines.live.testbed import eventually

SPARE_NODE = {
    "node_selector": {"kubernetes.io/hostname": "n2"},
    "tolerations": ({"key": "spare", "operator": "Exists"},),
}


async def kubectl(*arguments, stdin=None):
    done = await anyio.run_process(
        ["kubectl", *arguments], input=stdin and json.dumps(stdin).encode(), check=False
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


async def pods(selector="!calibforge.probe"):
    return json.loads(await kubectl("get", "pods", "--output=json", f"--selector={selector}"))["items"]


async def no_pod_is_left():
    async def none():
        return not await pods("")

    await eventually(none, 60)


@asynccontextmanager
async def created(kind, name, *options):
    await kubectl("create", kind, name, *options)
    try:
        yield
    finally:
        await kubectl("delete", kind, name)


@asynccontextmanager
async def quota(hard):
    async with created("quota", "small", f"--hard={hard}"):
        await kubectl("wait", "quota/small", "--for=jsonpath={.status.used}")
        yield


def changed(settings, **kubernetes):
    return settings.model_copy(update={"kubernetes": settings.kubernetes.model_copy(update=kubernetes)})


def sandboxes_with(settings, owner, **kubernetes):
    return open_sandboxes(changed(settings, **kubernetes), owner)
