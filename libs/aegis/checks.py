"""What a check of a node or a cluster found."""

from collections.abc import Iterable
from typing import Literal

from aegis.model import Model

Status = Literal["pass", "fail", "unknown", "not-applicable"]
Gate = Literal["pass", "fail", "unknown"]

EXIT_CODES: dict[Gate, int] = {"pass": 0, "fail": 1, "unknown": 3}


class CheckResult(Model):
    check: str
    status: Status
    evidence: str
    remedy: str = ""
    waived: bool = False  # the operator accepts it, whatever its status

    @property
    def blocks(self) -> bool:
        return self.status in ("fail", "unknown") and not self.waived


def gate(results: Iterable[CheckResult]) -> Gate:
    blocking = {result.status for result in results if result.blocks}
    return "fail" if "fail" in blocking else "unknown" if blocking else "pass"
