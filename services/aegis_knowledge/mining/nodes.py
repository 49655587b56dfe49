"""From the fleet: a check that failed on a node, and the changes after which it passed."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, replace

from aegis.blobs import BlobReader
from aegis.checks import CheckResult
from aegis.events import FleetChanged, FleetChecked, FleetInspected
from aegis.lessons import MAX_TEXT_CHARS, Layer, Lesson, Remedy
from aegis.log import Record
from aegis_knowledge.situations import Node, Sighting

# Any other check is of the OS and its drivers.
_LAYERS: dict[Layer, tuple[str, ...]] = {
    "L3": ("collective",),
    "L4": ("libraries", "gpudirect"),
    "L6": ("rail-count", "port-state", "port-errors", "roce-gid", "rail-routing"),
}
_FRAMEWORKS: dict[Layer, str] = {"L3": "nccl", "L4": "rdma", "L6": "rdma", "L7": "linux"}


@dataclass(frozen=True)
class Checked:
    subject: str
    node: Node
    result: CheckResult
    sighting: Sighting
    changes: tuple[str, ...]  # made to the node earlier in the run
    hosts: tuple[str, ...]  # every name in the run, to scrub


async def mine(records: Sequence[Record], blobs: BlobReader) -> AsyncIterator[Sighting]:
    checks = await checks_in(records, blobs)
    last = {(each.subject, each.result.check): each for each in checks}
    for each in checks:
        then, now = each.result, last[each.subject, each.result.check]
        changes = now.changes[len(each.changes) :]
        if changes and (then.status, now.result.status) == ("fail", "pass"):
            yield replace(each.sighting, lessons=tuple(_remedies(each, changes)))
        else:
            yield each.sighting


async def checks_in(records: Sequence[Record], blobs: BlobReader) -> list[Checked]:
    events = [record.event for record in records]
    inspected = {e.subject: e.facts for e in events if isinstance(e, FleetInspected) and e.kind == "Facts"}
    if not inspected:
        return []
    nodes = {subject: Node.model_validate_json(await blobs.get(facts)) for subject, facts in inspected.items()}
    names = (*nodes, *(node.hostname for node in nodes.values() if node.hostname))
    changes: dict[str, tuple[str, ...]] = defaultdict(tuple)
    found = []
    for record in records:
        match record.event:
            case FleetChanged(subject=subject, summary=summary):
                changes[subject] += (summary,)
            case FleetChecked(subject=subject, results=results) if subject in nodes:
                for result in (result for result in results if result.status != "not-applicable"):
                    sighting = Sighting.at(record, nodes[subject].facts(result, names), healthy=result.status == "pass")
                    found.append(Checked(subject, nodes[subject], result, sighting, changes[subject], names))
    return found


def _remedies(failed: Checked, changes: Iterable[str]) -> Iterable[Lesson]:
    from aegis_knowledge.scrubbing import scrub

    check, node = failed.result.check, failed.node
    layer: Layer = next((layer for layer, checks in _LAYERS.items() if check in checks), "L7")
    text = f"It passed once `aegis node configure --apply` had made these changes: {'; '.join(dict.fromkeys(changes))}."
    if substrate := node.fabric or node.gpu:
        yield Lesson(
            title=f"Configuring the node mends a failed {check} check",
            layer=layer,
            substrate=substrate,
            framework=_FRAMEWORKS[layer],
            subject=check,
            trigger=(f"check:{check}", "status:fail"),
            action=Remedy(text=scrub(text, failed.hosts)[:MAX_TEXT_CHARS]),
        )
