"""Asking for a proof. Red does it for the original, and the verifier for a patch."""

from collections.abc import Sequence

from aegis.jobs import Prove, Proved
from aegis.observations import Outcome
from aegis.runtime import Run
from aegis.sources import Source

MAX_SEEN = 200


def witnesses(outcomes: Sequence[Outcome]) -> tuple[Outcome, ...]:
    """The runs that show what the wrapper does, and so what it must do on symbolic sizes."""
    plain = (o for o in outcomes if o.device == "cpu" and o.status != "skipped" and not (o.case.trials or o.symptoms))
    return tuple(plain)[:MAX_SEEN]


async def prove(run: Run, outcomes: Sequence[Outcome], source: Source | None = None) -> Proved:
    """Keeps only the outcomes that tell against the source. A lead that cannot be run leaves its claim unproved."""
    job = Prove(source=source, seen=witnesses(outcomes))
    proved = await run.job("prove", "proving for all of DOMAIN", job, Proved)
    telling = (o for o in proved.outcomes if o.symptoms or (o.status == "refused" and o.case.layout == "contiguous"))
    return proved.model_copy(update={"outcomes": tuple(telling)})
