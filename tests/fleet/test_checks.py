import struct
from pathlib import Path

import pytest

from aegis_fleet.captures import save_capture
from aegis_fleet.checks import CHECKS, Criteria, judge
from aegis_fleet.facts import Collective
from aegis_fleet.onnode.survey import acs_redirects, gpu_errors_in
from aegis_fleet.pinning import pinned_settings
from aegis_fleet.profiles import Profile
from aegis_fleet.reading import read_facts
from commands import aegis
from fleet.lab import write
from fleet.trees import FAILED, IB, PCI, RAILS, UNSUPPORTED, Tree

LOGS = Path(__file__).with_name("logs")
NIC = f"{PCI}/0000:14:00.0"


def results(*trees, **profile):
    """Of the first tree, after an all-reduce over its fabric at 100 Gb/s."""
    fleet = {f"n{n}": read_facts(tree.capture(), Profile(**profile)) for n, tree in enumerate(trees)}
    done = Collective(status="pass", evidence="summed", transport=fleet["n0"].fabric, bus_gbps=100)
    criteria = Criteria(profile=Profile(**profile), nodes=tuple(fleet), collective=done)
    return {result.check: result for result in judge(fleet, criteria)["n0"]}


def blocking(*trees, **profile):
    return {name: result for name, result in results(*trees, **profile).items() if result.blocks}


def changed(change, fabric="ib"):
    change(tree := Tree(fabric))
    return tree


def kernel_says(line):
    return lambda t: t.live.update(gpu_errors=gpu_errors_in(f"[1.0] eth0: up\n[2.0] {line}\n"))


def setting(**values):
    return lambda t: t.live["environment"].update(values)


@pytest.mark.parametrize(
    ("fabric", "idle"),
    [("ib", {"roce-gid", "rail-routing", "hugepages"}), ("roce", {"hugepages"}), ("efa", {"roce-gid", "rail-routing"})],
)
def test_a_sound_node_passes_all_that_applies(fabric, idle):
    found = results(Tree(fabric), Tree(fabric))
    assert len(found) == 25
    assert {name: r.status for name, r in found.items() if r.status != "pass"} == dict.fromkeys(idle, "not-applicable")


# The check, words of its evidence, the damage, and the fabric or the profile.
FAULTS = [
    ("gpu-count", "bus has 4 GPUs, and the driver 3", lambda t: t.gpus.pop(), {}),
    ("gpu-count", "expects 8", None, {"gpus": 8}),
    ("gpu-count", "not H200", None, {"gpu_model": "H200"}),
    ("driver-match", "library is 575.51", lambda t: t.nvml.update(library="12.575.51"), {}),
    ("driver-match", "older than", None, {"driver": "570.100"}),
    ("cuda-support", "needs 13.0", lambda t: t.live.update(torch_cuda="13.0"), {}),
    ("modules", "not loaded: mlx5_ib", lambda t: t.folders["sys/module"].remove("mlx5_ib"), {}),
    ("modules", "nouveau", lambda t: t.files.update({"proc/modules": "nouveau 1 0 - Live"}), {}),
    ("xid", "79, GPU has fallen", kernel_says("NVRM: Xid (PCI:0000:13:00): 79, GPU has fallen off the bus."), {}),
    ("xid", "SXid", kernel_says("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30"), {}),
    ("ecc", "GPU 3 has had 1", lambda t: (t.gpus[3].update(ecc=1), t.gpus[0].update(ecc=FAILED)), {}),
    ("row-remap", "GPU 1 failed", lambda t: t.gpus[1].update(rows=[0, 9, 0, 1]), {}),
    ("slowdown", "power brake", lambda t: t.gpus[1].update(reasons=0x80), {}),
    ("nvlink", "14 of 18", lambda t: t.all_gpus(links=[1] * 14 + [0] * 4), {}),
    ("nvlink", "no GPU has a link up", lambda t: t.all_gpus(name="NVIDIA H800", links=[0] * 18), {}),
    ("xid", "Severity 1", kernel_says("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Severity 1 Engine"), {}),
    (
        "libraries",
        "no libnccl-net plugin",
        lambda t: t.live.update(libraries=["libibverbs.so.1"], environment={"NCCL_NET_PLUGIN": "ofi"}),
        {"fabric": "efa"},
    ),
    ("fabric-manager", "NVML error 27", lambda t: t.gpus[0].update(fabric=[3, 27]), {}),
    (
        "fabric-manager",
        "is not running",
        lambda t: (
            t.all_gpus(fabric=UNSUPPORTED),
            t.pci(5, 3, "0x10de", "0x068000", ""),
            t.live.update(fabric_manager=False),
        ),
        {},
    ),
    ("gpu-modes", "MIG off", None, {"mig": True}),
    ("pcie-width", "mlx5_1 runs at x8", lambda t: t.files.update({f"{NIC}/current_link_width": "8"}), {}),
    ("acs", "0000:12:04.0", lambda t: t.live["acs"].update({"0000:12:04.0": True}), {}),
    ("rail-count", "4 efa rails; the profile expects 8", None, {"fabric": "efa", "rails": 8}),
    ("rail-count", "0000:14:00.0 has no RDMA device", lambda t: t.folders[IB].remove("mlx5_1"), {}),
    ("port-state", "is DOWN", lambda t: t.port("mlx5_1", state="1: DOWN", rate="10 Gb/sec (4X SDR)"), {}),
    ("port-state", "200 of 400", lambda t: t.port("mlx5_1", rate="200 Gb/sec (2X NDR)"), {}),
    ("port-errors", "from 7 to 9", lambda t: t.port("mlx5_2", counters__symbol_error="9"), {}),
    ("device-files", "uverbs1: No such file", lambda t: t.live["device_files"].pop("uverbs1"), {}),
    ("libraries", "libibverbs.so.1 is missing", lambda t: t.live.update(libraries=[]), {}),
    ("libraries", "NCCL_IB_DISABLE=1", lambda t: t.files.update({"etc/nccl.conf": "NCCL_IB_DISABLE=1"}), {}),
    ("libraries", "leaves out mlx5_1:1, mlx5_10:1", setting(NCCL_IB_HCA="^mlx5_1"), {}),
    ("libraries", "names mlx5_7", setting(NCCL_IB_HCA=f"={','.join(RAILS)},mlx5_7"), {}),
    ("libraries", "no provider", lambda t: t.live.update(providers=""), {"fabric": "efa"}),
    ("libraries", "FI_PROVIDER=tcp", setting(FI_PROVIDER="tcp"), {"fabric": "efa"}),
    ("libraries", "NCCL_NET=IB", setting(NCCL_NET="IB"), {"fabric": "efa"}),
    ("libraries", "rdmap3s0; FI_EFA_IFACE names efa_9", setting(FI_EFA_IFACE="rdmap0s0,efa_9"), {"fabric": "efa"}),
    ("gpudirect", "neither nvidia_peermem", lambda t: t.folders["sys/module"].remove("nvidia_peermem"), {}),
    ("roce-gid", "mlx5_0:1 has no", lambda t: t.port("mlx5_0", gid_attrs__types__3="IB/RoCE v1"), {"fabric": "roce"}),
    ("roce-gid", "INDEX=1", setting(NCCL_IB_GID_INDEX="1"), {"fabric": "roce"}),
    ("rail-routing", "eth2 has MTU 1500", lambda t: t.interfaces[2].update(mtu=1500), {"fabric": "roce"}),
    ("rail-routing", "no answer", lambda t: t.paths[1].update(answered=False), {"fabric": "roce"}),
    (
        "hugepages",
        "5128 are needed",
        lambda t: t.files.update({"proc/meminfo": "HugePages_Total: 0\nHugepagesize: 2048"}),
        {"fabric": "efa"},
    ),
    ("memory-limits", "65536 bytes", lambda t: t.files.update({"proc/self/limits": "Max locked memory 65536"}), {}),
    ("memory-limits", "64 MiB", lambda t: t.live.update(shared_bytes=2**26), {}),
    ("locality", "NUMA node 1", None, {"ignore": ["mlx5_2", "mlx5_10"]}),
    ("collective", "under the profile's 300", None, {"bus_gbps": 300}),
]


@pytest.mark.parametrize(("check", "words", "change", "profile"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_fault_fails_its_own_check_and_no_other(check, words, change, profile):
    found = blocking(changed(change or id, profile.get("fabric", "ib")), **profile)
    assert {name: result.status for name, result in found.items()} == {check: "fail"}
    assert words in found[check].evidence
    assert found[check].remedy


def test_every_check_can_fail():
    assert {fault[0] for fault in FAULTS} == set(CHECKS)


HARMLESS = [
    kernel_says("NVRM: Xid (PCI:0000:13:00): 31, pid=7, name=python, MMU Fault"),
    kernel_says("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 22013, Non-fatal, Link 57"),
    kernel_says("SXid (PCI:0000:05:00.0): 28006, Non-fatal, Link 46\nSXid (PCI:0000:05:00.0): 28006, Severity 0"),
    lambda t: t.all_gpus(reasons=0x4 | 0x20, rows=[5, 1, 0, 0], links=[2] * 18),
    lambda t: t.all_gpus(name="NVIDIA L40S", links=[UNSUPPORTED], fabric=[0, 0], mig=UNSUPPORTED),
    lambda t: t.all_gpus(name="NVIDIA H100 PCIe", links=[0] * 18, fabric=UNSUPPORTED),
    lambda t: t.all_gpus(name="NVIDIA H800", links=[1] * 8 + [0] * 10),
    lambda t: t.live.update(torch_cuda="12.9"),
    lambda t: t.live.update(virtual=True, acs=dict.fromkeys(t.live["acs"], True)),
    lambda t: t.port("mlx5_bond_0", state="1: DOWN"),
    lambda t: t.nic(5, "mlx5_20", "ib", 100, "CX6"),
    lambda t: t.files.update({f"{IB}/mlx5_1/board_id": "a replacement"}),
    lambda t: t.files.update({"proc/self/limits": f"Max locked memory {2000000000 * 128}"}),
    setting(NCCL_IB_HCA="^=mlx5_bond_0", NCCL_IB_DISABLE="0"),
    lambda t: (
        t.folders["sys/module"].remove("nvidia_peermem"),
        t.files.update(
            {"proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  R"}
        ),
    ),
]


@pytest.mark.parametrize("change", HARMLESS, ids=range(len(HARMLESS)))
def test_what_is_harmless_raises_no_alarm(change):
    assert blocking(changed(change), rails=4) == blocking(changed(change)) == {}


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("ecc", lambda t: t.gpus[2].update(ecc=FAILED)),
        ("nvlink", lambda t: t.gpus[2].update(links=[1] * 17 + [FAILED])),
        ("xid", lambda t: t.live.update(gpu_errors=None)),
        ("acs", lambda t: t.live.update(acs={})),
        ("gpu-count", lambda t: (t.gpus.pop(), t.live.update(container=True))),
        ("port-errors", lambda t: t.live.update(counters_before=None)),
        ("port-errors", lambda t: t.port("mlx5_1", counters__link_downed="255")),
    ],
)
def test_what_cannot_be_told_is_unknown_and_can_be_waived(check, change):
    assert {name: result.status for name, result in blocking(changed(change)).items()} == {check: "unknown"}
    assert blocking(changed(change), waive=[check]) == {}


def test_only_the_node_that_differs_from_its_peers_fails():
    odd = changed(lambda t: t.folders[IB].remove("rdmap3s0"), "efa")
    assert blocking(odd, Tree("efa"), Tree("efa"))["rail-count"].evidence == (
        "the fabric is 3 efa rails here, and 4 efa rails on n1, n2"
    )
    assert blocking(Tree("efa"), odd, Tree("efa")) == {}
    assert "rail-count" in blocking(Tree("efa"), odd)


def test_nodes_with_no_fabric_fail_unless_tcp_is_accepted():
    bare = changed(lambda t: t.folders.pop(IB), "roce")
    assert "jobs would use TCP" in blocking(bare, bare)["rail-count"].evidence
    assert "rail-count" not in blocking(bare, bare, fabric="tcp")


def test_a_spare_port_is_no_rail_once_the_profile_has_its_count():
    tree = Tree()
    tree.nic(5, "mlx5_20", "ib", 10, "CX7")
    tree.port("mlx5_20", state="1: DOWN")
    assert (list(blocking(tree)), blocking(tree, rails=4)) == (["port-state"], {})


def test_a_storage_nic_does_not_stand_in_for_a_fabric_that_is_down():
    tree = Tree()
    for rail in RAILS:
        tree.port(rail, state="1: DOWN", rate="10 Gb/sec (4X SDR)")
    found = results(tree)["rail-count"]
    assert (found.status, "down: mlx5_0:1" in found.evidence) == ("unknown", True)
    assert pinned_settings(read_facts(tree.capture(), Profile())) == {}
    assert results(tree, fabric="ib")["port-state"].status == "fail"
    for settled in ({"rails": 1}, {"ignore": RAILS}, {"fabric": "roce"}):
        assert results(tree, **settled)["rail-count"].status == "pass"


@pytest.mark.parametrize("fabric", ["ib", "roce", "efa"])
def test_the_pinned_settings_pass_the_check(fabric):
    pinned = pinned_settings(read_facts(Tree(fabric).capture(), Profile()))
    assert blocking(changed(setting(**pinned), fabric)) == {}


def test_a_kernel_log_that_was_refused_shows_nothing(tmp_path):
    (tmp_path / "sys").mkdir()
    refusal = "dmesg: read kernel buffer failed: Operation not permitted"
    for log, status in {"": "unknown", refusal: "unknown", "[0.0] Linux version 6.8.0": "pass"}.items():
        write(tmp_path, {"dmesg": log})
        assert aegis("node", "check", "--root", tmp_path).checks()["xid"]["status"] == status


def test_a_log_of_two_hosts_does_not_vouch_for_three(tmp_path):
    for name in "abc":
        save_capture(Tree().capture(), tmp_path / name)
    done = aegis("node", "check", *(f"--root={tmp_path / name}" for name in "abc"), "--nccl-log", LOGS / "job-02.log")
    assert (done.code, done.checks()["collective"]["evidence"]) == (3, "the log shows 2 hosts, and 3 are being checked")


@pytest.mark.parametrize(
    ("last_words", "status"), [("", "unknown"), ("socketStartConnect: Connect to 10.0.0.1<4001> failed", "fail")]
)
def test_the_log_of_a_job_that_never_came_up_vouches_for_nothing(tmp_path, last_words, status):
    save_capture(Tree().capture(), tmp_path / "a")
    log = (LOGS / "job-02.log").read_text().replace("Init COMPLETE", "Init START")
    write(tmp_path, {"log": f"{log}\nb:1:1 [0] misc/socket.cc:484 NCCL WARN {last_words}"})
    done = aegis("node", "check", "--root", tmp_path / "a", "--nccl-log", tmp_path / "log")
    assert done.checks()["collective"]["status"] == status


def test_a_report_says_whether_tcp_was_accepted(tmp_path):
    save_capture(Tree().capture(), tmp_path / "a")
    write(tmp_path, {"tcp.yaml": "fabric: tcp"})
    check = ("node", "check", "--root", tmp_path / "a")
    assert not aegis(*check).lines[0]["accepts_tcp"]
    assert aegis(*check, "--profile", tmp_path / "tcp.yaml").lines[0]["accepts_tcp"]


def test_settings_are_pinned_to_the_rails():
    ib, roce, efa = (pinned_settings(read_facts(Tree(f).capture(), Profile())) for f in ("ib", "roce", "efa"))
    assert (ib["NCCL_NET"], ib["NCCL_IB_HCA"]) == ("IB", "=mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_10:1")
    assert roce == ib | {"NCCL_IB_GID_INDEX": "3"}
    assert (efa["FI_PROVIDER"], efa["FI_EFA_IFACE"]) == ("efa", "rdmap0s0,rdmap1s0,rdmap2s0,rdmap3s0")


def test_eight_infiniband_ports_and_a_bond_are_eight_rails(tmp_path):
    devices = {f"mlx5_{n}": ("InfiniBand", 400) for n in (0, 1, 4, 5, 6, 7, 8, 9)} | {"mlx5_bond_0": ("Ethernet", 200)}
    for name, (layer, gbps) in devices.items():
        write(tmp_path / IB / name / "ports/1", {"link_layer": layer, "rate": f"{gbps} Gb/sec", "state": "4: ACTIVE"})
    (tmp_path / "proc").symlink_to("/proc")
    done = aegis("node", "check", "--root", tmp_path)
    assert (done.code, done.lines[0]["rails"], done.lines[0]["fabric"], done.lines[0]["boot_id"]) == (3, 8, "ib", None)
    assert (
        "mlx5_bond_0:1  roce, ACTIVE, 200 Gb/s, not a rail"
        in aegis("node", "inspect", "--root", tmp_path, as_json=False).output
    )


def test_a_jobs_log_settles_the_collective_and_the_run_replays(tmp_path, monkeypatch):
    save_capture(Tree().capture(), tmp_path / "a")
    check = ("node", "check", "--root", tmp_path / "a")
    assert (aegis(*check).code, aegis(*check, "--waive", "collective").code) == (3, 0)
    assert [aegis(*check, "--nccl-log", LOGS / f"job-0{n}.log").code for n in (1, 2, 3)] == [1, 0, 1]
    assert "unknown  collective      none was run" in aegis(*check, as_json=False).output
    run = aegis(*check).lines[0]["run"]
    assert aegis("log", "replay", run).lines[0]["decisions"] == 26
    monkeypatch.setitem(CHECKS, "ecc", lambda node: "another judgement")
    replayed = aegis("log", "replay", run)
    assert (replayed.code, [found["step"] for found in replayed.lines[0]["differences"]]) == (1, ["ecc"])


def test_acs_is_found_in_a_bridges_chain_of_capabilities():
    def config(control):
        return bytes(256) + struct.pack("<I12xIHH", 0x110 << 20 | 0x1, 0xD, 0x5F, control) + bytes(64)

    looped = bytes(256) + struct.pack("<I12x", 0x100 << 20 | 0x1)
    assert [acs_redirects(data) for data in (config(0x1D), config(0), looped, bytes(64))] == [True, False, False, None]
