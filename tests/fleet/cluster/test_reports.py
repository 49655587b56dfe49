"""From what `aegis node check --json` really prints to a job on nodes."""

from aegis_fleet.captures import save_capture
from fleet.cluster.rig import EFA, GPU, WORKLOAD, aegis
from fleet.trees import Tree


def test_checked_nodes_get_the_job_and_unknown_ones_give_no_clean_plan(cluster, tmp_path):
    check = ["node", "check", "--json"]
    for name in (cluster.a, cluster.b):
        tree = Tree("efa")
        tree.files["proc/sys/kernel/random/boot_id"] = f"{name}-boot-1"
        save_capture(tree.capture(), tmp_path / f"ssh-{name}")
        check += ["--root", tmp_path / f"ssh-{name}"]
    cluster.write(workload=WORKLOAD)
    cluster.register(devices={GPU: "4", EFA: "4"})

    (tmp_path / "nodes.jsonl").write_text(aegis(*check, code=3).out)
    assert "collective (unknown)" in cluster.run("plan", code=3).err

    with (tmp_path / "nodes.jsonl").open("a") as reports:
        reports.write(aegis(*check, "--waive", "collective").out)
    cluster.apply()
    assert cluster.bound() == [cluster.a, cluster.b]
    (container,) = cluster.pods()[0]["spec"]["containers"]
    assert container["resources"]["limits"] == {GPU: "4", EFA: "4"}
    assert {"name": "FI_EFA_IFACE", "value": "rdmap0s0,rdmap1s0,rdmap2s0,rdmap3s0"} in container["env"]
