"""What can be checked with no cluster: the objects that we send, and how we read the answers."""

import subprocess
import sys
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from calibforge_sandbox.backend import ContainerSpec, Image
from calibforge_sandbox.kubernetes.checks import PERMISSIONS, check_cluster
from calibforge_sandbox.kubernetes.manifest import pod_manifest
from calibforge_sandbox.kubernetes.placement import larger_than_quota
from calibforge_sandbox.kubernetes.pod import fate
from calibforge_sandbox.kubernetes.policies import SHIPPED, open_policy
from calibforge_sandbox.network import NOT_PUBLIC, NetworkRules
from calibforge_sandbox.settings import KubernetesSettings, SandboxSettings

DEPLOY = Path(__file__).parents[2] / "deploy/kubernetes"
EDGES = [int(edge) + step for net in NOT_PUBLIC for edge in (net[0], net[-1]) for step in (-1, 0, 1)]
addresses = st.ip_addresses() | st.sampled_from([edge for edge in EDGES if 0 <= edge < 2**128]).map(
    ip_address
)
networks = st.builds(lambda host, bits: ip_network((host, bits), strict=False), addresses, st.integers(0, 32))


def lets_out(policy, address):
    """On ports other than DNS's."""
    blocks = [
        peer["ipBlock"] for rule in policy["spec"]["egress"] if "ports" not in rule for peer in rule["to"]
    ]
    return any(
        address in ip_network(block["cidr"])
        and not any(address in ip_network(net) for net in block.get("except", []))
        for block in blocks
    )


@given(st.lists(networks, max_size=3), st.lists(networks, max_size=3), st.lists(addresses, min_size=10))
def test_the_policy_permits_what_the_firewall_does(allowed, private, targets):
    rules = NetworkRules(tuple(allowed), (*NOT_PUBLIC, *private))
    policy = open_policy(rules, ["10.0.0.10"])
    assert all(rule["to"] for rule in policy["spec"]["egress"])
    for address in [*targets, *(net[0] for net in allowed + private)]:
        if not getattr(address, "ipv4_mapped", None):
            assert lets_out(policy, address) == rules.permits(str(address))


def test_a_policy_is_named_after_its_rules():
    one, two = ip_network("10.1.0.0/16"), ip_network("10.2.0.0/16")
    names = [
        open_policy(NetworkRules(allowed, NOT_PUBLIC), [])["metadata"]["name"]
        for allowed in [(one, two), (two, one), (one,)]
    ]
    assert names[0] == names[1] != names[2]


def test_a_pod_gets_no_token_and_the_config_cannot_relabel_it():
    spec = ContainerSpec(Image("lab.test/a@sha256:0"), 2, 1000, 64, {}, network=False)
    settings = KubernetesSettings(labels={"calibforge.network": "probe", "team": "rl"}, cpu_request=0.25)
    pod = pod_manifest("name", spec, {"calibforge.network": "closed"}, settings)
    assert pod["metadata"]["labels"].items() >= {"calibforge.network": "closed", "team": "rl"}.items()
    assert pod["spec"]["automountServiceAccountToken"] is pod["spec"]["enableServiceLinks"] is False
    resources = pod["spec"]["containers"][0]["resources"]
    assert (resources["requests"]["cpu"], resources["limits"]["cpu"]) == ("500m", "2000m")


@pytest.mark.parametrize(
    ("requested", "limited", "hopeless"),
    [
        ("pods=1", "pods=2", False),
        ("pods=1", "pods=0", True),
        ("limits.cpu=1500m,pods=1", "limits.cpu=1,pods=1k", True),
        ("limits.memory=1Gi", "limits.memory=1024Mi", False),
        ("limits.memory=1Gi", "limits.memory=1G", True),
        ("limits.memory=2Gi", "limits.memory=4e9", False),
    ],
)
def test_a_full_quota_is_told_from_one_that_is_too_small(requested, limited, hopeless):
    refusal = f"exceeded quota: q, requested: {requested}, used: {limited}, limited: {limited}"
    assert larger_than_quota(refusal) == hopeless


@pytest.mark.parametrize(
    ("phase", "state", "expected"),
    [
        ("Pending", {"waiting": {"reason": "ContainerCreating"}}, None),
        ("Running", {"running": {}}, None),
        ("Pending", {"waiting": {"reason": "ErrImagePull", "message": "denied"}}, "ErrImagePull: denied"),
        ("Failed", {"terminated": {"reason": "OOMKilled"}}, "OOMKilled"),
        ("Failed", {"terminated": {"exitCode": 1}}, "its container stopped"),
        ("Unknown", {"running": {}}, "it is Unknown"),
    ],
)
def test_the_fate_of_a_pod(phase, state, expected):
    assert (
        fate({"metadata": {}, "status": {"phase": phase, "containerStatuses": [{"state": state}]}})
        == expected
    )


def test_doctor_asks_for_what_the_manifests_give():
    [role] = [
        item for item in yaml.safe_load_all((DEPLOY / "rbac.yaml").read_text()) if item["kind"] == "Role"
    ]
    granted = {(*rule["apiGroups"], *rule["resources"]): tuple(rule["verbs"]) for rule in role["rules"]}
    assert granted == PERMISSIONS | {("", "namespaces"): ("get",)}
    policies = yaml.safe_load_all((DEPLOY / "policies.yaml").read_text())
    assert tuple(policy["metadata"]["name"] for policy in policies) == SHIPPED


@pytest.mark.parametrize("registry", [None, "https://lab.test/a", "lab.test", "lab.test/a:latest"])
def test_a_cluster_needs_a_repository(registry):
    with pytest.raises(ValidationError, match="registry"):
        SandboxSettings(backend="kubernetes", kubernetes={"registry": registry})


@pytest.mark.parametrize("text", [None, "", "users: [{token: hunter2"])
async def test_an_unusable_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    if text is not None:
        (tmp_path / "config").write_text(text)
    [(_, problem)] = await check_cluster(SandboxSettings(kubernetes={"kubeconfig": tmp_path / "config"}))
    assert f"cannot use the kubeconfig {tmp_path}" in problem and "hunter2" not in problem


def test_without_the_extra_the_error_says_how_to_install_it():
    program = """if True:
        import sys, anyio
        sys.modules["kubernetes_asyncio"] = sys.modules["docker"] = None
        from calibforge_sandbox.kubernetes.checks import SandboxSettings, check_cluster
        print(anyio.run(check_cluster, SandboxSettings(kubernetes={"kubeconfig": "absent"})))
    """
    assert "calibforge[kubernetes]" in subprocess.check_output([sys.executable, "-c", program], text=True)
