"""Kubeconfigs and their credentials, against a real API server."""

import base64
import json
import os
import sys
from contextlib import closing

import pytest

from aegis_fleet.cluster.api import Api
from aegis_fleet.cluster.kubeconfig import choose_context
from fleet.cluster.rig import aegis, certificate, thing
from local import free_port
from local.host import LOOPBACK

# Prints the next of the statuses in a file, in the version that it is asked for, as `aws eks get-token` does.
PLUGIN = """
import json, os, sys
statuses = json.load(open(sys.argv[1]))
json.dump(statuses[1:] or statuses, open(sys.argv[1], "w"))
assert os.environ["PROFILE"] == "gpu; prod"
version = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["apiVersion"]
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": statuses[0]}))
"""


def plugin(folder, *statuses, version="v1"):
    (folder / "the statuses").write_text(json.dumps(statuses))
    (folder / "log in").write_text(f"#!{sys.executable} -S\n{PLUGIN}")
    (folder / "log in").chmod(0o700)
    command = {
        "command": "./log in",
        "args": [str(folder / "the statuses")],
        "env": [{"name": "PROFILE", "value": "gpu; prod"}],
    }
    return {"exec": {"apiVersion": f"client.authentication.k8s.io/{version}", "interactiveMode": "Never", **command}}


def encoded(data):
    return base64.b64encode(data).decode()


def lists_namespaces(path, name=None):
    with closing(Api(choose_context(path, name))) as api:
        return "default" in [each["metadata"]["name"] for each in api.every("v1", "namespaces")]


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_an_exec_login_is_run_again_when_its_token_runs_out(api, tmp_path, version):
    user = plugin(tmp_path, {"token": "ran-out"}, {"token": api.token}, version=version)
    assert lists_namespaces(api.kubeconfig(tmp_path / "config", user))


def test_a_client_certificate_from_the_file_or_from_an_exec_login(api, tmp_path):
    pem, key = certificate(days=1)
    assert lists_namespaces(
        api.kubeconfig(tmp_path / "a", {"client-certificate-data": encoded(pem), "client-key-data": encoded(key)})
    )
    user = plugin(tmp_path, {"clientCertificateData": pem.decode(), "clientKeyData": key.decode()})
    assert lists_namespaces(api.kubeconfig(tmp_path / "b", user))


def test_merged_files_relative_paths_and_a_server_name(api, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(f"{api.token}\n")
    inline = {"certificate-authority": "", "certificate-authority-data": encoded(api.certificate.read_bytes())}
    api.kubeconfig(tmp_path / "second", {"tokenFile": "token"}, **inline, **{"tls-server-name": "kubernetes.default"})
    (tmp_path / "first").write_text(
        "current-context: mine\ncontexts: [{name: mine, context: {cluster: loopback, user: operator}}]"
    )
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("first", "absent", "second")))
    assert choose_context(None, None).name == "mine"
    assert lists_namespaces(None)


def test_a_credential_that_cannot_be_used_is_named_and_stays_out_of_the_log(cluster):
    pem, key = certificate(days=-1)
    claims = encoded(json.dumps({"exp": 1700000000}).encode()).rstrip("=")
    cases = [
        ({"token": f"e30.{claims}.c2lnbmVk"}, "It expired at 2023-11-14 22:13 UTC"),
        ({"token": "an-opaque-token"}, "It has expired, or is not for this cluster"),
        ({"client-certificate-data": encoded(pem), "client-key-data": encoded(key)}, "It expired at"),
        (
            plugin(cluster.folder, {"token": "an-opaque-token", "expirationTimestamp": "2020-01-02T03:04:05Z"}),
            "at 2020-01-02 03:04",
        ),
        ({"exec": {"command": "false"}}, "false, exited with 1"),
        ({"exec": {"command": "echo", "args": ["an-opaque-token"]}}, "did not print an ExecCredential"),
        ({"exec": {"command": "./absent", "installHint": "Install it."}}, "No such file or directory. Install it."),
        ({"token": cluster.api.token, "as": "intern"}, 'User "intern" cannot list resource "nodes"'),
    ]
    cluster.write(thing("ConfigMap", "config"))
    for user, expected in cases:
        cluster.api.kubeconfig(cluster.folder / "kubeconfig", user)
        said = cluster.run("apply", "--approve", "0" * 12, code=3).err
        assert expected in said and "user 'operator' (" in said and "kubeconfig:1)" in said, said
    assert cluster.untouched()
    _, text = cluster.log()
    assert not any(secret in text for secret in (claims, "an-opaque-token", encoded(key), cluster.api.token))


def test_an_unreachable_cluster_blocks_every_step(cluster):
    cluster.write()
    port = free_port()
    cluster.api.kubeconfig(cluster.folder / "kubeconfig", server=f"https://me:hunter22@{LOOPBACK}:{port}")
    ran = cluster.run("status", "--json", code=3)
    assert f"Cannot reach https://{LOOPBACK}:{port} (context 'test')" in ran.err and "refused" in ran.err
    assert [each["blocked_by"] for each in ran.json["steps"]] == [None] + ["reachable"] * 7
    assert "hunter22" not in ran.out + ran.err + cluster.log()[1]

    cluster.api.kubeconfig(cluster.folder / "kubeconfig", **{"tls-server-name": "another.example.com"})
    assert "CERTIFICATE_VERIFY_FAILED" in cluster.run("plan", code=3).err


def test_a_kubeconfig_that_cannot_be_used(cluster):
    cluster.write()
    assert "there is no context 'tset'. Did you mean 'test'?" in cluster.run("plan", "--context", "tset", code=2).err
    for fields, expected in (
        ({"server": ""}, "needs a `server`"),
        ({"certificate-authority": "gone.crt"}, f"there is no {cluster.folder}/gone.crt"),
        ({"certificate-authority": "", "certificate-authority-data": "bm8="}, "is malformed"),
    ):
        path = cluster.api.kubeconfig(cluster.folder / "other", **fields)
        assert expected in aegis("cluster", "status", cluster.file, "--kubeconfig", path, code=2).err
