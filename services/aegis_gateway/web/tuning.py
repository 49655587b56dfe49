"""A search for speed, of a kernel or a workload, as far as it has come."""

from fastapi import APIRouter

from aegis.events import Briefed, PatchVerified, RunEnded, SearchFinished, TrialFinished
from aegis.log import latest
from aegis.model import Model
from aegis.tuning import Trial, Tuning
from aegis.variants import Confirmed
from aegis_gateway.web.context import TheMoment

router = APIRouter()


class TuningView(Model):
    trials: tuple[Trial, ...]
    tuning: Tuning | None  # only once the run has come to its own end, since the gate can still refuse a winner
    confirmation: tuple[Confirmed, ...]
    gpu: str | None  # that a kernel's search runs on


@router.get("/runs/{run}/tuning")
async def tuning(moment: TheMoment) -> TuningView:
    records = moment.records
    ended, finished = latest(records, RunEnded), latest(records, SearchFinished)
    brief, verified = latest(records, Briefed), latest(records, PatchVerified)
    stands = ended is not None and ended.verdict in ("clean", "tuned")
    return TuningView(
        trials=tuple(record.event.trial for record in records if isinstance(record.event, TrialFinished)),
        tuning=finished.tuning if finished and stands else None,
        confirmation=verified.confirmation if verified and stands else (),
        gpu=brief.environment.get("gpu", brief.gpu.name) if brief and brief.device == "cuda" else None,
    )
