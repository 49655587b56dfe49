"""What `aegis node check` verified, and which of the cluster's nodes it verified."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aegis.errors import BadInput, OverLimit
from aegis_fleet.cluster.objects import Json, dig, entries, label_value
from aegis_fleet.cluster.spec import MAX_NODES
from aegis_fleet.facts import Fabric
from aegis_fleet.reports import NodeReport, read_reports


class Hardware(NamedTuple):
    gpus: int
    product: str
    fabric: Fabric
    rails: int

    @classmethod
    def of(cls, report: NodeReport) -> "Hardware":
        product = next((gpu.name for gpu in report.facts.gpus or () if gpu.name), "GPU")
        fabric = report.fabric if report.fabric and report.rails else "tcp"
        return cls(report.gpus or 0, product.removeprefix("NVIDIA "), fabric, (fabric != "tcp") * (report.rails or 0))

    @property
    def label(self) -> str:
        return label_value(f"{self.gpus}x{self.product}.{f'{self.rails}x' * bool(self.rails)}{self.fabric}")

    def __str__(self) -> str:
        return f"{self.gpus} × {self.product} and " + (f"{self.rails} × {self.fabric}" if self.rails else "no RDMA")


@dataclass(frozen=True)
class Inventory:
    path: Path
    reports: tuple[NodeReport, ...]

    @property
    def verified(self) -> list[NodeReport]:
        return [report for report in self.reports if objection(report) is None]

    @property
    def hardware(self) -> Hardware | None:
        """That of the verified nodes. While there are none, the commonest is enough to start device plugins."""
        seen = Counter(Hardware.of(report) for report in self.verified or self.reports if has_driver(report))
        return seen.most_common(1)[0][0] if seen else None

    @property
    def falls_back(self) -> bool:
        """Onto TCP, unasked, in a job that spans nodes. A node that is checked alone passes without RDMA."""
        return any(not Hardware.of(report).rails and not report.accepts_tcp for report in self.verified)

    @property
    def settings(self) -> dict[str, str]:
        """Those on which the verified nodes agree, since one pod template serves them all."""
        pinned = [set(report.settings.items()) for report in self.verified]
        return dict(sorted(set.intersection(*pinned))) if pinned else {}


@dataclass(frozen=True)
class Member:
    report: NodeReport
    node: Json

    @property
    def name(self) -> str:
        return str(self.node["metadata"]["name"])

    @property
    def lapse(self) -> str | None:
        """Why the report does not vouch for the node as it is now."""
        now = boot_id(self.node)
        if reason := objection(self.report):
            return reason
        if not now:
            return "has no boot id in its status"
        if now != self.report.boot_id:
            return "has rebooted since it was checked, so its validation has lapsed"
        return None


def read_inventory(path: Path) -> Inventory:
    # The last report on a node stands, so that a new check can be appended.
    reports = {report.node: report for report in read_reports(path)}
    if not reports:
        raise BadInput(f"{path} has no reports. Write it with `aegis node check --json`.")
    if len(reports) > MAX_NODES:
        raise OverLimit(f"{path} has over {MAX_NODES} nodes, which is the limit.")
    inventory = Inventory(path, tuple(reports[name] for name in sorted(reports)))
    kinds = {Hardware.of(report): report.node for report in inventory.verified}
    if len(kinds) > 1:
        differences = "; ".join(f"{node} has {hardware}" for hardware, node in kinds.items())
        raise BadInput(f"{path}: the verified nodes differ: {differences}. Give each kind its own cluster file.")
    return inventory


def has_driver(report: NodeReport) -> bool:
    return bool(report.gpus) and (report.verdict == "pass" or not report.facts.driver.problem)


def objection(report: NodeReport) -> str | None:
    blocking = [f"{result.check} ({result.status})" for result in report.checks if result.blocks]
    if blocking or report.verdict != "pass":
        return f"did not pass `aegis node check`: {', '.join(blocking) or report.verdict}"
    if not report.boot_id:
        return "has no boot id in its report"
    return None if report.gpus else "has no GPU in its report"


def boot_id(node: Json) -> str:
    return str(dig(node, "status", "nodeInfo", "bootID") or "")


def find_members(inventory: Inventory, nodes: Sequence[Json]) -> tuple[list[Member], list[str]]:
    """Also gives the names of those not found. SSH and Kubernetes often know one machine by different names."""
    known: dict[tuple[str, str], dict[str, Json]] = {}
    for node in nodes:
        name = node["metadata"]["name"]
        aliases = [dig(node, "metadata", "labels", "kubernetes.io/hostname"), name.partition(".")[0]]
        aliases += [each.get("address") for each in entries(node, "status", "addresses")]
        for key in (("boot", boot_id(node)), ("name", name), *(("alias", alias) for alias in aliases)):
            if key[1]:
                known.setdefault(key, {})[name] = node
    members: dict[str, Member] = {}
    absent = []
    for report in inventory.reports:
        names = [report.node.lower(), (report.facts.hostname or "").lower()]
        keys = [("name", names[0]), ("boot", report.boot_id or ""), ("name", names[1])]
        keys += [("alias", name) for name in names]
        # A key that several nodes share, as containers share a boot id, names none of them.
        matches = [found for key in keys if len(found := known.get(key, {})) == 1]
        if not matches:
            absent.append(report.node)
            continue
        member = Member(report, *matches[0].values())
        if (other := members.setdefault(member.name, member)) is not member:
            both = f"{other.report.node} and {report.node}"
            raise BadInput(f"{inventory.path}: {both} are both the cluster's node {member.name}. Keep one report.")
    return list(members.values()), absent
