"""The checks of a node. Each is a function of facts, so the log is enough to judge a run again."""

from collections.abc import Callable, Hashable, Mapping

from aegis.checks import CheckResult
from aegis_fleet.checks import fabric, gpus, host, traffic
from aegis_fleet.checks.base import Criteria, Node, Outcome
from aegis_fleet.facts import Facts

__all__ = ["CHECKS", "Criteria", "judge"]

CHECKS: dict[str, Callable[[Node], str]] = {
    "gpu-count": gpus.gpu_count,
    "driver-match": gpus.driver_match,
    "cuda-support": gpus.cuda_support,
    "modules": host.modules,
    "xid": gpus.xid,
    "ecc": gpus.ecc,
    "row-remap": gpus.row_remap,
    "slowdown": gpus.slowdown,
    "nvlink": gpus.nvlink,
    "fabric-manager": gpus.fabric_manager,
    "gpu-modes": gpus.gpu_modes,
    "pcie-width": host.pcie_width,
    "acs": host.acs,
    "rail-count": fabric.rail_count,
    "port-state": fabric.port_state,
    "port-errors": fabric.port_errors,
    "device-files": fabric.device_files,
    "libraries": fabric.libraries,
    "gpudirect": fabric.gpudirect,
    "roce-gid": fabric.roce_gid,
    "rail-routing": traffic.rail_routing,
    "hugepages": host.hugepages,
    "memory-limits": host.memory_limits,
    "locality": host.locality,
    "collective": traffic.collective,
}


def judge(fleet: Mapping[str, Facts], criteria: Criteria) -> dict[str, tuple[CheckResult, ...]]:
    tallies: dict[str, dict[Hashable, list[str]]] = {}
    nodes = {name: Node(facts, fleet, criteria, tallies) for name, facts in fleet.items()}
    return {name: tuple(_run(check, node) for check in CHECKS) for name, node in nodes.items()}


def _run(check: str, node: Node) -> CheckResult:
    try:
        return CheckResult(check=check, status="pass", evidence=CHECKS[check](node))
    except Outcome as outcome:
        waived = check in node.profile.waive and outcome.status != "not-applicable"
        return CheckResult(
            check=check, status=outcome.status, evidence=outcome.evidence, remedy=outcome.remedy, waived=waived
        )
