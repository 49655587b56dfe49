"""The pods that an object will have, and what each of them asks for."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from lightkube.utils.quantity import parse_quantity

from aegis_fleet.cluster.objects import Json, array, dig, entries, table, tables

GPU = "nvidia.com/gpu"
EFA = "vpc.amazonaws.com/efa"
SHARED_RDMA = "rdma/"
TRAINER_PATCH = "aegis/placement"
Amounts = dict[str, Decimal]

# These describe pods without making any.
_TEMPLATES = ("CustomResourceDefinition", "PodTemplate", "TrainingRuntime", "ClusterTrainingRuntime")


@dataclass(frozen=True)
class Pods:
    template: Json
    count: int
    containers: list[Json]

    @property
    def spec(self) -> Json:
        return table(self.template, "spec")

    @property
    def requests(self) -> Amounts:
        """As the scheduler adds them up: an init container runs alone, except beside the sidecars before it."""
        running: Amounts = {}
        peak: Amounts = {}
        for container in entries(self.spec, "initContainers"):
            during = add(running, asked_by(container))
            running = during if container.get("restartPolicy") == "Always" else running
            peak = _larger(peak, during)
        total = _larger(peak, add(running, *map(asked_by, self.containers))) | asked_by(self.spec)
        return add(total, amounts(table(self.spec, "overhead")), {"pods": Decimal(1)})

    @property
    def needs_devices(self) -> bool:
        return any(map(is_device, self.requests)) or bool(self.spec.get("resourceClaims"))


def pods_of(body: Json) -> list[Pods]:
    if body["kind"] == "TrainJob":
        return [_trainers(body)]
    return [] if body["kind"] in _TEMPLATES else list(_find(body, 1))


def device_pods(body: Json) -> list[Pods]:
    """A TrainJob's always count, since its runtime may ask for GPUs on its behalf."""
    return [pods for pods in pods_of(body) if pods.needs_devices or body["kind"] == "TrainJob"]


def wants_devices(body: Json) -> bool:
    """Also true of a custom resource that asks for them outside any pod template."""
    if body["kind"] in _TEMPLATES:
        return False
    return bool(device_pods(body)) or any(is_device(name) for each in tables(body) for name in asked_by(each))


def is_device(resource: str) -> bool:
    return resource.startswith(("nvidia.com/", EFA, SHARED_RDMA))


def asked_by(container: Json) -> Amounts:
    asked = amounts(table(container, "resources", "limits") | table(container, "resources", "requests"))
    return {name: amount for name, amount in asked.items() if amount > 0}


def amounts(quantities: Json) -> Amounts:
    found = {}
    for name, quantity in quantities.items():
        try:
            found[name] = parse_quantity(str(quantity)) or Decimal()
        except ValueError:
            continue  # The server's dry run will name it.
    return found


def add(*parts: Amounts, times: int = 1) -> Amounts:
    """The first, plus `times` each of the others."""
    total = dict(parts[0])
    for part in parts[1:]:
        for name, amount in part.items():
            total[name] = total.get(name, Decimal()) + amount * times
    return total


def in_words(amount: Decimal | int, resource: str) -> str:
    if resource.startswith(("memory", "hugepages-", "ephemeral-storage")):
        return f"{amount / 2**20:.0f}Mi {resource}"
    return f"{Decimal(amount).normalize():f} {resource}"


def _larger(one: Amounts, other: Amounts) -> Amounts:
    return {name: max(one.get(name, Decimal()), other.get(name, Decimal())) for name in one | other}


def _find(value: Any, count: int) -> Iterator[Pods]:
    if isinstance(dig(value, "spec", "containers"), list):
        yield Pods(value, count, entries(value, "spec", "containers"))
        return
    for inner in value.values() if isinstance(value, dict) else array(value):
        yield from _find(inner, count * _copies(table(value)))


def _copies(spec: Json) -> int:
    copies, at_once = (spec.get(key, 1) for key in ("replicas", "parallelism"))
    numbers = [number for number in (at_once, spec.get("completions")) if isinstance(number, int)]
    return max(0, (copies if isinstance(copies, int) else 1) * min(numbers, default=1))


def _trainers(body: Json) -> Pods:
    """A TrainJob has no template, so the patch that places its pods stands for one."""
    trainer = table(body, "spec", "trainer")
    ours = [patch for patch in entries(body, "spec", "runtimePatches") if patch.get("manager") == TRAINER_PATCH]
    job = dig(ours, 0, "trainingRuntimeSpec", "template", "spec", "replicatedJobs", 0)
    count = nodes if isinstance(nodes := trainer.get("numNodes"), int) else 1
    return Pods(table(job, "template", "spec", "template"), count, [{"resources": trainer.get("resourcesPerNode")}])


def trainer_patch(template: Json) -> Json:
    job = {"name": "node", "template": {"spec": {"template": template}}}
    return {"manager": TRAINER_PATCH, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [job]}}}}
