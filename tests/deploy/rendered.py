"""compose.yaml and the manifests as their own tools render them, and the containers that either would start."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from local import tool
from local.host import ROOT

KUBERNETES = ROOT / "deploy/kubernetes"


@dataclass(frozen=True)
class Container:
    name: str
    host: str
    args: list[str]
    env: dict[str, str]


@dataclass(frozen=True)
class Deployment:
    secrets: dict[str, str]
    containers: list[Container]
    nats_files: dict[str, str]
    """By their paths in the container."""

    def named(self, name):
        return [container for container in self.containers if container.name == name]

    @property
    def services(self):
        return [container for container in self.containers if container.name not in ("nats", "postgres")]


def new_env(path):
    return subprocess.run([ROOT / "deploy/new-env.sh", path], capture_output=True, text=True)


def new_secrets(path):
    new_env(path).check_returncode()
    return dict(line.split("=") for line in path.read_text().splitlines())


def compose_config(secrets, *flags):
    """Sees `secrets` alone: neither the caller's environment nor the checkout's .env."""
    command = [tool("docker-compose"), "--file", ROOT / "compose.yaml", "--env-file", os.devnull, *flags]
    return subprocess.run([*command, "config", "--format", "json"], env=secrets, capture_output=True, text=True)


def compose_model(secrets, *flags):
    done = compose_config(secrets, *flags)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def outside_flags(*names):
    return [word for name in names for word in ("--file", ROOT / f"deploy/compose/{name}.yaml")]


def manifests(folder, *components):
    """The base with these components, through an overlay as docs/deploy.md describes."""
    base, *extras = (os.path.relpath(KUBERNETES / name, folder) for name in ("base", *components))
    (folder / "kustomization.yaml").write_text(json.dumps({"resources": [base], "components": extras}))
    done = subprocess.run([tool("kustomize"), "build", folder], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


def workloads(objects):
    return {each["metadata"]["name"]: each["spec"] for each in objects if each["kind"] in ("Deployment", "StatefulSet")}


def selected(selector, objects):
    wanted = [(key, [value]) for key, value in selector.get("matchLabels", {}).items()]
    for rule in selector.get("matchExpressions", ()):
        assert rule["operator"] == "In"
        wanted.append((rule["key"], rule["values"]))
    labels = {name: spec["template"]["metadata"]["labels"] for name, spec in workloads(objects).items()}
    return {name for name in labels if all(labels[name].get(key) in values for key, values in wanted)}


def compose(folder):
    secrets = new_secrets(folder / "env")
    services = compose_model(secrets, "--profile", "gpu")["services"]
    containers = [Container(name, name, each.get("command"), each["environment"]) for name, each in services.items()]
    (config,) = (volume for volume in services["nats"]["volumes"] if volume["type"] == "bind")
    files = {f"{config['target']}/{path.name}": path.read_text() for path in Path(config["source"]).iterdir()}
    return Deployment(secrets, containers, files)


def kubernetes(folder, components=("gpu",)):
    secrets = new_secrets(folder / "env")
    objects = manifests(folder, *components)
    containers = []
    for name, spec in workloads(objects).items():
        (container,) = spec["template"]["spec"]["containers"]
        assert "envFrom" not in container
        for index in range(spec["replicas"] if "serviceName" in spec else 1):
            pod = f"{name}-{index}"
            host = f"{pod}.{spec['serviceName']}" if "serviceName" in spec else pod
            containers.append(Container(name, host, container.get("args"), _environment(container, pod, secrets)))
    return Deployment(secrets, containers, _config_files(objects, workloads(objects)["nats"]["template"]["spec"]))


def _environment(container, pod, secrets):
    """As the kubelet makes it: in order, with $(NAME) standing for an earlier variable."""
    env = {}
    for variable in container["env"]:
        match variable:
            case {"value": text}:
                value = re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)
            case {"valueFrom": {"secretKeyRef": {"name": "aegis", "key": key}}}:
                value = secrets[key]
            case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                value = pod
            case _:
                raise AssertionError(f"Cannot resolve {variable}.")
        env[variable["name"]] = value
    return env


def _config_files(objects, pod):
    (volume,) = (volume for volume in pod["volumes"] if "configMap" in volume)
    (mount,) = (mount for mount in pod["containers"][0]["volumeMounts"] if mount["name"] == volume["name"])
    maps = {each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "ConfigMap"}
    return {f"{mount['mountPath']}/{name}": text for name, text in maps[volume["configMap"]["name"]].items()}
