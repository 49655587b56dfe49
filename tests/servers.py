"""Real servers and real commands, for tests."""

import http.client
import json
import os
import signal
import ssl
import subprocess
import sys
import tarfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from aegis.settings import Settings
from local import Process, free_port, tool
from local.host import LOOPBACK, fetch, new_secret

AEGIS = [sys.executable, "-m", "aegis_cli"]
STORED = Path(__file__).with_name("log") / "stored"


def aegis(*args, code=0, env=None, stdin=None):
    command = [*AEGIS, *map(str, args)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | (env or {}), input=stdin, timeout=600
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert code in (done.returncode, None), done.stdout + done.stderr
    return done


def interruptible(*args):
    """A job in the background inherits an ignored SIGINT, which a terminal's would not."""
    restore = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen([*AEGIS, *args], stderr=subprocess.PIPE, text=True, preexec_fn=restore)


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def settings_on(nats, user="admin", **others):
    login = {"nats_url": nats.url, "nats_user": user, "nats_password": nats.passwords[user]}
    return Settings(**{"home": nats.folder / "client", **login, **others})


def unpack(folder, version=1):
    """What `stored/make.py` wrote."""
    with tarfile.open(STORED / f"format-{version}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Python has none before 3.11.4.
        archive.extractall(folder)
    return folder


def flip(files, marker):
    """Changes one bit inside the first `marker` that any of the files has."""
    path = next(path for path in sorted(files) if marker in path.read_bytes())
    data = bytearray(path.read_bytes())
    data[data.index(marker) + len(marker) // 2] ^= 1
    path.write_bytes(data)


@dataclass
class Answer:
    status: int
    body: str
    warnings: list[str]


@dataclass
class ApiServer:
    port: int
    token: str
    certificate: Path

    def ask(self, method, path, body=None, content_type="application/json"):
        trust = ssl.create_default_context(cafile=self.certificate)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        with closing(http.client.HTTPSConnection(LOOPBACK, self.port, context=trust, timeout=60)) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return Answer(response.status, response.read().decode(), response.headers.get_all("Warning", []))

    def ready(self):
        try:
            return self.ask("GET", "/readyz").status == http.client.OK
        except OSError:
            return False

    def create(self, manifest, *, dry_run=False):
        version, kind = manifest["apiVersion"], manifest["kind"].lower()
        group = "/api/v1" if version == "v1" else f"/apis/{version}"
        scope = f"/namespaces/{namespace}" if (namespace := manifest["metadata"].get("namespace")) else ""
        plural = kind[:-1] + "ies" if kind.endswith("y") else kind + "s"
        return self.ask("POST", f"{group}{scope}/{plural}?fieldValidation=Strict{'&dryRun=All' * dry_run}", manifest)

    def kubeconfig(self, path, user=None, **cluster):
        cluster = {
            "server": f"https://{LOOPBACK}:{self.port}",
            "certificate-authority": str(self.certificate),
        } | cluster
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "loopback", "user": "operator"}}],
            "clusters": [{"name": "loopback", "cluster": cluster}],
            "users": [{"name": "operator", "user": user or {"token": self.token}}],
        }
        path.write_text(json.dumps(config))
        return path


@contextmanager
def api_server(folder, *flags):
    port = free_port()
    clients, peers = (f"http://{LOOPBACK}:{number}" for number in (port, free_port()))
    etcd = [
        tool("etcd"), f"--data-dir={folder / 'etcd'}", f"--initial-cluster=default={peers}",
        f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}",
    ]  # fmt: skip
    api = ApiServer(free_port(), new_secret(), folder / "apiserver.crt")
    key, tokens = folder / "accounts.pem", folder / "tokens.csv"
    private = ec.generate_private_key(ec.SECP256R1())
    key.write_bytes(private.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
    tokens.write_text(f"{api.token},admin,admin,system:masters\n")
    server = [
        tool("kube-apiserver"), f"--etcd-servers={clients}", f"--cert-dir={folder}", f"--token-auth-file={tokens}",
        f"--bind-address={LOOPBACK}", f"--advertise-address={LOOPBACK}", f"--secure-port={api.port}",
        f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
        "--service-account-issuer=aegis", "--service-cluster-ip-range=10.0.0.0/24", "--endpoint-reconciler-type=none",
        "--authorization-mode=RBAC", "--allow-privileged", "--kubelet-preferred-address-types=InternalIP",
        # The cache needs a newer etcd than conda-forge has.
        "--watch-cache=false",
        # No controller runs to make the account that a pod is given, or to lift a new node's taint.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition", *flags,
    ]  # fmt: skip
    with (
        Process(etcd, folder / "etcd.log", ready=lambda: fetch(port, "/health") is not None),
        Process(server, folder / "apiserver.log", ready=api.ready) as process,
    ):
        try:
            yield api
        finally:
            process.kill()


@contextmanager
def control_plane(folder, *flags):
    """An API server, with the scheduler and the controllers that make pods. No kubelet runs them."""
    with api_server(folder, *flags) as api, ExitStack() as running:
        common = [f"--kubeconfig={api.kubeconfig(folder / 'kubeconfig')}", "--secure-port=0", "--leader-elect=false"]
        own = {
            "kube-scheduler": [],
            "kube-controller-manager": ["--controllers=daemonset,job", f"--flex-volume-plugin-dir={folder / 'flex'}"],
        }
        for name, extra in own.items():
            running.enter_context(Process([tool(name), *common, *extra], folder / f"{name}.log"))
        yield api
