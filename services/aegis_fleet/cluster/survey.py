"""What the log keeps, and `--json` shows, of a cluster's nodes."""

from typing import Literal

from aegis.model import Model
from aegis_fleet.cluster.inventory import Member, boot_id
from aegis_fleet.cluster.objects import dig, entries, table
from aegis_fleet.cluster.pods import is_device


class NodeState(Model):
    name: str
    inventory_name: str
    boot_id: str
    validation: Literal["valid", "none", "lapsed"]
    allocatable: dict[str, str]  # devices only
    taints: tuple[str, ...]

    @classmethod
    def of(cls, member: Member, validated_label: str) -> "NodeState":
        node, label = member.node, dig(member.node, "metadata", "labels", validated_label)
        valid = label == boot_id(node) and not member.lapse
        rebooted = member.report.verdict == "pass" and member.report.boot_id != boot_id(node)
        return cls(
            name=member.name,
            inventory_name=member.report.node,
            boot_id=boot_id(node),
            validation="valid" if valid else "lapsed" if label or rebooted else "none",
            allocatable={name: n for name, n in table(node, "status", "allocatable").items() if is_device(name)},
            taints=tuple(f"{taint['key']}:{taint['effect']}" for taint in entries(node, "spec", "taints")),
        )


class Survey(Model):
    nodes: tuple[NodeState, ...]
    absent: tuple[str, ...]
