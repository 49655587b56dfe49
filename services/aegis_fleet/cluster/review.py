"""Holds a plan to the inventory. A problem stops an apply before its first change, and a note does not."""

from collections.abc import Iterator

from aegis_fleet.cluster.capacity import demands
from aegis_fleet.cluster.inventory import Hardware, objection
from aegis_fleet.cluster.objects import Manifest, table
from aegis_fleet.cluster.plan import Plan
from aegis_fleet.cluster.pods import EFA, GPU, SHARED_RDMA, amounts, device_pods, in_words, wants_devices

NETWORKS = "k8s.v1.cni.cncf.io/networks"
_OVER_TCP = "would use TCP, since the nodes have no RDMA. To accept that, check them with `fabric: tcp` in the profile."


def problems(plan: Plan) -> Iterator[str]:
    hardware, inventory, place = plan.placement.hardware, plan.inputs.inventory, plan.inputs.document.place
    if not hardware or not inventory.verified:
        return
    for step, launch in plan.launches.items():
        if launch.gpus > hardware.gpus:
            yield f"{place(step, 'gpus')}: the {step} asks for {launch.gpus} GPUs, and a node has {hardware.gpus}."
        if launch.nics > hardware.rails:
            nics = f"{launch.nics} {'EFAs' if hardware.fabric == 'efa' else 'NICs'}"
            yield f"{place(step, 'nics')}: the {step} asks for {nics}, and a node has {hardware.rails}."
        if hardware.rails and launch.nodes > 1 and not launch.nics:
            yield f"{place(step, 'nics')}: with no NIC, the {step} would fall back to TCP."
        if launch.nodes > 1 and inventory.falls_back:
            yield f"{place(step, 'nodes')}: the {step} {_OVER_TCP}"
        if launch.nodes > _usable_nodes(plan):
            have = f"{inventory.path} has {_usable_nodes(plan)} to give"
            yield f"{place(step, 'nodes')}: the {step} needs {launch.nodes} nodes at once, and {have}."
    for manifest in (item.manifest for item in plan.items if not item.manifest.generated):
        yield from (f"{manifest.place()}: {manifest.ref} {excess}" for excess in _excesses(manifest, plan, hardware))


def notes(plan: Plan) -> Iterator[str]:
    inventory, placement = plan.inputs.inventory, plan.placement
    yield from (f"{report.node} {reason}." for report in inventory.reports if (reason := objection(report)))
    if waived := sorted({each.check for report in inventory.verified for each in report.checks if each.waived}):
        yield f"Nodes passed with these checks waived: {', '.join(waived)}."
    if not inventory.verified:
        yield "No node is verified, so no benchmark or workload is written yet."
    if differing := {name for report in inventory.verified for name in report.settings} - set(inventory.settings):
        yield f"The nodes do not agree on {', '.join(sorted(differing))}, so that is not pinned."
    for manifest in (item.manifest for item in plan.items if wants_devices(item.manifest.body)):
        yield from (f"{manifest.place()}: {manifest.ref} {doubt}" for doubt in _doubts(manifest, plan))
    if plan.inputs.spec.plugins.fabric and placement.hardware and not placement.fabric_resource:
        yield "The nodes have no RDMA device, so no fabric plugin is written."


def _usable_nodes(plan: Plan) -> int:
    """A node that failed its check may still pass, once the plan has installed its driver."""
    inventory = plan.inputs.inventory
    return len(inventory.reports if plan.of("drivers") else inventory.verified)


def _excesses(manifest: Manifest, plan: Plan, hardware: Hardware) -> Iterator[str]:
    resource, nodes = plan.placement.fabric_resource, _usable_nodes(plan)
    has = {GPU: hardware.gpus, EFA: 0}
    if resource and not resource.startswith(SHARED_RDMA):
        has[resource] = hardware.rails
    groups = demands(manifest.body)
    for name, count in has.items():
        each = max((pods.requests.get(name, 0) for pods in groups), default=0)
        total = sum(pods.requests.get(name, 0) * pods.count for pods in groups)
        if each > count:
            yield f"asks for {in_words(each, name)} in a pod, and a node has {count}."
        elif total > count * nodes:
            yield f"asks for {in_words(total, name)} at once, and the inventory has {count * nodes}."


def _doubts(manifest: Manifest, plan: Plan) -> Iterator[str]:
    groups, hardware, resource = device_pods(manifest.body), plan.placement.hardware, plan.placement.fabric_resource
    if not groups:
        yield "asks for devices but has no pod template, so Aegis cannot keep it to validated nodes."
    if any(pods.spec.get("resourceClaims") for pods in groups):
        yield "has resource claims, which the capacity check does not count."
    if manifest.kind == "MPIJob" and not manifest.generated and resource:
        pinned = plan.placement.environment(amounts({resource: 1}), host_network=False)
        flags = " ".join(f"-x {name}={value}" for name, value in pinned.items())
        yield f"starts its ranks through sshd, which drops the pinned settings. Give mpirun: {flags}"
    is_gang = manifest.kind.endswith(("Job", "Set")) and sum(pods.count for pods in groups) > 1
    if is_gang and not manifest.generated and plan.inputs.inventory.falls_back:
        yield _OVER_TCP
    if is_gang and hardware and resource:
        apart = [pods for pods in groups if not pods.spec.get("hostNetwork")]
        if any(resource not in pods.requests for pods in apart):
            yield f"does not ask for {resource}, so its pods can reach each other only over TCP."
        elif hardware.fabric == "roce" and any(
            NETWORKS not in table(p.template, "metadata", "annotations") for p in apart
        ):
            yield f"has neither the host's network nor {NETWORKS}, and RoCE needs an address on each rail."
