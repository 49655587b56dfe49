"""The jobs that Aegis writes, and the benchmark's gate, against a real API server."""

import json
from http import HTTPStatus

import pytest
import yaml

from deploy.rendered import manifests
from fleet.cluster.rig import EFA, GPU, WORKLOAD, daemon, report, thing
from local.host import ROOT

BENCHMARK = {"image": "example.com/bench:1", "command": ["torchrun", "bench.py"], "min_busbw": 300}


def example(cluster, name):
    text = (ROOT / "deploy/clusters" / name).read_text().replace("namespace: training", "namespace: default")
    # As Windows saves it.
    cluster.file.write_bytes(f"{text}kubeconfig: kubeconfig\n".replace("\n", "\r\n").encode("utf-8-sig"))
    ran = cluster.run("plan")
    assert "only after earlier changes" not in ran.err
    objects = list(yaml.safe_load_all(ran.out))
    for each in objects:
        answer = cluster.api.create(each, dry_run=True)
        assert answer.status == HTTPStatus.CREATED, answer.body
    assert cluster.untouched()
    return {each["kind"]: each for each in objects}


def assert_is_a_pod(cluster, template):
    pod = thing("Pod", "trial") | template
    pod["metadata"] = template["metadata"] | {"name": "trial", "namespace": "default"}
    answer = cluster.api.create(pod, dry_run=True)
    assert answer.status == HTTPStatus.CREATED, answer.body
    (term,) = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    assert term["matchExpressions"][0]["key"].startswith("validated.default.aegis/")


def test_a_generated_mpi_job_passes_a_dry_run(cluster, kubeflow):
    job = example(cluster, "efa-mpi.yaml")["MPIJob"]
    launcher, worker = job["spec"]["mpiReplicaSpecs"].values()
    for role in (launcher, worker):
        assert_is_a_pod(cluster, role["template"])
    assert (job["spec"]["slotsPerWorker"], worker["replicas"]) == (8, 2)
    assert worker["template"]["spec"]["nodeSelector"] == {"aegis/hardware": "8xh100.8xefa"}
    limits = worker["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {GPU: 8, EFA: 8, "memory": "512Gi", "hugepages-2Mi": "5Gi"}
    command = " ".join(launcher["template"]["spec"]["containers"][0]["command"])
    assert "-np 16" in command and command.endswith("-x FI_PROVIDER python train.py --data /data")

    job["spec"]["slotPerWorker"] = 8
    assert cluster.api.create(job, dry_run=True).status == HTTPStatus.BAD_REQUEST, "the schema must be able to refuse"


def test_a_generated_train_job_passes_a_dry_run(cluster, kubeflow):
    cluster.checked(report(cluster.a, fabric="ib"), report(cluster.b, fabric="ib"))
    spec = example(cluster, "infiniband-trainer.yaml")["TrainJob"]["spec"]
    trainer = spec["trainer"]
    assert (trainer["numNodes"], trainer["numProcPerNode"]) == (2, 8)
    assert trainer["resourcesPerNode"] == {"limits": {GPU: 8, "rdma/rdma_shared_device_a": 1}}
    assert {each["name"]: each["value"] for each in trainer["env"]} == {
        "NCCL_IB_HCA": "=mlx5_0:1",
        "NCCL_NET": "IB",
        "EPOCHS": "3",
    }
    (patched,) = spec["runtimePatches"][0]["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]
    template = patched["template"]["spec"]["template"]
    template["spec"]["containers"][0]["image"] = trainer["image"]
    assert_is_a_pod(cluster, template)


def test_the_manifests_of_deploy_pass_a_dry_run(cluster):
    objects = manifests(cluster.folder, "gpu", "tls")
    cluster.api.create(next(each for each in objects if each["kind"] == "Namespace"))
    cluster.write(*objects)
    planned = cluster.run("plan", "--json").json
    assert {(each["kind"], each["metadata"]["name"]) for each in objects} <= {
        (o["kind"], o["name"]) for o in planned["objects"]
    }
    assert not any("only after earlier changes" in note for note in planned["notes"])


def test_the_rdma_plugin_offers_the_rails_and_no_other_adapter(cluster):
    cluster.checked(report(cluster.a, fabric="ib", rails=2))
    cluster.write(plugins={"fabric": "example.com/rdma-plugin:1"})
    config, _ = yaml.safe_load_all(cluster.run("plan").out)
    (offer,) = json.loads(config["data"]["config.json"])["configList"]
    assert (offer["resourceName"], offer["selectors"]["ifNames"]) == ("aegis", ["ib0", "ib1"])


def test_a_train_job_waits_for_its_runtime_and_its_controller(cluster, kubeflow):
    cluster.register()
    keys = {"operator": "trainer", "runtime": cluster.namespace, "workload": WORKLOAD}
    cluster.write(**keys)
    assert cluster.apply(code=3).detail("operator") == f"the cluster has no ClusterTrainingRuntime {cluster.namespace}"

    cluster.api.create(thing("Namespace", cluster.namespace))
    path = f"/apis/apps/v1/namespaces/{cluster.namespace}/deployments"
    cluster.call("POST", path, daemon("Deployment", "kubeflow-trainer-controller-manager"))
    cluster.write(thing("ClusterTrainingRuntime", cluster.namespace, "trainer.kubeflow.org/v1alpha1"), **keys)
    assert cluster.apply(code=3).steps["operator"] == "waiting"
    assert cluster.every("trainjobs", "/apis/trainer.kubeflow.org/v1alpha1") == []

    ready = {"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 1}
    cluster.call("PATCH", f"{path}/kubeflow-trainer-controller-manager/status", {"status": ready})
    assert "train has 0 of 2 pods on nodes" in cluster.apply(code=3).detail("workload")


def log(provider, busbw):
    ranks = "".join(
        f"{host}:7:7 [0] NCCL INFO {line}\n"
        for rank, host in enumerate(("a", "b"))
        for line in (
            f"NET/OFI Selected provider is {provider} (found 8 nics)",
            "Using network Libfabric",
            f"comm 0x1 rank {rank} nRanks 2 nNodes 2 localRanks 1 localRank 0 MNNVL 0",
        )
    )
    return f"{ranks}# Avg bus bandwidth    : {busbw} \n"


@pytest.fixture
def benchmarked(cluster):
    cluster.register()
    cluster.write(benchmark=BENCHMARK, workload=WORKLOAD)
    assert cluster.apply(code=3).detail("workload") == "by benchmark"
    ((name, job),) = cluster.jobs().items()
    assert {"name": "NCCL_DEBUG", "value": "INFO"} in job["spec"]["template"]["spec"]["containers"][0]["env"]
    cluster.finish(name, 2)
    return name


def test_a_benchmark_that_succeeds_over_tcp_blocks_the_workload(cluster, benchmarked):
    for text in (None, "All done.\n", log("efa", 400).replace("nNodes 2", "nNodes 1")):
        cluster.logs.text = text
        assert "its transport is not known" in cluster.apply(code=3).detail("benchmark")
    cluster.logs.text = log("tcp", 400)
    assert "used socket, at 400 GB/s, though the nodes have efa" in cluster.apply(code=1).detail("benchmark")
    assert cluster.jobs().keys() == {benchmarked}


def test_a_benchmark_must_reach_its_floor_and_holds_for_one_boot(cluster, benchmarked):
    cluster.logs.text = log("efa", 250.5)
    assert "used efa, at 250.5 GB/s, which is under 300 GB/s" in cluster.apply(code=1).detail("benchmark")
    cluster.logs.text = None  # The reading outlasts the log.
    cluster.write(benchmark=BENCHMARK | {"min_busbw": 250}, workload=WORKLOAD)
    assert cluster.apply().steps["benchmark"] == "pass"
    assert cluster.jobs().keys() == {benchmarked, "train"}

    cluster.reboot(cluster.a)
    cluster.checked(report(cluster.a, boot=f"{cluster.a}-boot-2"), report(cluster.b))
    cluster.write(thing("ConfigMap", "later"), benchmark=BENCHMARK, workload=WORKLOAD)
    assert "already launched" in cluster.apply().detail("benchmark")
    assert len(cluster.every("configmaps")) == 1
    cluster.write(benchmark=BENCHMARK)
    assert f"{cluster.a} has 0 {GPU} free" in cluster.apply(code=3).detail("benchmark"), "it must be run again"
