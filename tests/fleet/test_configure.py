"""Real kernels' routing, a real sshd, pyinfra, apt and torch.distributed, in namespaces."""

import subprocess

import pytest

from aegis.model import sha256
from aegis_fleet.configure import plans
from commands import aegis
from fleet.lab import HOSTS, open_lab, write


@pytest.fixture
def lab(tmp_path):
    with open_lab(tmp_path) as lab:
        yield lab


def apply(inventory, *flags):
    digest = aegis("node", "configure", "-i", inventory).lines[0]["digest"]
    return aegis("node", "configure", "-i", inventory, "--apply", "--approve", digest[:12], *flags)


def test_the_wrong_rail_is_refused_then_mended_and_an_all_reduce_passes(lab):
    for host in HOSTS:
        lab.set_rp_filter(host, 2)
    inventory, before = lab.inventory(), lab.state()
    wrong = "traffic from 198.18.11.2 to 198.18.12.2 leaves by rail0, not rail1, though a ping is answered"
    checked = aegis("node", "check", "-i", inventory, "--all-reduce")
    assert (checked.code, checked.checks()["rail-routing"]["evidence"]) == (1, wrong)
    assert "refused" in checked.checks()["collective"]["evidence"]

    planned = aegis("node", "configure", "-i", inventory)
    assert (planned.code, planned.lines[0]["refusal"]) == (1, wrong)
    unapproved = aegis("node", "configure", "-i", inventory, "--apply", "--approve", "0" * 12)
    assert (unapproved.code, lab.state()) == (2, before)

    digest = planned.lines[0]["digest"]
    done = aegis("node", "configure", "-i", inventory, "--apply", "--approve", digest, "--all-reduce")
    assert done.code == 0, [result for result in done.checks().values() if result["remedy"]]
    assert done.lines[0]["changed"] == [change["title"] for change in planned.lines[0]["changes"]]
    assert done.checks()["collective"]["evidence"].startswith("2 ranks summed 4 MiB correctly")
    assert "dev rail1" in lab.run("a", "ip route get 198.18.12.2 from 198.18.11.2")
    assert "NCCL_SOCKET_IFNAME==rail0,rail1\n" in (lab.folder / "b/etc/nccl.conf").read_text()
    events = aegis("log", "show", done.lines[0]["run"]).lines
    changes = [event["body"] for event in events if event["type"] == "FleetChanged"]
    assert [change["plan"] for change in changes] == [digest] * sum(len(line["changed"]) for line in done.lines)
    assert events[-1]["body"]["verdict"] == "healed"
    (lesson,) = aegis("lessons", "search", "--subject", "rail-routing").lines
    assert (lesson["status"], lesson["layer"], "198.18" in str(lesson)) == ("verified", "L6", False)

    mended = lab.state()
    again = aegis("node", "configure", "-i", inventory, "--apply", "--waive", "collective")
    assert (again.code, [line["changed"] for line in again.lines], lab.state()) == (0, [[], []], mended)

    lab.run("a", "ip rule del table 101; ip rule del table 100; ip route flush table 101; ip address flush dev rail1")
    lab.run("a", "/sbin/ip -force -batch /etc/aegis/rails")  # As the next boot would.
    assert lab.state() == mended


def test_rdma_stays_off_while_traffic_cannot_be_shown_to_leave_by_its_rail(lab):
    for host in HOSTS:
        for n in (0, 1):
            gid = {"gids/3": f"::ffff:198.18.{n}.2", "gid_attrs/types/3": "RoCE v2", "gid_attrs/ndevs/3": f"rail{n}"}
            port = {"link_layer": "Ethernet", "state": "4: ACTIVE", "rate": "400 Gb/sec", **gid}
            write(lab.folder / host / f"sys/class/infiniband/mlx5_{n}/ports/1", port)
        write(lab.folder / host, {f"sys/module/{name}/refcnt": 0 for name in ("ib_uverbs", "mlx5_ib")})
        lab.set_rp_filter(host, 2)
    write(lab.folder, {"a/etc/nccl.conf": "NCCL_DEBUG=WARN"})

    def forget_a_gateway(hosts):
        del hosts["a"]["rails"][1]["gateway"]

    done = apply(lab.inventory(edit=forget_a_gateway, fabric="roce"))
    assert done.code == 1
    assert "leaves by rail0, not rail1" in done.lines[0]["refusal"]
    assert (lab.folder / "a/etc/nccl.conf").read_text() == "NCCL_DEBUG=WARN\n"
    assert "NCCL_IB_HCA==mlx5_0:1,mlx5_1:1\nNCCL_IB_GID_INDEX=3\n" in (lab.folder / "b/etc/nccl.conf").read_text()
    assert "* - memlock unlimited" in (lab.folder / "a/etc/security/limits.d/90-aegis.conf").read_text()


def test_rails_on_one_subnet_are_kept_apart(lab):
    lab.run("router", "ip link add name switch up type bridge")
    lab.run("router", "for end in a0 a1 b0 b1; do ip address flush dev $end; ip link set $end master switch; done")

    def one_subnet(hosts):
        for number, host in enumerate(HOSTS):
            lab.run(host, "ip address flush dev rail0; ip address flush dev rail1")
            hosts[host]["rails"] = [
                {"interface": f"rail{n}", "address": f"198.19.0.{number + 1}{n}/24"} for n in (0, 1)
            ]

    inventory = lab.inventory(edit=one_subnet)
    unasked = aegis("node", "configure", "-i", inventory, "--apply", as_json=False)
    assert (unasked.code, "no terminal to ask" in unasked.errors) == (2, True)
    digest = unasked.errors.split()[-1]
    done = aegis("node", "configure", "-i", inventory, "--apply", "--approve", digest, "--all-reduce", as_json=False)
    assert (done.code, "b: PASS" in done.output) == (0, True), done.output
    assert lab.run("a", "cat /proc/sys/net/ipv4/conf/rail1/arp_ignore") == "1\n"


def test_strict_filtering_and_a_narrow_path_fail_the_check(lab):
    for host in HOSTS:
        lab.set_rp_filter(host, 1)
        lab.run(host, "ip link set rail0 mtu 9000")
    lab.run("router", "ip link set a0 mtu 9000")
    done = aegis("node", "check", "-i", lab.inventory())
    narrow, lost = (done.checks(line)["rail-routing"]["evidence"] for line in (0, 1))
    assert "rail0 has MTU 9000, and traffic from 198.18.1.2 to 198.18.2.2 is limited to 1500" in narrow
    assert "is lost at that size" in lost
    assert narrow.endswith("leaves by rail0, not rail1")


def test_a_bare_host_gets_packages_hugepages_and_its_interface(lab):
    root = lab.folder / "a"
    control = "Package: gpu-driver\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a driver"
    write(root / "tmp", {"package/DEBIAN/control": control})
    (root / "tmp/package/DEBIAN").chmod(0o755)
    subprocess.run(["dpkg-deb", "--build", "package", "driver.deb"], cwd=root / "tmp", check=True, capture_output=True)
    digest, size = sha256((deb := root / "tmp/driver.deb").read_bytes()), deb.stat().st_size
    files = {
        "tmp/Packages": f"{control}\nFilename: driver.deb\nSize: {size}\nSHA256: {digest}",
        "etc/apt/sources.list": f"deb [trusted=yes] file:{root}/tmp ./",
        "etc/dpkg/dpkg.cfg": "force-not-root",
        "etc/iproute2/rt_tables": "101 fast",
        "sys/module/nouveau/refcnt": 0,
    }
    write(root, files)
    for name in ("lib/dpkg/updates", "lib/apt/lists/partial", "cache/apt/archives/partial", "log/apt"):
        (root / "var" / name).mkdir(parents=True)
    (root / "var/lib/dpkg/status").touch()
    lab.run("a", "ip address flush dev rail1; ip link set rail1 down")
    inventory = lab.inventory(["a"], packages=["gpu-driver"], hugepages=16, mtu=9000, gpus=8)

    (done,) = apply(inventory).lines
    assert (done["failure"], done["facts"]["memory"]["hugepages"]) == ("", 16)
    assert "install ok installed" in (root / "var/lib/dpkg/status").read_text()
    assert "mtu 9000" in lab.run("a", "ip -4 address show dev rail1 up to 198.18.11.2")
    assert (root / "etc/modules-load.d/aegis.conf").read_text().endswith("nvidia\nnvidia_uvm\n")
    assert "nouveau is still loaded" in done["reboot"][0]
    assert "no traffic was seen to leave by rail1" in done["refusal"]
    (again,) = aegis("node", "configure", "-i", inventory).lines
    assert [change["path"] for change in again["changes"]] == ["/etc/nccl.conf"]


def test_a_failed_step_is_named_and_the_rails_stay_off(lab, monkeypatch):
    monkeypatch.setattr(plans, "CARRIER_SECONDS", 0.5)
    lab.run("router", "ip link set a1 down")
    write(lab.folder / "a", {"sys/module/other/refcnt": 0})
    done = apply(lab.inventory(["a"], modules=["no_such_module"]))
    assert done.code == 1
    assert done.lines[0]["failure"].startswith("could not run modprobe -a no_such_module: ")
    assert done.checks()["rail-routing"]["evidence"] == "rail1 is down"
    assert not (lab.folder / "a/etc/nccl.conf").exists()


def test_what_does_not_fit_one_host_changes_none(lab):
    lab.run("b", "ip route add 10.9.0.0/16 dev rail0 table 7")
    lab.run("b", "ip route add blackhole 10.8.0.0/16 table 8; ip rule add from 10.7.0.1 table 9")
    lab.run("b", "ip route add 198.18.11.0/24 dev rail0")
    before = lab.state()
    for change, message in [
        ({"interface": "rail9"}, "it has no interface rail9"),
        ({"table": 7}, "routing table 7 is in use"),
        ({"table": 8}, "routing table 8 is in use for the route to 10.8.0.0/16"),
        ({"table": 9}, "routing table 9 is in use for traffic from 10.7.0.1"),
        ({}, "it has a route to 198.18.11.0/24 that does not leave by rail1"),
    ]:
        inventory = lab.inventory(edit=lambda hosts, change=change: hosts["b"]["rails"][1].update(change))
        done = aegis("node", "configure", "-i", inventory, "--apply", "--approve", "0" * 12)
        assert (done.code, f"hosts.b: {message}" in done.errors) == (2, True)
    assert lab.state() == before
