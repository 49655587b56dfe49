"""Gives each manifest its step, and its place in that step. The order in which they were written plays no part."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from aegis.errors import BadInput
from aegis_fleet.cluster.dependencies import WEBHOOKS, Catalogue, Need
from aegis_fleet.cluster.objects import STEPS, Manifest, Step, dig, tables
from aegis_fleet.cluster.plugins import SOCKETS
from aegis_fleet.cluster.pods import pods_of, wants_devices

_DRIVERS = {("nvidia.com", "ClusterPolicy"), ("nvidia.com", "NVIDIADriver"), ("mellanox.com", "NicClusterPolicy")}
_OPERATORS = ("CustomResourceDefinition", "ClusterTrainingRuntime", "TrainingRuntime", "APIService", *WEBHOOKS)


@dataclass(frozen=True)
class Item:
    manifest: Manifest
    step: Step
    needs: tuple[Need, ...]
    definition: Manifest | None  # the CRD of its kind, if the plan has it


def order(manifests: Sequence[Manifest]) -> list[Item]:
    catalogue = Catalogue(manifests)
    needs = {each: catalogue.needs(each) for each in sorted(manifests, key=lambda each: each.ref)}
    sequence = _sorted(needs)
    steps = {each: step for each in sequence if (step := _own_step(each, catalogue))}
    _bring_forward(sequence, needs, steps)

    # An operator's release file has parts that nothing names, such as a certificate, and that it cannot start without.
    earliest: dict[Path, Step] = {}
    for each in sorted(steps, key=lambda each: STEPS.index(steps[each])):
        earliest.setdefault(each.source.path, steps[each])
    for each in (each for each in sequence if each not in steps):
        usual = "workload" if pods_of(each.body) else earliest.get(each.source.path, "workload")
        steps[each] = max([usual, *(steps[need.on] for need in needs[each])], key=STEPS.index)

    items = [Item(each, steps[each], tuple(needs[each]), catalogue.definition(each)) for each in sequence]
    return sorted(items, key=lambda item: STEPS.index(item.step))


def _sorted(needs: dict[Manifest, list[Need]]) -> list[Manifest]:
    sorter = TopologicalSorter({each: sorted((n.on for n in own), key=lambda m: m.ref) for each, own in needs.items()})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle: list[Manifest] = error.args[1][::-1]
        links = [(one, next(need for need in needs[one] if need.on is other)) for one, other in pairwise(cycle)]
        lines = "".join(f"\n  {one.place()}: {one.ref} {need.why} {need.on.ref}" for one, need in links)
        raise BadInput(f"The manifests have a dependency cycle:{lines}") from None
    sequence = []
    while ready := sorted(sorter.get_ready(), key=lambda each: each.ref):
        sequence += ready
        sorter.done(*ready)
    return sequence


def _own_step(manifest: Manifest, catalogue: Catalogue) -> Step | None:
    if manifest.generated:
        return manifest.step
    if wants_devices(manifest.body):
        return "workload"
    if manifest.step:
        return manifest.step
    paths = {str(dig(each, "hostPath", "path")).rstrip("/") for each in tables(manifest.body)}
    if manifest.ref[:2] in _DRIVERS or (manifest.kind == "DaemonSet" and _installs_driver(manifest)):
        return "drivers"
    if manifest.kind == "DaemonSet" and (SOCKETS in paths or "device-plugin" in manifest.ref.name):
        return "plugins"
    return "operator" if manifest.kind in _OPERATORS or catalogue.is_controller(manifest) else None


def _installs_driver(manifest: Manifest) -> bool:
    return any(words in manifest.ref.name for words in ("driver-installer", "nvidia-driver", "gpu-driver", "ofed"))


def _bring_forward(sequence: list[Manifest], needs: dict[Manifest, list[Need]], steps: dict[Manifest, Step]) -> None:
    """What a step needs belongs to that step, unless it cannot run that early."""
    for each in reversed(sequence):
        for need in needs[each] if each in steps else ():
            if need.on in steps and STEPS.index(steps[need.on]) <= STEPS.index(steps[each]):
                continue
            if wants_devices(need.on.body) and steps[each] != "workload":
                raise each.error(
                    f"a dependency cycle: the {steps[each]} step needs this object, which {need.why} {need.on.ref} "
                    f"({need.on.place()}), which asks for devices and so waits for the {steps[each]} step."
                )
            steps[need.on] = steps[each]
