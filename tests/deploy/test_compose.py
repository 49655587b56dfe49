import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.rendered import compose_config, compose_model, new_env, new_secrets
from local import SERVICES
from local.host import ROOT


@pytest.fixture
def secrets(tmp_path):
    return new_secrets(tmp_path / "env")


@pytest.fixture
def services(secrets):
    return compose_model(secrets, "--profile", "gpu")["services"]


def test_secrets_are_private_and_never_repeat(secrets, tmp_path):
    values = [*secrets.values(), *new_secrets(tmp_path / "other").values()]
    assert stat.S_IMODE((tmp_path / "env").stat().st_mode) == 0o600
    assert len(set(values)) == len(values)
    assert all(re.fullmatch("s[0-9a-f]{48}", value) for value in values)


def test_secrets_are_never_replaced(tmp_path):
    (tmp_path / "env").write_text("kept")
    done = new_env(tmp_path / "env")
    assert done.returncode == 1
    assert "was left as it is" in done.stderr
    assert (tmp_path / "env").read_text() == "kept"


def test_only_the_gpu_sandbox_needs_a_profile(secrets, services):
    assert compose_model(secrets)["services"].keys() == {"nats", "postgres", *SERVICES}
    assert services.keys() == {"nats", "postgres", *SERVICES, "sandbox-gpu"}


@pytest.mark.parametrize("empty", [False, True], ids=["unset", "empty"])
def test_no_secret_has_a_default(secrets, empty):
    for name in secrets.keys() - {"NATS_ROUTE_PASSWORD"}:
        others = {other: value for other, value in secrets.items() if other != name}
        done = compose_config(others | ({name: ""} if empty else {}))
        assert done.returncode != 0
        assert f"{name} is missing a value: run deploy/new-env.sh" in done.stderr


def test_only_the_gateway_is_published_and_only_on_loopback(services):
    ports = [(name, port["host_ip"], port["target"]) for name in services for port in services[name].get("ports", ())]
    assert ports == [("gateway", "127.0.0.1", 7411), ("gateway", "127.0.0.1", 7412)]


def test_networks_keep_services_from_the_outside_and_from_the_database(secrets):
    model = compose_model(secrets, "--profile", "gpu")

    def members(network):
        return {name for name, service in model["services"].items() if network in service["networks"]}

    outward = [name for name, network in model["networks"].items() if not network.get("internal")]
    assert [members(name) for name in outward] == [{"gateway"}]
    assert members("database") == {"postgres", "gateway", "knowledge"}
    assert members("log") == model["services"].keys() - {"postgres"}


def test_only_the_attestor_mounts_its_key(services):
    volumes = [(name, volume) for name, service in services.items() for volume in service.get("volumes", ())]
    assert [(name, volume["target"]) for name, volume in volumes if volume["source"] == "attestor"] == [
        ("attestor", "/var/lib/aegis")
    ]
    assert services["attestor"]["tmpfs"] == ["/tmp"]


def test_every_build_names_a_stage_that_ends_without_root(services):
    for build in (service["build"] for service in services.values() if "build" in service):
        stages = Path(build["context"], build["dockerfile"]).read_text().split("\nFROM ")
        (stage,) = (stage for stage in stages if stage.splitlines()[0].endswith(f" AS {build['target']}"))
        assert stage.strip().endswith("USER 10001:10001")


def test_the_services_image_has_what_a_server_needs_without_torch():
    listed = subprocess.check_output([sys.executable, "deploy/docker/requirements.py"], cwd=ROOT, text=True)
    names = set(re.findall(r"^[\w-]+", listed, re.MULTILINE))
    assert {"pydantic", "grpcio", "psycopg"} <= names
    assert not names & {"torch", "triton"}
