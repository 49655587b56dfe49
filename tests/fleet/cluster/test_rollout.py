"""apply and status, against a real API server, scheduler and controller manager."""

import signal
import subprocess
import time

import yaml

from fleet.cluster.crds import NUMBER, crd, keys
from fleet.cluster.rig import EFA, GPU, WORKLOAD, aegis, daemon, eventually, job, pod_spec, report, thing
from servers import AEGIS

PLUGINS = {"gpu": "example.com/gpu-plugin:1", "fabric": "example.com/efa-plugin:1"}


def queue(name, **fields):
    """A job that may have more pods than fit, so that some are always looking for a node."""
    body = job(name, {GPU: 8, EFA: 8}, **fields)
    body["metadata"]["annotations"] = {"aegis/all-at-once": "false"}
    return body


def test_no_workload_is_created_before_gpus_are_registered_and_a_second_apply_changes_nothing(cluster):
    cluster.write(job("own", {GPU: 1}, after="Job/train"), plugins=PLUGINS, workload=WORKLOAD)
    first = cluster.apply(code=3)
    assert first.steps["plugins"] == "waiting"
    assert [each["blocked_by"] for each in first.json["steps"]] == [None] * 3 + ["plugins"] * 5

    def plugin_pods():
        pods = [pod for pod in cluster.every("pods", namespace="kube-system") if "nodeName" in pod["spec"]]
        return len(pods) == 4 and pods

    for pod in eventually(plugin_pods):
        cluster.set_status(pod, phase="Running", conditions=[{"type": "Ready", "status": "True"}])
    eventually(lambda: cluster.run("status", "--json", code=3).steps["plugins"] == "pass")
    cluster.register(cluster.a)
    second = cluster.apply(code=3)
    assert second.detail("resources").endswith(f"the plan needs 2; {cluster.b} advertises no nvidia.com/gpu")
    assert second.detail("workload") == "by resources"
    assert (cluster.jobs(), cluster.validated()) == ({}, [])

    cluster.register(cluster.b)
    assert f"own is blocked by Job {cluster.namespace}/train" in cluster.apply(code=3).detail("workload")
    eventually(lambda: cluster.bound() == [cluster.a, cluster.b])
    container = cluster.pods()[0]["spec"]["containers"][0]
    env = {each["name"]: each.get("value") for each in container["env"]}
    assert container["resources"]["limits"] == {GPU: "8", EFA: "8"}
    assert (env["FI_PROVIDER"], env["PET_NNODES"], env["PET_NPROC_PER_NODE"]) == ("efa", "2", "8")
    assert "NCCL_SOCKET_IFNAME" not in env, "a pod does not have its host's interfaces"

    cluster.finish("train", 2)
    assert [change.partition(",")[0] for change in cluster.apply().json["changes"]] == [
        f"Job {cluster.namespace}/own: created"
    ]
    assert cluster.apply().json["changes"] == []
    assert {each["change"] for each in cluster.run("plan", "--json").json["objects"]} == {"none"}
    assert "workload   pass" in cluster.run("status").out


def test_no_pod_binds_to_an_unvalidated_node(cluster):
    stranger = f"{cluster.namespace}-stranger"
    for name in (cluster.c, stranger):
        cluster.join(name)
    cluster.register(cluster.a, cluster.b, cluster.c, stranger)
    cluster.checked(report(cluster.a), report(cluster.b, boot="earlier"), report(cluster.c, failing="xid"))
    either = [
        {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": op, "values": [cluster.a]}]}
        for op in ("In", "NotIn")
    ]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": either}}}
    cluster.write(queue("eager", pods=4, affinity=affinity))

    fabric = cluster.apply().detail("fabric")
    assert f"{cluster.b} has rebooted" in fabric
    assert f"{cluster.c} did not pass `aegis node check`: xid (fail)" in fabric

    def refusals():
        return [c for pod in cluster.pods() for c in pod["status"].get("conditions", ()) if c["status"] == "False"]

    eventually(lambda: len(refusals()) == 3)
    eventually(lambda: "3 node(s) didn't match Pod's node affinity/selector" in refusals()[0]["message"])
    assert cluster.bound() == cluster.validated() == [cluster.a]


def test_validation_lapses_on_a_reboot_even_while_aegis_is_not_running(cluster):
    cluster.register()
    cluster.write(queue("train", pods=3))
    cluster.apply()
    eventually(lambda: cluster.bound() == [cluster.a, cluster.b])

    def guarded():
        binding = {"metadata": {"name": "train-probe"}, "target": {"name": cluster.b}}
        path = f"/api/v1/namespaces/{cluster.namespace}/pods/train-probe/binding?dryRun=All"
        return "has rebooted" in cluster.api.ask("POST", path, binding).body

    cluster.reboot(cluster.b)
    eventually(guarded)
    (leaving,) = (pod for pod in cluster.pods() if pod["spec"].get("nodeName") == cluster.b)
    cluster.set_status(leaving, phase="Succeeded")
    eventually(lambda: "has rebooted since Aegis validated it" in str(cluster.pods()))
    assert cluster.bound() == [cluster.a]
    status = cluster.run("status", "--json")
    assert [node["validation"] for node in status.json["nodes"]] == ["valid", "lapsed"]
    assert cluster.validated() == [cluster.a, cluster.b], "status only reads"

    (change,) = cluster.apply().json["changes"]
    assert change.startswith(f"Node {cluster.b}: remove validated.")
    assert cluster.validated() == [cluster.a]

    cluster.checked(report(cluster.a), report(cluster.b), report(cluster.b, boot=f"{cluster.b}-boot-2"))
    assert len(cluster.apply().json["changes"]) == 1, "the running job is left as it is"
    eventually(lambda: cluster.bound() == [cluster.a, cluster.b])


def test_a_reboot_before_the_launch_blocks_the_gang(cluster):
    cluster.register()
    cluster.write(workload=WORKLOAD)
    cluster.reboot(cluster.a)
    ran = cluster.apply(code=1)
    assert (ran.steps["fabric"], ran.detail("workload"), cluster.jobs()) == ("fail", "by fabric", {})


def test_16_efas_asked_of_8_efa_nodes_are_caught_before_launch(cluster):
    cluster.register()
    cluster.write(workload=WORKLOAD | {"nics": 16})
    line = cluster.file.read_text().splitlines().index("  nics: 16") + 1
    assert cluster.run("plan", code=1).out == ""
    assert f"cluster.yaml:{line}: the workload asks for 16 EFAs, and a node has 8." in cluster.run("apply", code=1).err

    cluster.write(job("own", {GPU: 8, EFA: 16}))
    assert (
        f"own.yaml:1: Job {cluster.namespace}/own asks for 16 {EFA} in a pod, and a node has 8."
        in cluster.run("apply", code=1).err
    )
    cluster.write(job("own", {GPU: 8}, pods=3))
    assert f"asks for 24 {GPU} at once, and the inventory has 16." in cluster.run("apply", code=1).err
    assert cluster.untouched()

    cluster.checked(report(cluster.a, rails=16), report(cluster.b, rails=16))
    cluster.write(workload=WORKLOAD)
    assert f"{cluster.a} advertises 8 {EFA}, and its report has 16" in cluster.apply(code=1).detail("resources")
    assert cluster.jobs() == {}


def test_a_gang_is_refused_before_any_change_if_too_few_nodes_passed(cluster):
    cluster.checked(report(cluster.a), report(cluster.b, failing="ecc"))
    cluster.write(workload=WORKLOAD)
    assert "needs 2 nodes at once" in cluster.run("plan", code=1).err
    assert "has 1 to give" in cluster.run("apply", code=1).err
    assert cluster.untouched()


def test_a_gang_uses_tcp_only_where_that_was_accepted(cluster):
    alone = [report(name, fabric="tcp", rails=0) for name in (cluster.a, cluster.b)]
    cluster.checked(*alone)
    cluster.write(job("own", {GPU: 8}, pods=2))
    assert "own would use TCP" in cluster.run("plan").err
    cluster.write(workload=WORKLOAD)
    assert "the workload would use TCP" in cluster.run("plan", code=1).err
    cluster.checked(*(each.model_copy(update={"accepts_tcp": True}) for each in alone))
    assert "TCP" not in cluster.run("plan").err


def test_the_plan_says_how_to_pass_the_pinned_settings_to_an_mpijob_s_ranks(cluster):
    worker = {"replicas": 2, "template": {"spec": pod_spec({GPU: 8, EFA: 8})}}
    cluster.write(thing("MPIJob", "own", "kubeflow.org/v2beta1", spec={"mpiReplicaSpecs": {"Worker": worker}}))
    assert "Give mpirun: -x FI_PROVIDER=efa" in cluster.run("plan").err


def test_a_gang_waits_until_all_of_it_fits(cluster):
    cluster.write(job("second", {GPU: 8, EFA: 8}, pods=2), job("third", {GPU: 8, EFA: 8}, pods=2))
    cluster.register(cluster.a)
    assert "can take 1 of its pods" in cluster.apply(code=3).detail("workload")

    cluster.register(cluster.b)
    tenant = thing("Pod", cluster.namespace, spec=pod_spec({GPU: 1}, nodeName=cluster.b))
    tenant = cluster.call("POST", "/api/v1/namespaces/default/pods", tenant)
    assert f"can take 1 of its pods; {cluster.b} has 7 {GPU} free, of 8 asked" in cluster.apply(code=3).detail(
        "workload"
    )
    assert cluster.jobs() == {}

    cluster.set_status(tenant, phase="Succeeded")
    cluster.apply(code=3)
    assert cluster.jobs().keys() == {"second"}, "two gangs must not each get half"


def test_only_the_taints_of_the_whole_pool_are_tolerated(cluster):
    cluster.register()
    cluster.taint(cluster.a, "dedicated", GPU)
    cluster.taint(cluster.b, "dedicated", GPU, "team-x-only")
    cluster.write(workload=WORKLOAD)
    assert f"{cluster.b} has the taint team-x-only" in cluster.apply(code=1).detail("workload")
    for name in (cluster.a, cluster.b):
        cluster.taint(name, "dedicated", GPU, "example.com/maintenance")
    assert "has the taint example.com/maintenance" in cluster.apply(code=1).detail("workload")
    for name in (cluster.a, cluster.b):
        cluster.taint(name, "dedicated", GPU)
    cluster.apply()
    assert cluster.bound() == [cluster.a, cluster.b]


def test_a_killed_apply_resumes_and_the_log_has_every_change(cluster):
    cluster.register()
    maps = [thing("ConfigMap", f"part-{n:02}") for n in range(12)]
    cluster.write(*maps, job("gate", after="ConfigMap/part-11"), workload=WORKLOAD | {"depends_on": ["Job/gate"]})
    approval = ["--approve", cluster.digest()[:12]]
    with subprocess.Popen([*AEGIS, "cluster", "apply", cluster.file, *approval], stderr=subprocess.DEVNULL) as child:
        try:
            deadline = time.monotonic() + 120
            while not cluster.every("configmaps"):
                assert time.monotonic() < deadline and child.poll() is None
                time.sleep(0.02)
        finally:
            child.kill()
    assert child.returncode == -signal.SIGKILL
    before = {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in cluster.every("configmaps")}
    assert "train" not in cluster.jobs()

    cluster.run("apply", *approval, "--wait", 0, code=3)
    cluster.finish("gate", 1)
    cluster.run("apply", *approval)
    after = {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in cluster.every("configmaps")}
    assert len(after) == 12 and before.items() <= after.items()
    assert cluster.bound("train") == [cluster.a, cluster.b]

    events, text = cluster.log()
    changed = [each["body"] for each in events if each["type"] == "FleetChanged"]
    created = [each["subject"] for each in changed if each["summary"].startswith("created")]
    assert len(created) == len(set(created)) and f"Job {cluster.namespace}/train" in created
    assert {each["plan"][:12] for each in changed} == {approval[1]}
    assert all(f"applying ConfigMap {cluster.namespace}/{name}" in text for name in after)
    assert {"FleetInspected", "FleetPlanned", "FleetStepFinished"} <= {each["type"] for each in events}
    aegis("log", "audit")


def test_manifests_written_backwards_are_applied_in_order(cluster):
    group = f"{cluster.namespace}.example.com"
    volumes = [{"name": "config", "configMap": {"name": "config"}}]
    sockets = [{"name": "sockets", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]
    cluster.write(
        job("train", {GPU: 1}, volumes=volumes),
        thing("Widget", "first", f"{group}/v1", spec={"size": 1}),
        daemon("DaemonSet", "registrar", volumes=sockets),
        crd(group, "v1", "Widget", keys(size=NUMBER)),
        thing("ConfigMap", "config"),
        thing("Namespace", cluster.namespace),
    )
    planned = [each["kind"] for each in yaml.safe_load_all(cluster.run("plan").out) if "Policy" not in each["kind"]]
    assert planned == ["Namespace", "DaemonSet", "CustomResourceDefinition", "Widget", "ConfigMap", "Job"]
    cluster.register()
    made = [change.split()[0] for change in cluster.apply().json["changes"]]
    assert [kind for kind in made if kind in planned] == planned


def test_drift_is_mended_only_when_the_operator_takes_the_field_back(cluster):
    cluster.register()
    cluster.write(thing("ConfigMap", "config", data={"rate": "1"}))
    cluster.apply()
    cluster.call("PATCH", f"/api/v1/namespaces/{cluster.namespace}/configmaps/config", {"data": {"rate": "2"}})
    refusal = cluster.run("plan", code=2).err
    assert "own.yaml:6" in refusal and "--force-conflicts" in refusal
    assert len(cluster.apply("--force-conflicts").json["changes"]) == 1
    assert cluster.every("configmaps")[0]["data"] == {"rate": "1"}
