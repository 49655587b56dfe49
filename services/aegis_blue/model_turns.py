"""When the rules give up: each model alone, cheapest first, and then all together.

A model's patch goes straight to the gate, whose first stage only reads it. Blue never has it run.
"""

from collections.abc import Hashable, Sequence
from typing import Self

from pydantic import JsonValue

from aegis.events import RULES, AttackFinished, Briefed, HealAbandoned, PatchProposed, PatchRejected
from aegis.model import Model
from aegis.runtime import Run
from aegis.sources import Source
from aegis_blue import model_question
from aegis_models import Council, consult, edits, material
from aegis_models.edits import Files, Patch, Unusable

JOINT_TURNS = 2
_STEP = "handover"


class Handover(Model):
    """What the rules leave to the models. It is recorded, so that later rounds need not run the rules again."""

    reason: str
    source: Source  # the original, with any library files that the failures go through

    @classmethod
    def earlier(cls, run: Run) -> Self | None:
        return next(map(cls.model_validate, run.earlier(_STEP)), None)

    def is_patchable(self, run: Run) -> bool:
        """Whether any defect is in a file that a patch may change."""
        sites = (finding.symptom.site for finding in run.latest(AttackFinished).findings)
        return any(site.file in self.source.files for site in material.located(sites, self.source.files))

    async def record(self, run: Run) -> None:
        async def value() -> JsonValue:
            return self.model_dump(mode="json")

        await run.once(_STEP, value)


class _Desk:
    def __init__(self, original: Files, rejected: Sequence[Files]) -> None:
        self._original = original
        self._rejected = {edits.meaning(original, files) for files in rejected}

    def files(self, patch: Patch) -> dict[str, bytes]:
        files = edits.patched(self._original, patch)
        if edits.meaning(self._original, files) in self._rejected:
            raise Unusable("the gate has rejected the same patch before")
        return files

    def meaning(self, patch: Patch) -> Hashable | None:
        try:
            return edits.meaning(self._original, self.files(patch))
        except Unusable:
            return None


async def propose(
    run: Run, council: Council, handover: Handover, rejections: Sequence[PatchRejected]
) -> PatchProposed | HealAbandoned:
    source, findings = handover.source, run.latest(AttackFinished).findings
    original = await source.read(run.blobs)
    earlier = [await rejection.proposal.source.read(run.blobs) for rejection in rejections]
    desk = _Desk(original, earlier)
    question = model_question.question(run.latest(Briefed), source.target, original, findings, handover.reason)
    if rejections:
        question = question.plus(model_question.last_rejection(rejections[-1], original, earlier[-1]))

    unusable: list[str] = []
    for number, model in enumerate([*council.models, *[None] * JOINT_TURNS], 1):
        if council.asked_earlier(step := f"patch {number}"):
            continue
        asked = question.plus(material.listed("Answers that made no patch", unusable)) if unusable else question
        if (reply := await consult(council, step, model, asked, desk.meaning)) is None:
            continue
        patch, author = reply.answer, reply.author
        try:
            files = desk.files(patch)
        except Unusable as why:
            unusable.append(f"{author}: {why}")
            continue
        stored = await Source.store(source.target, files, run.blobs, source.installed)
        return PatchProposed(round=len(rejections) + 1, source=stored, repairs=(patch.sentence,), author=author)
    return HealAbandoned(reason=f"{handover.reason} {_account(council, rejections, unusable)}")


def _account(council: Council, rejections: Sequence[PatchRejected], unusable: Sequence[str]) -> str:
    if theirs := [rejection for rejection in rejections if rejection.proposal.author != RULES]:
        count, last = f"{len(theirs)} patch{'es' * (len(theirs) > 1)}", theirs[-1]
        return f"The gate rejected {count} from models, the last at its {last.stage} stage ({last.reason.rstrip('.')})."
    return f"No model gave a patch ({unusable[-1] if unusable else council.last_problem})."
