"""Blue's dealings with the sandbox during one round."""

from collections.abc import Sequence
from dataclasses import dataclass

from aegis.cases import Case
from aegis.jobs import Arm, Fetch, Fetched, Lap, Screen, Screened, Time, Timed
from aegis.observations import KINDS, Outcome
from aegis.runtime import Run
from aegis.sources import Installed, Source
from aegis_rewriting.drafts import Draft

# Every severity is below this one, and only a case with no symptom is below the other.
ANYTHING = (2**31,)
FLAWLESS = (*[0] * len(KINDS), 1)


@dataclass(frozen=True)
class Trial:
    draft: Draft
    cases: tuple[Case, ...]
    outcomes: tuple[Outcome, ...]  # only the first, if that gave no reason to run the others

    @property
    def complete(self) -> bool:
        return len(self.outcomes) == len(self.cases)

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    @property
    def cured(self) -> bool:
        return self.complete and not self.failures

    @property
    def severity(self) -> tuple[int, ...]:
        return tuple(map(sum, zip(*(outcome.severity for outcome in self.outcomes), strict=True)))


class Bench:
    def __init__(self, run: Run, target: str, jobs: int) -> None:
        self.jobs_left = jobs
        self.target = target
        self._run = run
        self._installed: dict[str, Installed] = {}

    async def store(self, draft: Draft) -> Source:
        installed = {name: file for name, file in self._installed.items() if name in draft.files}
        return await Source.store(self.target, draft.files, self._run.blobs, installed)

    async def fetch(self, draft: Draft, paths: Sequence[str]) -> Draft:
        """The draft, with those of these library files that the sandbox has."""
        fetched = await self._run.job(self._step(), "reading the library's source", Fetch(paths=tuple(paths)), Fetched)
        new = {name: file for name, file in fetched.installed.items() if name not in draft.files}
        self._installed |= new
        return Draft({**draft.files, **{name: await self._run.blobs.get(file.original) for name, file in new.items()}})

    async def screen(
        self, summary: str, drafts: Sequence[Draft], cases: Sequence[Case], to_beat: tuple[int, ...]
    ) -> list[Trial]:
        """The drafts' trials, up to the first that passes every case."""
        job = Screen(sources=tuple([await self.store(draft) for draft in drafts]), cases=tuple(cases), to_beat=to_beat)
        screened = await self._run.job(self._step(), summary, job, Screened)
        return [Trial(draft, job.cases, outcomes) for draft, outcomes in zip(drafts, screened.outcomes, strict=False)]

    async def time(self, summary: str, drafts: Sequence[Draft], case: Case) -> tuple[Lap, ...]:
        job = Time(arms=tuple([Arm(case=case, source=await self.store(draft)) for draft in drafts]))
        return (await self._run.job(self._step(), summary, job, Timed)).laps

    def _step(self) -> str:
        self.jobs_left -= 1
        return f"job-{self.jobs_left}"
