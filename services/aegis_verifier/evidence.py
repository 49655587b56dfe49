"""Gathers what a reviewer sees of a verified patch. None of it decides the verdict."""

from collections.abc import Mapping, Sequence

from aegis.cases import Case, volume
from aegis.findings import Finding
from aegis.inspection import Inspection
from aegis.jobs import Inspect, Inspected
from aegis.observations import Outcome
from aegis.runtime import Run
from aegis.sources import Source
from aegis_verifier.diffs import diffs


async def inspect(
    run: Run, patched: Source, files: tuple[Mapping[str, bytes], Mapping[str, bytes]], case: Case, faulty: Sequence[str]
) -> Inspection:
    async def version(what: str, source: Source | None) -> Inspected:
        job = Inspect(case=case, kernels=tuple(faulty), source=source)
        return await run.job(f"inspect {what}", f"reading the compiled code of {what}", job, Inspected)

    before, after = await version("the original", None), await version("the patch", patched)
    return Inspection(case=case, files=tuple(diffs(*files)), before=before.version, after=after.version)


def telling_case(everyday: Case, findings: Sequence[Finding], outcomes: Sequence[Outcome]) -> Case:
    """The everyday case, or else the largest one that ran whole, as long as it launches a kernel that was at fault."""
    faulty = {finding.symptom.kernel for finding in findings}

    def rank(outcome: Outcome) -> tuple[int, ...]:
        case, launched = outcome.case, {launch.kernel.function for launch in outcome.launches}
        plain = (case.layout, case.values, case.config, case.trials) == (everyday.layout, everyday.values, 0, False)
        return len(faulty & launched), outcome.compared, plain, case.dims == everyday.dims, volume(case.dims)

    return max(outcomes, key=rank).case
