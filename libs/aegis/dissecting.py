"""Having findings looked at from close up: by red in the original, and by the verifier in the patch."""

import math
from collections.abc import Iterator, Sequence

from aegis.closeups import Subject
from aegis.events import AttackFinished, Briefed
from aegis.findings import Finding
from aegis.jobs import Dissect, Dissected
from aegis.observations import Outcome, Symptom
from aegis.runtime import Run
from aegis.sources import Source

# In programs. A witness has often just one, so a wider case shows more. On a GPU it should reach every SM.
WIDEST = {"cpu": 32, "cuda": 4096}


async def of_faults(run: Run, findings: Sequence[Finding], outcomes: Sequence[Outcome]) -> str | None:
    """The digest of a `Dissected`, or None if no finding has an access to look at."""
    widest = WIDEST[run.latest(Briefed).device]
    subjects = [subject for finding in findings for subject in _subjects(finding, outcomes, widest)]
    return await _dissect(run, "looking at each fault, lane by lane", subjects, None)


async def of_patch(run: Run, attack: AttackFinished, patched: Source) -> str | None:
    """The same accesses in the same cases, as the patch makes them."""
    if attack.closeups is None:
        return None
    subjects = [
        closeup.subject.model_copy(update={"patched": True, "mark": closeup.tile.mark if closeup.tile else None})
        for closeup in Dissected.model_validate_json(await run.blobs.get(attack.closeups)).closeups
    ]
    return await _dissect(run, "looking at the patched accesses, lane by lane", subjects, patched)


async def _dissect(run: Run, summary: str, subjects: Sequence[Subject], source: Source | None) -> str | None:
    if not subjects:
        return None
    dissected = await run.job("dissect", summary, Dissect(subjects=tuple(subjects), source=source), Dissected)
    return await run.blobs.put(dissected.model_dump_json().encode())


def _subjects(finding: Finding, outcomes: Sequence[Outcome], widest: int) -> Iterator[Subject]:
    """The witness, and then the case with the most programs that is like it and shows the same symptom."""
    witness, fault = finding.witness, finding.symptom
    if finding.needs_gpu or fault.access is None:
        return
    yield Subject(finding=finding.id, case=witness, kind=fault.kind, kernel=fault.kernel, access=fault.access)
    alike = [
        (_programs(outcome, fault), outcome.case, symptom.access)
        for outcome in outcomes
        if outcome.device == "cpu" and not outcome.sampled and outcome.case.dims != witness.dims
        if (outcome.case.layout, outcome.case.values) == (witness.layout, witness.values)
        for symptom in outcome.symptoms
        if symptom.key == fault.key and symptom.access and symptom.access.site == fault.access.site
    ]
    if fitting := [each for each in alike if each[0] <= widest]:
        _, case, access = max(fitting, key=lambda each: (each[0], each[2].size))
        yield Subject(finding=finding.id, case=case, kind=fault.kind, kernel=fault.kernel, access=access)


def _programs(outcome: Outcome, fault: Symptom) -> int:
    return max((math.prod(each.grid) for each in outcome.launches if each.kernel.function == fault.kernel), default=0)
