"""Two hosts with two rails each, and a router, in namespaces. All that they can write is under the test's folder."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from local import tool

HOSTS = ("a", "b")
USER = "operator"
PATH = f"{os.defpath}:/usr/sbin:/sbin"
ENTER = [sys.executable, "-IS", str(Path(__file__).with_name("enter.py"))]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def sshd_files(folder, *settings):
    """Keys for a server and for its client, who knows the server as `node`."""
    for name in ("host_key", "key"):
        subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    own = [f'HostKey "{folder}/host_key"', f'AuthorizedKeysFile "{folder}/key.pub"', "StrictModes no", "PidFile none"]
    files = {
        "sshd_config": "\n".join([*own, *settings]),
        "known_hosts": f"node {(folder / 'host_key.pub').read_text()}",
    }
    write(folder, files)


def etc_of(home):
    return {"passwd": f"{USER}:x:1000:1000::{home}:/bin/sh", "group": f"{USER}:x:1000:", "hosts": "127.0.0.1 localhost"}


def jail(folder, *options):
    """Where nobody is root, and the machine is read-only."""
    user = ["--unshare-user", "--uid", "1000", "--gid", "1000", "--die-with-parent"]
    return [
        tool("bwrap"),
        *user,
        "--ro-bind",
        "/",
        "/",
        "--dev-bind",
        "/dev",
        "/dev",
        "--bind",
        folder,
        folder,
        *options,
    ]


def address(host, rail, last=2):
    return f"198.18.{10 * rail + HOSTS.index(host) + 1}.{last}"


class Lab:
    def __init__(self, folder, stack):
        self.folder, self._stack, self.pids = folder, stack, {}
        sshd_files(folder, f"SetEnv PATH={folder}/bin:{PATH}")
        network = ["--unshare-net", "--cap-add", "ALL", "--bind", "/proc/sys/net", "/proc/sys/net"]
        self._hold("router", jail(folder, *network), "ip link set lo up; echo 1 > /proc/sys/net/ipv4/ip_forward")
        self.set_rp_filter("router", 0)
        for host in HOSTS:
            self._add(host)
        for host in HOSTS:  # The kernel reports a new link's state up to a second late.
            self.run(host, "until [ $(ip -o link | grep -c 'state UP') = 2 ]; do sleep 0.1; done")
        proxies = (
            f"Host {h}\n  ProxyCommand {shlex.join(self._in(h, tool('sshd'), '-i', '-f', folder / 'sshd_config'))}"
            for h in HOSTS
        )
        write(folder, {"ssh_config": "\n".join(["HostKeyAlias node", *proxies])})

    def _add(self, host):
        root = self.folder / host
        write(root / "etc", etc_of(root))
        shutil.copy("/etc/ld.so.cache", root / "etc")
        write(root / "sys", {"class/net/lo/mtu": 65536, "kernel/mm/hugepages/hugepages-2048kB/nr_hugepages": 0})
        (root / "sys/bus/pci/devices").mkdir(parents=True)
        for name in ("var", "tmp"):
            (root / name).mkdir()
        mounts = "".join(f"mount -n --bind {shlex.quote(str(root / name))} /{name}\n" for name in ("etc", "sys", "var"))
        self._hold(host, self._in("router", "unshare", "--net", "--mount"), f"{mounts}ip link set lo up")
        for rail in (0, 1):
            end = f"{host}{rail}"
            self.run(
                "router",
                f"ip link add {end} up type veth peer name rail{rail} netns {self.pids[host]}\n"
                f"ip address add {address(host, rail, 1)}/24 dev {end}",
            )
            self.run(host, f"ip address add {address(host, rail)}/24 dev rail{rail}; ip link set rail{rail} up")
        self.run(host, f"ip route add default via {address(host, 0, 1)}")

    def _hold(self, name, command, script):
        """The namespaces last until this process closes the pipe, or dies."""
        holder = subprocess.Popen(
            [*command, "sh", "-ec", f"{script}\necho $$; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": PATH},
        )
        self.pids[name] = int(self._stack.enter_context(holder).stdout.readline())

    def _in(self, host, *command):
        return [*ENTER, str(self.pids[host]), *map(str, command)]

    def run(self, host, script):
        done = subprocess.run(self._in(host, "sh", "-ec", script), capture_output=True, text=True, env={"PATH": PATH})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def set_rp_filter(self, host, mode):
        self.run(host, f"for file in /proc/sys/net/ipv4/conf/*/rp_filter; do echo {mode} > $file; done")

    def state(self):
        files = {
            path: path.read_bytes() for h in HOSTS for path in self.folder.glob(f"{h}/[es]*/**/*") if path.is_file()
        }
        return files, [self.run(host, "ip -4 address; ip rule; ip -4 route show table all") for host in HOSTS]

    def inventory(self, hosts=HOSTS, edit=lambda hosts: None, **profile):
        rails = {
            host: {
                "rails": [
                    {"interface": f"rail{n}", "address": f"{address(host, n)}/24", "gateway": address(host, n, 1)}
                    for n in (0, 1)
                ]
            }
            for host in hosts
        }
        edit(rails)
        ssh = {"user": USER, "identity": "key", "known_hosts": "known_hosts", "config": "ssh_config"}
        profile = {"gpus": 0, "fabric": "tcp", "shared_memory_mib": 0} | profile
        document = {"ssh": ssh | {"python": sys.executable}, "hosts": rails, "profile": profile}
        (path := self.folder / "hosts.yaml").write_text(yaml.safe_dump(document))
        return path


@contextmanager
def open_lab(folder):
    with ExitStack() as stack:
        yield Lab(folder, stack)
