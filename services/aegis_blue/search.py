"""Generate and test: mend the first failing case, keep the best result, and go on with what remains."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from aegis import panel
from aegis.cases import Case
from aegis.events import Briefed
from aegis.observations import Outcome
from aegis_blue import rules
from aegis_blue.bench import ANYTHING, FLAWLESS, Bench, Trial
from aegis_blue.scene import Scene
from aegis_rewriting import libraries
from aegis_rewriting.drafts import Draft
from aegis_rewriting.reading.modules import Project

# Each costs a fresh worker, and the rules rank well enough that a cure comes early or not at all.
MAX_CANDIDATES = 24
# A wrong turn is usually the first. Past this many, the defect is one that no rule knows.
MAX_DEAD_ENDS = 3
MAX_PRUNING_JOBS = 3
# The kernel's file, a helper's, and one that passes the helper on. Each costs a job.
MAX_FETCHES = 3

Files = Mapping[str, bytes]
Rules = Mapping[str, rules.Rule]


@dataclass
class Search:
    bench: Bench
    target: str
    brief: Briefed
    rejected: Sequence[Files]
    allowed: Rules = field(default_factory=lambda: rules.RULES)  # in the order to try them
    authors: dict[str, str] = field(default_factory=dict)  # the rule behind each repair's sentence
    tried: list[tuple[Case, Files]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # of the rules themselves
    obstacle: str = ""  # why the last batch could not be run, if it could not

    async def run(self, start: Trial) -> Trial:
        """A cure, or else the trial that came nearest to one."""
        nearest = await self._descend(start, self.allowed)
        if not nearest.cured and any(launch.configs > 1 for outcome in start.failures for launch in outcome.launches):
            other = await self._descend(start, {**rules.LAST_RESORT, **self.allowed})
            nearest = min(nearest, other, key=lambda trial: len(trial.failures))
        if not nearest.cured and self.faults:
            self.obstacle = self.obstacle or f"{self.faults[0]}, which is a fault in Aegis"
        return nearest

    async def _descend(self, start: Trial, allowed: Rules) -> Trial:
        frontier: list[tuple[tuple[int, ...], Trial]] = [((), start)]
        nearest, dead_ends = start, 0
        while frontier and dead_ends < MAX_DEAD_ENDS and self.bench.jobs_left > 0:
            frontier.sort(key=lambda entry: entry[0])
            trial = frontier.pop(0)[1]
            if not trial.complete:
                (trial,) = await self.bench.screen(
                    "looking at what a repair uncovers", [trial.draft], trial.cases, ANYTHING
                )
            nearest = min(nearest, trial, key=lambda trial: len(trial.failures))
            steps: list[tuple[tuple[int, ...], Trial]] = []
            for position in _leads(trial)[: 1 if dead_ends else None]:
                steps = steps or await self._advance(trial, position, allowed)
            if cure := next((step for _, step in steps if step.cured), None):
                return await self._prune(cure)
            dead_ends += not steps
            frontier += steps
        return nearest

    def scene(self, trial: Trial, lead: Outcome) -> Scene:
        project = Project(self.target, trial.draft.files)
        return Scene(project, self.brief.contract, self.brief.gpu, lead, trial.outcomes, self.faults)

    def is_fit(self, draft: Draft) -> bool:
        """Not rejected before, and still Python: an edit can misfire on two statements that share a line."""
        try:
            for name in {splice.file for applied in draft.applied for splice in applied.undo or ()}:
                ast.parse(draft.files[name])
        except SyntaxError:
            return False
        return draft.files not in self.rejected

    async def _advance(self, trial: Trial, position: int, allowed: Rules) -> list[tuple[tuple[int, ...], Trial]]:
        """The steps from here that lead somewhere, each with its priority."""
        if self.bench.jobs_left <= 0:
            return []
        lead = trial.outcomes[position]
        drafts = list(islice(self._drafts(trial, lead, allowed), MAX_CANDIDATES))
        if not drafts:
            return []
        cases = [trial.cases[position], *trial.cases[:position], *trial.cases[position + 1 :]]
        summary = f"trying {len(drafts)} repair{'s' * (len(drafts) > 1)} at {lead.case}"
        results = await self.bench.screen(summary, [draft for draft, _ in drafts], cases, lead.severity)
        last = results[-1].outcomes[-1]
        self.obstacle = last.note if last.status == "skipped" else ""
        steps: list[tuple[tuple[int, ...], Trial]] = []
        for (_, uncovers), result in zip(drafts, results, strict=False):
            first = result.outcomes[0]
            if any(outcome.status != "ran" for outcome in result.outcomes):
                continue
            if first.severity < lead.severity:
                steps.append(((len(result.failures), 1, *result.severity), result))
            elif uncovers and _moved_on(lead, first):
                steps.append(((len(trial.failures), 0), result))
        return steps

    def _drafts(self, trial: Trial, lead: Outcome, allowed: Rules) -> Iterator[tuple[Draft, bool]]:
        for name, candidate in rules.candidates(self.scene(trial, lead), allowed):
            draft = trial.draft.plus(candidate)
            if draft.files != trial.draft.files and (lead.case, draft.files) not in self.tried and self.is_fit(draft):
                self.tried.append((lead.case, draft.files))
                self.authors = dict.fromkeys((repair.sentence for repair in candidate), name) | self.authors
                yield draft, any(repair.uncovers for repair in candidate)

    async def _prune(self, cure: Trial) -> Trial:
        """Takes out the repairs that later ones made needless, or that only came along with a needed one."""
        needed = 0  # the repairs before this one have been shown to be
        for _ in range(MAX_PRUNING_JOBS):
            count = len(cure.draft.applied)
            lighter = {number: cure.draft.minus(number) for number in range(needed, count if count > 1 else 0)}
            drafts = {n: draft for n, draft in lighter.items() if draft and self.is_fit(draft)}
            if not drafts or self.bench.jobs_left <= 0:
                break
            trials = await self.bench.screen("dropping needless edits", [*drafts.values()], cure.cases, FLAWLESS)
            if not trials[-1].cured:
                break
            cure, needed = trials[-1], list(drafts)[len(trials) - 1]
        return cure


async def baseline(bench: Bench, original: Draft, cases: Sequence[Case]) -> Trial:
    """The original on the panel, less the cases that it refuses or that cannot be run.

    The trial's draft has gained the library files that the failures go through, and its sites name them as it does.
    """
    summary = f"running the original on {len(cases)} cases"
    (trial,) = await bench.screen(summary, [original], cases, ANYTHING)
    asked: set[str] = set()
    for _ in range(MAX_FETCHES):
        paths = [p for p in libraries.wanted(Project(bench.target, original.files), trial.failures) if p not in asked]
        if not paths or bench.jobs_left < 2:
            break
        asked.update(paths)
        original = await bench.fetch(original, paths)
        if original.files != trial.draft.files and any(path.startswith("/") for path in paths):
            (trial,) = await bench.screen(summary, [original], cases, ANYTHING)
    ran = [(case, outcome) for case, outcome in zip(cases, trial.outcomes, strict=False) if outcome.status == "ran"]
    return Trial(original, tuple(case for case, _ in ran), tuple(outcome for _, outcome in ran))


def _leads(trial: Trial) -> list[int]:
    """The first failing case, and the one least like it: where two defects meet, mending one may show no gain."""
    traits = {
        at: {outcome.primary.key, *panel.character(outcome.case)}
        for at, outcome in enumerate(trial.outcomes)
        if outcome.primary
    }
    first = min(traits, default=0)
    return list(dict.fromkeys([first, max(traits, key=lambda at: len(traits[at] - traits[first]))])) if traits else []


def _moved_on(before: Outcome, after: Outcome) -> bool:
    """Whether another fault now leads, short of a crash."""
    old, new = before.primary, after.primary
    return bool(old and new and new.kind != "crash" and (new.kind, new.site.text) != (old.kind, old.site.text))
