import http.client
import json

import pytest

from deploy.rendered import manifests, selected, workloads
from local import SERVICES
from local.outside import OUTSIDE
from servers import api_server

SANDBOXES = {"sandbox", "sandbox-gpu"}


def pod_of(name, spec):
    """What a controller would create. Some rules are checked only on a pod."""
    claims = [claim["metadata"]["name"] for claim in spec.get("volumeClaimTemplates", ())]
    volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    template = spec["template"]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | {"name": name, "namespace": "aegis"},
        "spec": template["spec"] | {"volumes": template["spec"]["volumes"] + volumes},
    }


@pytest.fixture
def objects(tmp_path):
    return manifests(tmp_path, "gpu", "tls")


def test_the_api_server_accepts_everything_and_only_sandboxes_fall_short_of_restricted(tmp_path):
    objects = manifests(tmp_path, "gpu", "tls", *OUTSIDE)
    pods = {name: pod_of(name, spec) for name, spec in workloads(objects).items()}
    with api_server(tmp_path) as api:
        answers = [(each["metadata"]["name"], api.create(each)) for each in (*objects, *pods.values())]
        stored = json.loads(api.ask("GET", "/api/v1/namespaces/aegis/pods/sandbox").body)["spec"]
        misspelt = api.create(pods["red"] | {"spec": pods["red"]["spec"] | {"hostUser": False}})
    assert [(name, answer.body) for name, answer in answers if answer.status != http.client.CREATED] == []
    warnings = [(name, warning) for name, answer in answers for warning in answer.warnings]
    assert {name for name, _ in warnings} == SANDBOXES, warnings
    assert all("PodSecurity" in warning for _, warning in warnings), warnings
    # A server drops the fields of a feature that is off, even under strict validation.
    assert (stored["hostUsers"], stored["containers"][0]["securityContext"]["procMount"]) == (False, "Unmasked")
    assert misspelt.status == http.client.BAD_REQUEST
    assert "unknown field" in misspelt.body


def test_the_base_has_every_service_and_neither_a_gpu_nor_a_secret(objects, tmp_path):
    base = manifests(tmp_path)
    assert workloads(base).keys() == {"nats", "postgres", *SERVICES}
    assert "nvidia.com/gpu" not in json.dumps(base)
    assert "Secret" not in {each["kind"] for each in objects}


def test_every_container_is_probed_bounded_and_without_privileges(objects):
    for name, spec in workloads(objects).items():
        pod = spec["template"]["spec"]
        (container,) = pod["containers"]
        ports = {port["name"] for port in container["ports"]}
        for probe in (container[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness")):
            assert "exec" in probe or (probe.get("httpGet") or probe["tcpSocket"])["port"] in ports, name
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}, name
        assert "memory" in container["resources"]["limits"], name
        security = container["securityContext"]
        assert (security["capabilities"], security["allowPrivilegeEscalation"]) == ({"drop": ["ALL"]}, False), name
        assert security["readOnlyRootFilesystem"] and pod["securityContext"]["runAsNonRoot"], name
        assert pod["automountServiceAccountToken"] is False, name


def test_each_selector_picks_its_namesake_alone(objects):
    for each in (each for each in objects if "selector" in each.get("spec", {})):
        selector = each["spec"]["selector"]
        selector = {"matchLabels": selector} if each["kind"] == "Service" else selector
        assert selected(selector, objects) == {each["metadata"]["name"]}


def test_network_policies_allow_only_the_log_and_the_database(objects):
    policies = [each["spec"] for each in objects if each["kind"] == "NetworkPolicy"]

    def allowed(direction, side):
        rules = [(policy, rule) for policy in policies for rule in policy.get(direction, ())]
        assert all(rule[side] and rule["ports"] for _, rule in rules), "an empty list allows everything"
        return {
            (own, other, port["port"])
            for policy, rule in rules
            for own in selected(policy["podSelector"], objects)
            for peer in rule[side]
            if "namespaceSelector" not in peer
            for other in selected(peer["podSelector"], objects)
            for port in rule["ports"]
        }

    expected = {(name, "nats", 4222) for name in (*SERVICES, *SANDBOXES)}
    expected |= {("nats", "nats", 6222), ("gateway", "postgres", 5432), ("knowledge", "postgres", 5432)}
    assert allowed("egress", "to") == expected
    assert {(source, target, port) for target, source, port in allowed("ingress", "from")} == expected
    assert [policy["policyTypes"] for policy in policies if not policy["podSelector"]] == [["Ingress", "Egress"]]
