"""Each mistake is named with its place, and changes nothing."""

import base64
import io
import sys

import pytest

from aegis_fleet.cluster import inputs
from fleet.cluster.crds import NUMBER, crd, keys
from fleet.cluster.rig import GPU, WORKLOAD, job, report, thing

SECRET = "correct-horse-battery"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("worklaod: {}", "cluster.yaml:3: worklaod: unknown key. Did you mean 'workload'?"),
        (
            "workload:\n  image: x\n  command: [a]\n  node: 2",
            "cluster.yaml:6: workload.node: unknown key. Did you mean 'nodes'?",
        ),
        ("workload: {image: x, command: python a.py, nodes: 2}", "workload.command: should be a list."),
        ("workload: {image: x, command: [a], nodes: 0}", "workload.nodes: should be greater than or equal to 1"),
        ("workload: {image: x, command: [a], nodes: 1, env: {A: 1.10}}", "workload.env.A: should be text"),
        ("workload: {image: x, command: [a], nodes: 1, resources: {memory: 4GB}}", "memory: should be a quantity"),
        ("workload: {image: x, command: [a], nodes: 1, resources: {nvidia.com/gpu: 4}}", "give devices as `gpus`"),
        ("workload: {image: x, command: [a], nodes: 1, depends_on: [Job/prep]}", "Job/prep, which is not in the plan"),
        ("namespace: a b", "cluster.yaml:3: namespace: should be up to 63 lower-case"),
        ("operator: slurm", "cluster.yaml:3: operator: should be 'none', 'mpi' or 'trainer'."),
        ("benchmark: {image: x}", "benchmark.command: this key is required"),
        ("manifests:\n- {path: a, stage: drivers}", "cluster.yaml:4: manifests[0].stage: unknown key."),
        ("manifests: [gone.yaml]", "cluster.yaml:3: manifests[0]: there is no "),
    ],
)
def test_a_mistake_in_the_cluster_file(site, text, expected):
    site.file.write_text(f"name: train\ninventory: nodes.jsonl\n{text}\n")
    assert expected in site.run("apply", code=2).err


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        ([{"kind": "Job"}], "own.yaml:1: apiVersion: this key is required."),
        ([thing("ConfigMap", "../secrets/x")], "own.yaml:4: metadata.name: should be text with no space"),
        (
            [thing("ConfigMap", "a"), thing("ConfigMap", "a")],
            "own.yaml:6: ConfigMap NS/a: this object is already given at",
        ),
        ([thing("ConfigMap", "a", after="ConfigMap/bb"), thing("ConfigMap", "b")], "Did you mean 'ConfigMap/b'?"),
        ([["a list"]], "own.yaml:1: should be a Kubernetes object"),
    ],
)
def test_a_mistake_in_a_manifest(site, manifests, expected):
    site.write(*manifests)
    assert expected in site.run("plan", code=2).err.replace(site.namespace, "NS")


def test_a_manifest_that_a_failed_render_left_empty(site):
    site.write(thing("ConfigMap", "a"))
    (site.folder / "own.yaml").write_text("")
    assert "own.yaml is empty" in site.run("plan", code=2).err


def test_manifests_are_read_no_further_than_the_limit(site, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_OBJECTS", 1)
    site.write(thing("ConfigMap", "a"), thing("ConfigMap", "b"))
    with (site.folder / "own.yaml").open("a") as file:
        file.write("---\na: [")
    assert "over 1 objects" in site.run("plan", code=2).err


def test_a_cycle_is_named_link_by_link_without_a_cluster(site):
    volumes = [{"name": "v", "secret": {"secretName": "key"}}]
    site.write(
        thing("Secret", "key", after="ConfigMap/c"), thing("ConfigMap", "c", after="Job/j"), job("j", volumes=volumes)
    )
    heading, *links = site.run("apply", code=2).err.replace(f"{site.namespace}/", "").splitlines()
    assert "dependency cycle" in heading
    assert {link.rpartition("/")[2] for link in links} == {
        "own.yaml:1: Secret key depends on ConfigMap c",
        "own.yaml:8: ConfigMap c depends on Job j",
        "own.yaml:15: Job j uses Secret key",
    }


def test_an_inventory_of_unlike_nodes_is_refused(site):
    site.checked(report("one"), report("two", rails=4))
    site.write()
    assert "one has 8 × H100 and 8 × efa; two has 8 × H100 and 4 × efa" in site.run("plan", code=2).err


def test_what_the_server_would_refuse_stops_the_whole_apply(cluster):
    cluster.register()
    misspelt = job("last", {GPU: 1})
    misspelt["spec"]["template"]["spec"]["containers"][0]["comand"] = ["train"]
    group = f"{cluster.namespace}.example.com"
    widget = thing("Widget", "w", f"{group}/v1", spec={"sise": 1})
    for *manifests, marker, expected in (
        (misspelt, "comand", "comand: field not declared in schema"),
        (job("half", {GPU: "500m"}), GPU, "must be an integer"),
        (thing("Deploymnet", "d", "apps/v1"), "Deploymnet", "Did you mean 'Deployment'?"),
        (thing("Thing", "t", "example.com/v9"), "v9", "add its CRD to the manifests"),
        (widget, crd(group, "v1", "Widget", keys(size=NUMBER)), "sise", "Did you mean 'size'?"),
        (job("pinned", {GPU: 1}, nodeName=cluster.a), "batch/v1", "nodeName would get round the scheduler"),
        (job("odd", {GPU: 1}, tolerations="all"), "batch/v1", "tolerations should be a list"),
    ):
        cluster.write(thing("ConfigMap", "fine"), *manifests)
        lines = (cluster.folder / "own.yaml").read_text().splitlines()
        line = next(number for number, text in enumerate(lines, 1) if marker in text)
        said = cluster.run("apply", "--approve", "0" * 12, code=2).err
        assert f"own.yaml:{line}: " in said and expected in said, said
    assert cluster.untouched()


def test_only_the_approved_plan_is_applied(cluster, monkeypatch):
    cluster.register()
    cluster.write(thing("Secret", "key", stringData={"key": "one"}))
    approved = cluster.digest()
    assert f"--approve {approved[:12]}" in cluster.run("plan").err
    for flags in ([], ["--approve", ""], ["--approve", approved[:4]]):
        assert "Nothing was changed" in cluster.run("apply", *flags, code=2).err
    cluster.write(thing("Secret", "key", stringData={"key": "two"}))
    assert "is not this plan's digest" in cluster.run("apply", "--approve", approved, code=2).err

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", Terminal("n\ny\n"))
    assert f"apply Secret {cluster.namespace}/key" in cluster.run("apply", code=2).err
    assert cluster.untouched()
    cluster.run("apply")
    assert cluster.every("secrets")[0]["data"] == {"key": base64.b64encode(b"two").decode()}


def test_no_credential_reaches_the_log_and_values_stay_text(cluster):
    cluster.register()
    words = ["echo", "a b; 'c' `d` \"e\"\nf", "no", "1e3"]
    workload = WORKLOAD | {"command": words, "env": {"HF_TOKEN": SECRET}}
    secret = thing("Secret", "key", stringData={"key": f"{SECRET}-2"})
    cluster.write(secret, workload=workload)
    shown = cluster.run("plan").out
    assert f"{SECRET}-2" not in shown and "/key is not shown" in shown
    assert "- '1e3'" in shown, "kubectl would read it as a number"
    cluster.apply()
    assert cluster.pods()[0]["spec"]["containers"][0]["command"] == words

    cluster.write(secret, workload=workload | {"image": "example.com/train:2"})
    assert "field is immutable. Aegis deletes nothing" in cluster.run("plan", code=2).err
    cluster.write(thing("Secret", "pin", stringData={"pin": 987654321}))
    assert "expected string" in cluster.run("plan", code=2).err
    _, text = cluster.log()
    for credential in (SECRET, base64.b64encode(SECRET.encode()).decode(), "987654321", cluster.api.token):
        assert credential not in text
