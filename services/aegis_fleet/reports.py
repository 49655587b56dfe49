"""A node's report, which is one line of `aegis node check --json`."""

from pathlib import Path

from pydantic import ValidationError

from aegis.checks import CheckResult, Gate
from aegis.documents import read_text
from aegis.errors import BadInput
from aegis.lessons import Hint
from aegis.log.record import first_problem
from aegis.model import Model
from aegis_fleet.facts import Fabric, Facts

MAX_REPORTS_BYTES = 256 * 2**20


class NodeReport(Model):
    run: str = ""
    node: str  # its name in the inventory, or else its host name
    boot_id: str | None  # the report holds for this boot only
    verdict: Gate
    gpus: int | None
    fabric: Fabric | None
    rails: int | None
    accepts_tcp: bool = False  # whether the profile lets jobs span nodes without RDMA
    checks: tuple[CheckResult, ...]
    settings: dict[str, str]  # NCCL's and libfabric's, pinned to the rails that exist
    facts: Facts = Facts()
    lessons: tuple[Hint, ...] = ()  # those that added to a remedy


def read_reports(path: Path) -> list[NodeReport]:
    reports = []
    for number, line in enumerate(read_text(path, MAX_REPORTS_BYTES, "a file of reports").split("\n"), 1):
        try:
            reports += [NodeReport.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise BadInput(f"{path}:{number}: not from `aegis node check --json`: {first_problem(error)}.") from None
    return reports
