"""A cluster that is not set up as it should be: the refusal, and what `doctor` says."""

import re

import anyio
import pytest

from calibforge_sandbox.errors import EngineUnavailable
from calibforge_sandbox.kubernetes.checks import check_cluster
from calibforge_sandbox.sandbox import open_sandboxes
from tests.engines.live.testbed import TESTBED, frozen
from tests.kubernetes.live.cluster import SPARE_NODE, changed, created, kubectl, sandboxes_with
from tests.sandbox.support import graded, say
from tests.tasks import PREBUILT, SOLVE, make_task


async def problem(settings):
    *passed, (name, last) = await check_cluster(settings)
    assert not any(problem for _, problem in passed)
    return last and f"{name}: {last}"


async def test_the_shipped_manifests_are_enough(sandbox_settings):
    assert await problem(sandbox_settings) is None


async def test_a_cluster_that_ignores_policies_is_refused(sandbox_settings, owner):
    with frozen("enforcer"):
        await anyio.run_process(["nft", "delete", "table", "ip", "policies"])
        async with open_sandboxes(sandbox_settings, owner) as sandboxes:
            with pytest.raises(EngineUnavailable, match=r"does not enforce.*allow_unenforced_network"):
                await graded(sandboxes, make_task())
        async with sandboxes_with(sandbox_settings, owner, allow_unenforced_network=True) as sandboxes:
            assert (await graded(sandboxes, make_task(), SOLVE)).outcome == "pass"


async def test_rules_that_let_pods_reach_each_other_are_refused(sandbox_settings):
    settings = sandbox_settings.model_copy(update={"allow_hosts": ("10.98.0.0/16",)})
    assert "a pod with network reached another" in await problem(settings)


async def test_nodes_with_public_addresses_must_be_listed(sandbox_settings):
    settings = changed(sandbox_settings, private_networks=(), **SPARE_NODE)
    assert "a node has the public address 198.51.100.2" in await problem(settings)


async def test_a_public_range_of_the_cluster_can_be_blocked(sandbox_settings, owner):
    task = make_task({"task.toml": PREBUILT.replace("no-network", "public")})
    async with (
        sandboxes_with(sandbox_settings, owner, private_networks=("203.0.113.0/24",)) as sandboxes,
        sandboxes.open(task) as sandbox,
    ):
        assert "Failed to connect" in (await say(await sandbox.shell(), "curl -m 5 public.test")).output


async def test_a_policy_deleted_during_a_run_stops_work_until_it_is_back(sandboxes, sandbox_settings):
    await sandboxes.backend.check()
    await kubectl("delete", "networkpolicy", "calibforge-deny-all")
    try:
        with pytest.raises(EngineUnavailable, match="lacks the NetworkPolicy calibforge-deny-all"):
            await sandboxes.backend.check()
        assert "deploy/kubernetes/policies.yaml" in await problem(sandbox_settings)
    finally:
        await kubectl("apply", "--kustomize=deploy/kubernetes")
    await sandboxes.backend.check()


async def test_doctor_names_a_policy_that_lets_more_through(sandbox_settings):
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "anything"}}
    await kubectl("create", "-f-", stdin=policy | {"spec": {"podSelector": {}, "egress": [{}]}})
    try:
        assert "anything may let sandboxes out" in await problem(sandbox_settings)
    finally:
        await kubectl("delete", "networkpolicy", "anything")


async def test_doctor_names_a_wrong_namespace_and_missing_permissions(sandbox_settings, tmp_path):
    assert (await problem(changed(sandbox_settings, namespace="other"))).startswith("namespace other: ")
    async with (
        created("serviceaccount", "reader"),
        created("role", "reader", "--verb=get,list,watch", "--resource=pods,namespaces"),
        created("rolebinding", "reader", "--role=reader", "--serviceaccount=calibforge:reader"),
    ):
        token = (await kubectl("create", "token", "reader")).strip()
        config = re.sub(r"token: [^}]+", f"token: {token}", (TESTBED / "daemon.yaml").read_text())
        (tmp_path / "config").write_text(config)
        found = await problem(changed(sandbox_settings, kubeconfig=tmp_path / "config"))
    assert found.startswith("RBAC: this login may not create pods, patch pods, delete pods, create pods/exec")
