"""From a kernel's search for speed: the generators whose gains were confirmed."""

from collections.abc import AsyncIterator, Sequence

from aegis.blobs import BlobReader
from aegis.events import Briefed, RunRequested, SearchFinished
from aegis.lessons import Lesson, Prior
from aegis.log import Record, latest
from aegis.tuning import MODEL_PREFIX, Step
from aegis_knowledge.situations import SPEED, Sighting, Target


async def mine(records: Sequence[Record], blobs: BlobReader) -> AsyncIterator[Sighting]:
    request, brief = latest(records, RunRequested), latest(records, Briefed)
    if not (request and brief and brief.device == "cuda"):  # Without a GPU nothing was timed.
        return
    for record in records:
        if isinstance(record.event, SearchFinished):
            target, tuning = await Target.read(request.source, brief.gpu, brief.contract, blobs), record.event.tuning
            # A model's name is the user's text, and a colleague has other models.
            steps = (step for step in tuning.lineage if step.confirmed and not step.generator.startswith(MODEL_PREFIX))
            lessons = (_prior(target, step) for step in steps)
            # A search that its budget cut short has not shown that there is nothing to gain.
            nothing_to_gain = tuning.gain is None and tuning.stopped == "exhausted"
            yield Sighting.at(record, target.facts | {SPEED}, lessons, healthy=nothing_to_gain)


def _prior(target: Target, step: Step) -> Lesson:
    return Lesson(
        title=f"To speed up {target.family} kernels, try the {step.generator} generator early",
        layer="L1" if step.layer == "launch" else "L0",
        substrate=target.substrate,
        framework="triton",
        subject="speed",
        trigger=(SPEED, f"source:{target.family}"),
        action=Prior(generator=step.generator),
        gain=step.gain.value,
    )
