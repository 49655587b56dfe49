"""Ordering, capacity and matching, which need no server."""

import random

import pytest

from aegis.errors import BadInput
from aegis_fleet.cluster.capacity import Room, demands
from aegis_fleet.cluster.inputs import read_inputs
from aegis_fleet.cluster.inventory import Inventory, find_members
from aegis_fleet.cluster.ordering import order
from aegis_fleet.cluster.pods import pods_of
from fleet.cluster.crds import OPEN, crd
from fleet.cluster.rig import GPU, daemon, job, pod_spec, report, thing

RBAC = "rbac.authorization.k8s.io/v1"


def ordered(site, *bodies):
    site.write(*bodies)
    return order(read_inputs(site.file).manifests)


def operator(group, kind):
    """What a release file has."""
    name = kind.lower()
    rules = [{"apiGroups": [group], "resources": [f"{name}s/status"], "verbs": ["update"]}]
    rights = {"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "ServiceAccount", "name": name}]}
    hook = {"clientConfig": {"service": {"name": name}}, "rules": [{"apiGroups": [group]}]}
    return [
        crd(group, "v1", kind, OPEN),
        thing("ServiceAccount", name),
        thing("ClusterRole", name, RBAC, rules=rules),
        thing("ClusterRoleBinding", name, RBAC, **rights),
        daemon("Deployment", name, serviceAccountName=name),
        thing("Service", name, spec={"selector": {"app": name}}),
        thing("ValidatingWebhookConfiguration", name, "admissionregistration.k8s.io/v1", webhooks=[hook]),
    ]


def test_any_order_of_writing_gives_one_order_of_applying(site):
    workers = {"mpiReplicaSpecs": {"Worker": {"replicas": 2, "template": {"spec": pod_spec({GPU: 8})}}}}
    bodies = [
        *operator("nvidia.com", "ClusterPolicy"),
        thing("ClusterPolicy", "gpus", "nvidia.com/v1"),
        daemon("DaemonSet", "efa-device-plugin", priorityClassName="high"),
        thing("PriorityClass", "high", "scheduling.k8s.io/v1"),
        *operator("kubeflow.org", "MPIJob"),
        thing("MPIJob", "train", "kubeflow.org/v1", spec=workers),
        daemon("Deployment", "dashboard"),
    ]
    items = ordered(site, *bodies)
    for seed in range(3):
        shuffled = ordered(site, *random.Random(seed).sample(bodies, len(bodies)))
        assert [item.manifest.ref for item in shuffled] == [item.manifest.ref for item in items]
    assert {(item.manifest.ref.name.partition("s.")[0], item.step) for item in items} == {
        ("clusterpolicy", "drivers"),
        ("gpus", "drivers"),
        ("high", "plugins"),
        ("efa-device-plugin", "plugins"),
        ("mpijob", "operator"),
        ("train", "workload"),
        ("dashboard", "workload"),
    }
    waits = {item.manifest.kind: {n.on.kind for n in item.needs if n.until == "ready"} for item in items}
    assert waits["MPIJob"] == {"CustomResourceDefinition", "Deployment", "Service", "ValidatingWebhookConfiguration"}
    assert waits["ValidatingWebhookConfiguration"] == set(), "its server may need it to become ready"


def test_a_plugin_that_needs_a_gpu_job_is_a_cycle(site):
    with pytest.raises(BadInput, match=r"cycle: the plugins step needs .* depends on Job warm .* asks for devices"):
        ordered(site, daemon("DaemonSet", "device-plugin", after="batch/namespaces/ml/Job/warm"), job("warm", {GPU: 1}))


def test_a_step_that_is_given_holds_for_all_but_what_asks_for_devices(site):
    site.write(daemon("DaemonSet", "setup"), job("burn", {GPU: 1}), manifests=[{"path": "own.yaml", "step": "drivers"}])
    assert [item.step for item in order(read_inputs(site.file).manifests)] == ["drivers", "workload"]


def node(name, **labels):
    return {
        "metadata": {"name": name, "labels": labels},
        "status": {"allocatable": {GPU: "8", "cpu": "4", "pods": "9"}},
    }


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (job("j", {GPU: 4}, pods=4), None),
        (job("j", {GPU: 5}, pods=3), "can take 2 of its pods"),
        (job("j", {GPU: 1, "cpu": "4500m"}), "a has 4 cpu free, of 4.5 asked"),
        (job("j", {GPU: 8}, pods=2, nodeSelector={"zone": "x"}), "b does not match its selector"),
        (job("j", {GPU: 1}, initContainers=pod_spec({"cpu": 5})["containers"]), "4 cpu free, of 5 asked"),
    ],
)
def test_room(body, expected):
    shortage = Room([node("a", zone="x"), node("b")]).place(demands(body))
    assert shortage is None if expected is None else expected in shortage


def test_pods_are_counted_through_nested_templates():
    replicated = [{"replicas": 3, "template": {"spec": job("j", {GPU: 2}, pods=2)["spec"]}}]
    (pods,) = pods_of(thing("JobSet", "set", spec={"replicatedJobs": replicated}))
    assert (pods.count, pods.requests[GPU]) == (6, 2)


def test_a_report_finds_its_node_by_name_boot_id_or_address(tmp_path):
    nodes = [node(name) for name in ("ip-1.internal", "ip-2.internal", "ip-3.internal")]
    nodes[0]["status"]["nodeInfo"] = {"bootID": "known"}
    nodes[2]["status"]["addresses"] = [{"address": "192.0.2.3"}]
    reports = (report("ssh-alias", boot="known"), report("IP-2"), report("192.0.2.3"), report("gone"))
    members, absent = find_members(Inventory(tmp_path, reports), nodes)
    assert ([member.name for member in members], absent) == ([each["metadata"]["name"] for each in nodes], ["gone"])
    assert [member.lapse for member in members] == [None, *["has no boot id in its status"] * 2]
