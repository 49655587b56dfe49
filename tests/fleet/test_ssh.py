"""A real sshd on loopback, in a jail where it can change nothing."""

import subprocess
import sys

import pytest
import yaml

from aegis.errors import BadInput
from aegis_fleet.inventory import read_inventory
from commands import aegis
from fleet.lab import USER, etc_of, jail, sshd_files, write
from local import Process, free_port, tool


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("my ssh"), free_port()
    sshd_files(folder, f"ListenAddress 127.0.0.1:{port}", f'TrustedUserCAKeys "{folder}/key.pub"')
    write(folder / "etc", etc_of(folder))
    write(folder, {"ssh_config": "HostKeyAlias node", "json.py": "raise SystemExit('imported from the home')"})
    command, log = (
        [*jail(folder, "--bind", folder / "etc", "/etc"), tool("sshd"), "-De", "-f", folder / "sshd_config"],
        folder / "log",
    )
    with Process(command, log, ready=lambda: "listening" in log.read_text()):
        yield folder, port


@pytest.fixture
def inventory(sshd):
    folder, port = sshd

    def make(**hosts):
        ssh = {"user": USER, "port": port, "identity": "key", "known_hosts": "known_hosts", "config": "ssh_config"}
        hosts = {name: {"address": "127.0.0.1", "python": sys.executable} | host for name, host in hosts.items()}
        (path := folder / "hosts.yaml").write_text(yaml.safe_dump({"ssh": ssh, "hosts": hosts}, sort_keys=False))
        return path

    return make


def test_one_hosts_trouble_is_named_and_costs_no_other_its_report(sshd, inventory):
    folder, keygen = sshd[0], [tool("ssh-keygen"), "-q"]
    subprocess.run([*keygen, "-t", "ed25519", "-N", "", "-f", "old"], cwd=folder, check=True)
    subprocess.run([*keygen, "-s", "key", "-I", "old", "-n", USER, "-V", "-2d:-1d", "old.pub"], cwd=folder, check=True)
    write(folder, {"none": "", "other": f"node {(folder / 'old.pub').read_text()}"})
    troubles = {
        "closed": ({"port": free_port()}, "Connection refused"),
        "expired": ({"identity": "old"}, "certificate has expired"),
        "stranger": ({"known_hosts": "none"}, "host key is not known"),
        "replaced": ({"known_hosts": "other"}, "host key has changed"),
        "bare": ({"python": "python; touch made"}, "Set `python`"),
    }
    done = aegis("node", "check", "-i", inventory(good={}, **{name: host for name, (host, _) in troubles.items()}))
    good, *others = done.lines
    assert (len(good["checks"]), bool(good["boot_id"])) == (25, True)
    for report, (name, (_, words)) in zip(others, troubles.items(), strict=True):
        assert report["verdict"] == "unknown"
        assert report["checks"][0]["evidence"].startswith(f"Cannot reach {name}: ")
        assert words in report["checks"][0]["evidence"]
    assert done.errors.startswith(f"Run {good['run']}: 0 of 6 nodes passed.")
    assert f"{', '.join(troubles)}." in done.errors
    assert not (folder / "made").exists()
    assert "PRIVATE KEY" not in aegis("log", "export", good["run"]).output


def test_an_unreachable_host_stops_configure_before_it_plans(inventory):
    path = inventory(good={}, closed={"port": free_port()})
    done = aegis("node", "configure", "-i", path, "--apply")
    assert (done.code, done.errors.startswith("Nothing was changed. Cannot reach closed")) == (3, True)


RAIL = "{interface: eth1, address: 10.0.0.2/24}"
REFUSED = {
    "hosts:\n  a:\n    adress: x": ":3: hosts.a.adress: unknown key. Did you mean 'address'?",
    "hosts: [a]\nprofile:\n  hugepage: 1": ":3: profile.hugepage: unknown key. Did you mean 'hugepages'?",
    "hosts: [a]\nprofile:\n  waive: [ec]": "Did you mean 'ecc'?",
    "hosts: [a]\nprofile:\n  packages: ['a; b']": ":3: profile.packages[0]: should be one package",
    "hosts: [a]\nprofile:\n  cuda: 12.10": ":3: profile.cuda: should be text",
    "hosts:\n  a: {address: -oName=x}": ":2: hosts.a.address: should be a host name",
    "hosts:\n  $(a): {}": ":2: hosts.$(a): should be letters",
    'hosts:\n  a: {user: "me\\n"}': ":2: hosts.a.user: should be letters",
    "hosts: [a, root@b]": ":1: hosts: 'root@b' is not one host's name",
    "a slots=8\nb slots=8": ":1: an inventory is YAML, such as",
    f"hosts: [{'a,' * 1025}]": "there are 1025, and the limit is 1024",
    "hosts: {}": ":1: hosts: ",
    "hosts: [a]\nssh:\n  identity: absent": ":3: ssh.identity: there is no such file",
    "hosts:\n  a:\n    rails: [{interface: e, address: 10.0.0.2}]": "rails[0].address: should be an IPv4 address with",
    "hosts:\n  a:\n    rails: [{interface: e, address: 10.0.0.2/24, gateway: 10.0.1.1}]": "address of 10.0.0.0/24",
    f"hosts:\n  a:\n    rails: [{RAIL}]\n  b:\n    rails: [{RAIL}]": ":5: hosts.b.rails[0].address: eth1 of a has it",
    f"hosts:\n  a:\n    rails: [{RAIL}]\n  b:": ":4: hosts.b.rails: 0 are given here, and 1 for a",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_bad_inventory_names_its_place(tmp_path, text, message):
    (path := tmp_path / "hosts.yaml").write_text(text)
    with pytest.raises(BadInput, match=r"hosts\.yaml") as raised:
        read_inventory(path)
    assert message in str(raised.value)
