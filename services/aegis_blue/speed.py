"""On a GPU: whether to propose a cure as it is, or in its interior/edge form."""

from aegis.timing import bench_cases, paired_ratio
from aegis_blue.bench import FLAWLESS, Trial
from aegis_blue.search import Search
from aegis_rewriting import split
from aegis_rewriting.drafts import Draft

# The split doubles a kernel's body, so the whole interval of its time over the plain form's must lie below this.
CLEARLY_FASTER = 0.97
JOBS = 2


async def faster_form(search: Search, cure: Trial) -> Draft:
    lead = max(cure.outcomes, key=lambda outcome: len(outcome.launches))
    repairs = tuple(split.propose(search.scene(cure, lead)))
    draft = cure.draft.plus(repairs)
    if not repairs or not search.is_fit(draft) or search.bench.jobs_left < JOBS:
        return cure.draft
    (trial,) = await search.bench.screen("trying the interior/edge form", [draft], cure.cases, FLAWLESS)
    if not trial.cured:
        return cure.draft
    _, ragged = bench_cases(search.brief.contract, search.brief.gpu)[0]
    plain, halved = await search.bench.time(f"timing both forms at {ragged}", [cure.draft, draft], ragged)
    ratio = paired_ratio(halved.microseconds, plain.microseconds)
    return draft if ratio and ratio.high < CLEARLY_FASTER else cure.draft
