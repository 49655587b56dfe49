"""What Compose and Kubernetes would start, tried on the real programs."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
import typer

from aegis.settings import Settings, load_settings
from aegis_cli.main import app
from aegis_models.settings import ModelSettings
from aegis_oracle.librarian import SearchSettings
from deploy import rendered
from local import Postgres, Process, free_port, tool
from local.host import LOOPBACK, ROOT, fetch, write_private
from local.process import stop_all

MONITOR_PORT = 9464


@pytest.fixture(params=[rendered.compose, rendered.kubernetes], ids=lambda render: render.__name__)
def deployment(request, tmp_path):
    return request.param(tmp_path)


def test_no_container_has_the_secret_of_another(deployment):
    extras = {"gateway": {"AEGIS_TOKEN", "POSTGRES_PASSWORD"}, "knowledge": {"POSTGRES_PASSWORD"}}
    for container in deployment.containers:
        held = {name for name, value in deployment.secrets.items() if value in repr(container.env)}
        if container.name == "nats":
            assert held <= {name for name in deployment.secrets if name.startswith("NATS_")}
        elif container.name == "postgres":
            assert held == {"POSTGRES_PASSWORD"}
        else:
            user = container.args[1]
            assert container.env["AEGIS_NATS_USER"] == user == container.name.removesuffix("-gpu")
            assert held == {f"NATS_PASSWORD_{user.upper()}", *extras.get(user, ())}
        assert not [value for value in deployment.secrets.values() if value in repr(container.args)]


def test_nats_accepts_its_configuration_with_exactly_its_environment(deployment, tmp_path):
    for node in deployment.named("nats"):
        command = [*nats_command(node, deployment, tmp_path), "-t"]
        done = subprocess.run(command, env=node.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_aegis_accepts_every_command_line_and_environment(deployment, monkeypatch):
    serve = typer.main.get_command(app).commands["serve"]
    for service in deployment.services:
        assert service.args[0] == "serve"
        serve.make_context("serve", service.args[1:])
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", service.env)
            given = load_settings().model_fields_set - {"home"}
        assert {f"AEGIS_{name.upper()}" for name in given} == {name for name in service.env if "AEGIS" in name}


def test_every_variable_that_the_files_mention_is_a_setting():
    files = [ROOT / "compose.yaml", ROOT / "deploy/docker/Dockerfile", ROOT / "docs/deploy.md"]
    files += [*(ROOT / "deploy").rglob("*.yaml"), *(ROOT / "deploy/local").glob("*.py")]
    mentioned = {name.lower() for path in files for name in re.findall(r"\bAEGIS_(\w*[A-Z])\b", path.read_text())}
    known = {*Settings.model_fields, *ModelSettings.model_fields, *SearchSettings.model_fields}
    assert {"home", "tls_cert", "model_url"} <= mentioned <= {name.removeprefix("aegis_") for name in known}


def test_every_service_becomes_ready_as_a_process_with_its_container_s_command_and_environment(deployment, tmp_path):
    """Only addresses and folders are changed. A wrong host, port, password or flag leaves a service unready."""
    (database,) = deployment.named("postgres")
    write_private(tmp_path / "secrets/postgres", database.env["POSTGRES_PASSWORD"])
    with Postgres(tmp_path) as postgres, ExitStack() as cleanup:
        url = postgres.create_database(database.env["POSTGRES_DB"])
        assert url.startswith(f"postgresql://{database.env['POSTGRES_USER']}:")
        ports = loopback_ports(deployment) | {"postgres:5432": int(re.search(r":(\d+)/", url)[1])}
        nodes, services = [], []
        cleanup.callback(stop_all, nodes)
        cleanup.callback(stop_all, services)
        readiness = []
        for container in deployment.containers:
            if container.name in ("postgres", "sandbox-gpu"):
                continue
            move = partial(on_loopback, host=container.host, ports=ports)
            env = {name: move(value) for name, value in container.env.items()}
            folder, log = tmp_path / container.host, tmp_path / f"{container.host}.log"
            if container.name == "nats":
                env["NATS_STORE"] = env["NATS_STORE"].replace("/", f"{folder}/", 1)
                nodes.append(process := Process(nats_command(container, deployment, tmp_path), log, env))
                readiness.append((process, ports[f"{container.host}:8222"], "/healthz"))
            else:
                command = [sys.executable, "-m", "aegis_cli", *map(move, container.args)]
                services.append(process := Process(command, log, env | {"AEGIS_HOME": str(folder)}))
                readiness.append((process, ports[f"{container.host}:{MONITOR_PORT}"], "/readyz"))
        for process in (*nodes, *services):
            process.start()
        for process, port, path in readiness:
            process.wait_until(lambda port=port, path=path: fetch(port, path) is not None)
        stop_all(services)
        assert {service.log.stem: service.stop() for service in services} == {each.log.stem: 0 for each in services}


def nats_command(node, deployment, root):
    """The node's command, with its configuration unpacked below `root`."""
    for name, text in deployment.nats_files.items():
        path = root / Path(name).relative_to("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    program, flag, config = node.args
    return [tool(program), flag, f"{root}{config}"]


def loopback_ports(deployment):
    """A port here for each one that a container listens on."""
    return {
        f"{container.host}:{port}": free_port()
        for container in deployment.containers
        for port in re.findall(r"(?:0\.0\.0\.0|127\.0\.0\.1):(\d+)", repr((container.args, container.env)))
    }


def on_loopback(text, host, ports):
    """Raises for an address at which no container listens."""

    def moved(address):
        name = host if address[1] in ("0.0.0.0", LOOPBACK) else address[1]
        return f"{LOOPBACK}:{ports[f'{name}:{address[2]}']}"

    return re.sub(r"([\w.-]+):(\d+)\b", moved, text)
