"""Keys and routes out, for models, searches and pull requests. These read settings, and connect to nothing."""

import ipaddress
import os

import pytest

from aegis.pulls import Destination
from aegis.settings import load_settings
from aegis_attestor.pulls.access import Access
from aegis_models import Provider
from aegis_models.settings import ModelSettings
from aegis_oracle.librarian import Librarian
from deploy.rendered import compose_config, compose_model, manifests, new_secrets, outside_flags, selected, workloads
from local import LocalError
from local.outside import OUTSIDE, granted

USERS = {"models": {"red", "blue", "evolver"}, "research": {"oracle"}, "pull-requests": {"attestor"}}
KEYS = {"models": "for-the-models", "research": "for-the-search", "pull-requests": "for-the-code-host"}
GIVEN = {
    "AEGIS_MODEL_PRESET": "nebius",
    "NEBIUS_API_KEY": KEYS["models"],
    "TAVILY_API_KEY": KEYS["research"],
    "AEGIS_GITHUB_TOKEN": KEYS["pull-requests"],
    "AEGIS_GITHUB_REPOSITORIES": "team/*",
}
CHOICES = pytest.mark.parametrize("allowed", [(), *((name,) for name in OUTSIDE), tuple(OUTSIDE)], ids="+".join)


def holders(environments):
    found = {name: {each for each, env in environments.items() if key in repr(env)} for name, key in KEYS.items()}
    return {name: services for name, services in found.items() if services}


@pytest.fixture
def secrets(tmp_path):
    return new_secrets(tmp_path / "env") | GIVEN


@CHOICES
def test_make_up_gives_a_key_only_to_its_users_and_only_if_allowed(allowed):
    shares = granted(allowed, GIVEN | {"HTTPS_PROXY": "the proxy", "AWS_SECRET_ACCESS_KEY": "another's"})
    assert holders(shares) == {name: USERS[name] for name in allowed}
    assert all(share.keys() - GIVEN.keys() == {"HTTPS_PROXY"} for share in shares.values())


@pytest.mark.parametrize("name", OUTSIDE)
def test_make_up_refuses_to_allow_what_is_not_configured(name):
    with pytest.raises(LocalError, match=f"--allow {name} needs "):
        granted([name], dict.fromkeys(GIVEN, "") | {"GITHUB_TOKEN": "some other program's"})


@CHOICES
def test_compose_gives_a_key_and_a_route_only_to_its_users_and_only_if_allowed(secrets, allowed):
    model = compose_model(secrets, "--profile", "gpu", *outside_flags(*allowed))
    services, wanted = model["services"], {name: USERS[name] for name in allowed}
    outward = (name for name, network in model["networks"].items() if not network.get("internal"))
    routes = {name: {each for each in services if name in services[each]["networks"]} for name in outward}
    assert (holders(services), routes) == (wanted, wanted | {"edge": {"gateway"}})
    assert all("log" in service["networks"] for name, service in services.items() if name != "postgres")


def test_compose_s_environments_switch_each_on(secrets, monkeypatch, tmp_path):
    services = compose_model(secrets, *outside_flags(*OUTSIDE))["services"]

    def within(name, read):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", services[name]["environment"] | {"PATH": os.environ["PATH"]})
            return read()

    assert {f"AEGIS_{name.upper()}" for name in ModelSettings.model_fields} < services["red"]["environment"].keys()
    assert [len(within(name, Provider.configured).seats) for name in ("red", "blue")] == [2, 2]
    assert within("oracle", lambda: Librarian.configured(tmp_path)) is not None
    access = within("attestor", lambda: Access.of(load_settings(), Destination(repository="team/kernels")))
    assert access.token == KEYS["pull-requests"]


@pytest.mark.parametrize("name", ["TAVILY_API_KEY", "AEGIS_GITHUB_TOKEN", "AEGIS_GITHUB_REPOSITORIES"])
def test_compose_names_what_is_missing(secrets, name):
    assert f"{name} is missing a value" in compose_config(secrets | {name: ""}, *outside_flags(*OUTSIDE)).stderr


@CHOICES
def test_kubernetes_gives_a_secret_and_a_route_only_to_its_users_and_only_if_allowed(tmp_path, allowed):
    objects = manifests(tmp_path, "gpu", *allowed)
    mounted = {
        (source["secretRef"]["name"], name)
        for name, spec in workloads(objects).items()
        for container in spec["template"]["spec"]["containers"]
        for source in container.get("envFrom", ())
    }
    assert mounted == {(f"aegis-{name}", user) for name in allowed for user in USERS[name]}

    routes = {}
    for policy in (each for each in objects if each["kind"] == "NetworkPolicy"):
        assert policy["metadata"]["namespace"] == "aegis"
        for rule in policy["spec"].get("egress", ()):
            if blocks := [peer["ipBlock"] for peer in rule["to"] if "ipBlock" in peer]:
                routes[policy["metadata"]["name"]] = selected(policy["spec"]["podSelector"], objects)
                assert rule["ports"] == [{"port": 443}]
                inside = ("10.1.2.3", "100.64.0.1", "169.254.1.1", "172.20.0.1", "192.168.1.1", "fd00::1", "fe80::1")
                assert not any(covers(block, address) for block in blocks for address in inside)
                assert all(any(covers(block, each) for block in blocks) for each in ("203.0.113.1", "2001:db8::1"))
    assert routes == {name: USERS[name] for name in allowed}


def covers(block, address):
    def within(network):
        return ipaddress.ip_address(address) in ipaddress.ip_network(network)

    return within(block["cidr"]) and not any(map(within, block.get("except", ())))
