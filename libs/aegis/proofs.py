"""What the prover says of a source."""

from typing import Literal, get_args

from aegis.cases import Case
from aegis.model import Model

Claim = Literal["in-bounds", "no-overflow", "race-free", "fully-written", "grid-limits"]
CLAIMS: tuple[Claim, ...] = get_args(Claim)


class Proof(Model):
    """Whether one claim holds for all of DOMAIN."""

    status: Literal["proved", "unknown"]
    reason: str = ""  # why it is unknown
    counterexample: Case | None = None  # one that the solver is sure of, and that was too large to run
