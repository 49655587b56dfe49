"""The plan: every object, in order, as it will be applied. It depends on no state that an apply changes."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

from aegis.model import sha256
from aegis.summaries import plural
from aegis_fleet.cluster import gangs, plugins
from aegis_fleet.cluster.api import Api
from aegis_fleet.cluster.dependencies import DEPENDS_ON, Catalogue
from aegis_fleet.cluster.gangs import Launch
from aegis_fleet.cluster.inputs import Inputs
from aegis_fleet.cluster.inventory import Member, has_driver
from aegis_fleet.cluster.objects import STEPS, Json, Manifest, Step, dig, digest, new
from aegis_fleet.cluster.ordering import Item, order
from aegis_fleet.cluster.placement import HARDWARE_LABEL, Placement
from aegis_fleet.cluster.pods import SHARED_RDMA, device_pods
from aegis_fleet.cluster.spec import Gang

DIGEST_ANNOTATION = "aegis/digest"


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    server: str
    placement: Placement
    launches: dict[Step, Launch]
    items: tuple[Item, ...]

    def of(self, step: Step) -> list[Item]:
        return [item for item in self.items if item.step == step]

    @property
    def needed(self) -> int:
        """How many nodes must pass a step for the step to pass."""
        return max((launch.nodes for launch in self.launches.values()), default=1)

    @property
    def summary(self) -> str:
        return f"{plural(len(self.items), 'object')} for {self.server}"

    @cached_property
    def outline(self) -> str:
        """What the operator approves, and the log keeps. The objects may hold credentials, so it has their digest."""
        spec, inventory, placement = self.inputs.spec, self.inputs.inventory, self.placement
        actions: dict[Step, list[str]] = {
            step: [f"apply {item.manifest.ref}" for item in self.of(step)] for step in STEPS
        }
        actions["reachable"].append(f"take {placement.validated_label} from each node that is not validated below")
        if placement.hardware:
            alike = ", ".join(report.node for report in inventory.reports if has_driver(report))
            actions["plugins"].insert(0, f"label with their own {HARDWARE_LABEL}: {alike}")
            counts = placement.devices(placement.hardware.gpus, placement.hardware.rails)
            wanted = " and ".join(f"{count} {name}" for name, count in counts.items())
            actions["resources"].append(f"wait for {wanted} on each of {self.needed} or more nodes")
        actions["fabric"] += [
            f"validate {report.node} while its boot id is {report.boot_id}" for report in inventory.verified
        ]
        if spec.benchmark and spec.benchmark.read_log:
            floor = f", and for {spec.benchmark.min_busbw:g} GB/s" if spec.benchmark.min_busbw else ""
            actions["benchmark"].append(f"read its log for the transport{floor}")
        lines = [f"Plan {spec.name}, for {self.server}"]
        for number, step in enumerate(STEPS, 1):
            lines += [f"{number}. {step}", *(f"   {action}" for action in actions[step])]
        return "\n".join([*lines, f"Objects: {digest([item.manifest.body for item in self.items])}", ""])

    @property
    def digest(self) -> str:
        return sha256(self.outline)


def check_offline(inputs: Inputs) -> None:
    """Finds a cycle without the cluster, and so without knowing which kinds have no namespace."""
    placement = Placement.of(inputs.spec, inputs.inventory, [])
    generated = list(_generated(inputs, placement, _launches(inputs, placement)))
    order([*generated, *(_in_namespace(each, inputs.spec.namespace) for each in inputs.manifests)])


def make_plan(inputs: Inputs, api: Api, members: Sequence[Member]) -> Plan:
    spec = inputs.spec
    placement = Placement.of(spec, inputs.inventory, members)
    launches = _launches(inputs, placement)
    catalogue = Catalogue([_in_namespace(each, spec.namespace) for each in inputs.manifests])
    manifests = list(_generated(inputs, placement, launches))
    manifests += [_in_namespace(each, spec.namespace * _namespaced(each, api, catalogue)) for each in inputs.manifests]
    for manifest in manifests:
        placement.confine(manifest)

    confined = [each.ref for each in manifests if device_pods(each.body)]
    if confined and spec.reboot_guard:
        guard = placement.reboot_guard(f"aegis-reboots.{spec.namespace}.{spec.name}", confined)
        manifests += [Manifest(body, inputs.document, ("reboot_guard",), "fabric", generated=True) for body in guard]
    used = any(each.ref.namespace == spec.namespace for each in manifests)
    given = any(each.kind == "Namespace" and each.ref.name == spec.namespace for each in manifests)
    if used and not given and spec.namespace != "default":
        manifests.append(
            Manifest(new("v1", "Namespace", spec.namespace), inputs.document, ("namespace",), generated=True)
        )
    for manifest in manifests:
        manifest.annotate(DIGEST_ANNOTATION, digest(manifest.body))
    return Plan(inputs, api.context.server, placement, launches, tuple(order(manifests)))


def is_current(manifest: Manifest, live: Json | None) -> bool:
    mark = ("metadata", "annotations", DIGEST_ANNOTATION)
    return live is not None and dig(live, *mark) == dig(manifest.body, *mark)


def _launches(inputs: Inputs, placement: Placement) -> dict[Step, Launch]:
    spec, hardware, verified = inputs.spec, inputs.inventory.hardware, inputs.inventory.verified
    if not verified or not hardware:
        return {}

    def launch(name: str, gang: Gang, **env: str) -> Launch:
        nodes = gang.nodes or (spec.workload.nodes if spec.workload else len(verified))
        gpus = gang.gpus or hardware.gpus
        share = min(hardware.rails, max(1, hardware.rails * gpus // hardware.gpus))
        return Launch(name, gang, nodes, gpus, share if gang.nics is None else gang.nics, env | gang.env)

    launches: dict[Step, Launch] = {}
    if spec.benchmark:
        # A result holds for these boots only. Another boot, or another benchmark, is another job.
        trial = launch("trial", spec.benchmark, NCCL_DEBUG="INFO")
        suffix = digest(
            [gangs.render(trial, spec, placement), placement.tolerations, [report.boot_id for report in verified]]
        )[:6]
        launches["benchmark"] = replace(trial, name=f"{spec.name}-bench-{suffix}")
    if spec.workload:
        launches["workload"] = launch(spec.name, spec.workload)
    return launches


def _generated(inputs: Inputs, placement: Placement, launches: dict[Step, Launch]) -> Iterator[Manifest]:
    spec, hardware, document = inputs.spec, placement.hardware, inputs.document
    written: list[tuple[Step, tuple[str, ...], list[Json]]] = []
    if hardware and spec.plugins.gpu:
        written.append(("plugins", ("plugins", "gpu"), plugins.gpu_plugin(spec.plugins.gpu, hardware)))
    if hardware and spec.plugins.fabric and (resource := placement.fabric_resource):
        if hardware.fabric == "efa":
            bodies = plugins.efa_plugin(spec.plugins.fabric, hardware)
        elif resource.startswith(SHARED_RDMA):
            bodies = plugins.rdma_plugin(spec.plugins.fabric, hardware, inputs.inventory, resource)
        else:
            raise document.error(("fabric_resource",), f"should begin with {SHARED_RDMA}, for `plugins.fabric`.")
        written.append(("plugins", ("plugins", "fabric"), bodies))
    written += [(step, (step,), gangs.render(launch, spec, placement)) for step, launch in launches.items()]
    for step, keys, bodies in written:
        manifests = [Manifest(body, document, keys, step, generated=True) for body in bodies]
        if step == "workload" and spec.workload and spec.workload.depends_on:
            manifests[-1].annotate(DEPENDS_ON, ",".join(spec.workload.depends_on))
        yield from manifests


def _namespaced(manifest: Manifest, api: Api, catalogue: Catalogue) -> bool:
    if crd := catalogue.definition(manifest):
        return bool(dig(crd.body, "spec", "scope") != "Cluster")
    kind = api.kinds(manifest.body["apiVersion"]).get(manifest.kind)
    return kind.namespaced if kind else not manifest.kind.startswith("Cluster")


def _in_namespace(manifest: Manifest, default: str) -> Manifest:
    """A copy. With no default, it has no namespace at all."""
    copy = replace(manifest, body=deepcopy(manifest.body))
    own = copy.body["metadata"].pop("namespace", None)
    if default:
        copy.body["metadata"]["namespace"] = own or default
    return copy
