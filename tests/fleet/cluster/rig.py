"""An operator's files, and a cluster whose kubelets are played by the test."""

import io
import json
import secrets
import ssl
import sys
import threading
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import yaml
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from aegis.checks import CheckResult
from aegis_cli.main import main
from aegis_fleet.facts import Facts, Gpu, Port
from aegis_fleet.reports import NodeReport
from local.host import LOOPBACK

GPU, EFA = "nvidia.com/gpu", "vpc.amazonaws.com/efa"
WORKLOAD = {"image": "example.com/train:1", "command": ["torchrun", "train.py"], "nodes": 2}
SETTINGS = {"efa": {"FI_PROVIDER": "efa"}, "ib": {"NCCL_NET": "IB", "NCCL_IB_HCA": "=mlx5_0:1"}}
AUTHORITY = "CN=clients"
_KEY = ec.generate_private_key(ec.SECP256R1())


def eventually(happened, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := happened()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.1)
    return result


def certificate(days, subject="CN=operator,O=system:masters"):
    """Signed by the authority that the tests' API server trusts for clients."""
    issuer, name = map(x509.Name.from_rfc4514_string, (AUTHORITY, subject))
    now, constraints = datetime.now(UTC), x509.BasicConstraints(ca=subject == AUTHORITY, path_length=None)
    builder = x509.CertificateBuilder(issuer, name, _KEY.public_key(), 1, now - timedelta(9), now + timedelta(days))
    signed = builder.add_extension(constraints, critical=True).sign(_KEY, SHA256())
    return signed.public_bytes(Encoding.PEM), _KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def report(name, boot=None, fabric="efa", rails=8, failing=None):
    ports = [Port(device=f"mlx5_{n}", number=1, interfaces=(f"ib{n}",)) for n in range(rails)]
    ports.append(Port(device="mlx5_bond_0", number=1, interfaces=("bond0",), set_aside="It is the storage network's."))
    return NodeReport(
        node=name,
        boot_id=boot or f"{name}-boot-1",
        verdict="fail" if failing else "pass",
        gpus=8,
        fabric=fabric,
        rails=rails,
        checks=[CheckResult(check=failing, status="fail", evidence="")] if failing else [],
        settings=SETTINGS.get(fabric, {}) | {"NCCL_SOCKET_IFNAME": "=ens5"},
        facts=Facts(gpus=[Gpu(index=n, name="NVIDIA H100") for n in range(8)], ports=ports),
    )


def thing(kind, name, version="v1", after=None, **fields):
    metadata = {"name": name} | ({"annotations": {"aegis/depends-on": after}} if after else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def pod_spec(limits=None, **fields):
    return {
        "containers": [{"name": "main", "image": "example.com/main:1", "resources": {"limits": limits or {}}}]
    } | fields


def job(name, limits=None, pods=1, after=None, **fields):
    template = {"spec": pod_spec(limits, restartPolicy="Never", **fields)}
    return thing("Job", name, "batch/v1", after, spec={"parallelism": pods, "completions": pods, "template": template})


def daemon(kind, name, after=None, **fields):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**fields)}
    return thing(kind, name, "apps/v1", after, spec={"selector": {"matchLabels": {"app": name}}, "template": template})


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def steps(self):
        return {each["step"]: each["status"] for each in self.json["steps"]}

    def detail(self, step):
        return next(each["detail"] for each in self.json["steps"] if each["step"] == step)


def aegis(*args, code=0):
    """The command line in this process, since starting one costs more than most of these commands do."""
    out, err = io.StringIO(), io.StringIO()
    with mock.patch.object(sys, "argv", ["aegis", *map(str, args)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as end:
            ran = Ran(end.code or 0, out.getvalue(), err.getvalue())
    assert code in (ran.code, None), ran.out + ran.err
    return ran


class Site:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "cluster.yaml"
        self.namespace = f"t{secrets.token_hex(4)}"
        self.a, self.b, self.c = (f"{self.namespace}-{letter}" for letter in "abc")
        self.checked(report(self.a), report(self.b))

    def checked(self, *reports):
        (self.folder / "nodes.jsonl").write_text("".join(f"{each.model_dump_json()}\n" for each in reports))

    def write(self, *manifests, **keys):
        base = {"name": "train", "namespace": self.namespace, "kubeconfig": "kubeconfig", "inventory": "nodes.jsonl"}
        if manifests:
            (self.folder / "own.yaml").write_text(yaml.safe_dump_all(manifests, sort_keys=False))
            base["manifests"] = ["own.yaml"]
        self.file.write_text(yaml.safe_dump(base | keys, sort_keys=False))

    def run(self, command, *flags, code=0):
        return aegis("cluster", command, self.file, *flags, code=code)

    def digest(self, *flags):
        return self.run("plan", "--json", *flags).json["digest"]

    def apply(self, *flags, code=0):
        """One that should pass may wait for the scheduler. One that should not looks once."""
        wait = 120 if code == 0 else 0
        return self.run("apply", "--json", "--approve", self.digest(*flags), "--wait", wait, *flags, code=code)

    def log(self):
        """The events, and all of the log as text."""
        records = [json.loads(line) for line in aegis("log", "export").out.splitlines()]
        blobs = [path.read_text() for path in (self.folder / "home/blobs").rglob("*") if path.is_file()]
        events = [each | {"body": json.loads(each["body"])} for each in records if each["kind"] == "event"]
        return events, json.dumps(events) + "".join(blobs)


class Cluster(Site):
    def __init__(self, folder, api, logs):
        super().__init__(folder)
        self.api, self.logs = api, logs
        api.kubeconfig(folder / "kubeconfig")
        self.join(self.a)
        self.join(self.b)

    def call(self, method, path, body=None):
        answer = self.api.ask(
            method, path, body, "application/merge-patch+json" if method == "PATCH" else "application/json"
        )
        assert answer.status < 300, answer.body
        return json.loads(answer.body)

    def join(self, name):
        status = {
            "nodeInfo": {"bootID": f"{name}-boot-1"},
            "allocatable": {"cpu": "96", "memory": "1Ti", "pods": "110"},
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.logs.server_port}},
        }
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
        self.call("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})

    def register(self, *names, devices=None):
        for name in names or (self.a, self.b):
            allocatable = devices or {GPU: "8", EFA: "8"}
            self.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"allocatable": allocatable}})

    def taint(self, name, *keys):
        taints = [{"key": key, "value": "yes", "effect": "NoSchedule"} for key in keys]
        self.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": taints}})

    def reboot(self, name):
        self.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"nodeInfo": {"bootID": f"{name}-boot-2"}}})

    def validated(self):
        path = f"/api/v1/nodes?labelSelector=validated.{self.namespace}.aegis/train"
        return [node["metadata"]["name"] for node in self.call("GET", path)["items"]]

    def every(self, plural, root="/api/v1", namespace=None):
        return self.call("GET", f"{root}/namespaces/{namespace or self.namespace}/{plural}")["items"]

    def jobs(self):
        return {each["metadata"]["name"]: each for each in self.every("jobs", "/apis/batch/v1")}

    def pods(self, prefix=""):
        return [pod for pod in self.every("pods") if pod["metadata"]["name"].startswith(prefix)]

    def bound(self, prefix=""):
        running = [pod for pod in self.pods(prefix) if pod["status"]["phase"] not in ("Succeeded", "Failed")]
        return sorted(pod["spec"]["nodeName"] for pod in running if "nodeName" in pod["spec"])

    def set_status(self, pod, **status):
        path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format(**pod["metadata"])
        self.call("PATCH", path, {"status": status})

    def finish(self, name, count, phase="Succeeded"):
        eventually(lambda: len(self.bound(name)) == count)
        for pod in self.pods(name):
            self.set_status(pod, phase=phase)
        ended = {"Complete", "Failed"}
        eventually(lambda: ended & {each["type"] for each in self.jobs()[name]["status"].get("conditions", ())})

    def untouched(self):
        nodes = self.call("GET", "/api/v1/nodes")["items"]
        labels = {key for node in nodes for key in node["metadata"]["labels"]}
        return (
            labels == {"kubernetes.io/hostname"}
            and self.api.ask("GET", f"/api/v1/namespaces/{self.namespace}").status == 404
        )

    def clear(self):
        for path in (
            "/apis/apps/v1/namespaces/kube-system/daemonsets",
            f"/apis/apps/v1/namespaces/{self.namespace}/daemonsets",
            f"/apis/apps/v1/namespaces/{self.namespace}/deployments",
            f"/apis/batch/v1/namespaces/{self.namespace}/jobs",
            f"/api/v1/namespaces/{self.namespace}/pods?gracePeriodSeconds=0",
            "/api/v1/namespaces/kube-system/pods?gracePeriodSeconds=0",
            "/api/v1/nodes",
        ):
            self.api.ask("DELETE", path)


class _Logs(BaseHTTPRequestHandler):
    def do_GET(self):
        text = self.server.text
        self.send_response(404 if text is None else 200)
        self.end_headers()
        self.wfile.write((text or "").encode())

    def log_message(self, *_):
        pass


@contextmanager
def log_server(certificate):
    """The one part of a kubelet that the API server asks for a pod's log. Every pod's is `text`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with ThreadingHTTPServer((LOOPBACK, 0), _Logs) as server:
        server.socket, server.text = context.wrap_socket(server.socket, server_side=True), None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
