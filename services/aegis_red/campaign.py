"""Red's dealings with the sandbox during one run, and everything that it has seen so far."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from aegis.cases import Case
from aegis.findings import Finding, simplicity
from aegis.jobs import Execute, Executed
from aegis.observations import Device, Outcome
from aegis.runtime import Run
from aegis.sampling import Terrain, distinct
from aegis.summaries import plural
from aegis_red.deepening import THRESHOLD_EFFORT
from aegis_red.shrinking import neighbours, shrink

# Two events each. This keeps a heal within about 200 events, however many faults a kernel has.
MAX_SHRINK_JOBS = 56


class Campaign:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._jobs = 0
        self._shrink_jobs = 0
        self._seen: dict[tuple[Device, str], Outcome] = {}  # by the case that was asked for
        self.attacks: list[Outcome] = []  # what the verdict rests on; shrinking only explains it
        self.left_out: list[str] = []  # a sentence for each batch of extra cases that could not all be checked

    async def attack(self, summary: str, cases: Sequence[Case], device: Device = "cpu") -> list[Outcome]:
        outcomes = await self._execute(summary, Execute(cases=tuple(cases), device=device))
        self.attacks += outcomes
        return outcomes

    async def open(self, everyday: Case, probes: Sequence[Case]) -> Outcome:
        """The verdict does not need the probes, so one that cannot be checked is dropped."""
        summary = "running the everyday case" + f", and {plural(len(probes), 'case')} from lessons" * bool(probes)
        first, *others = await self._execute(summary, Execute(cases=(everyday, *probes)))
        self.attacks += [first, *(outcome for outcome in others if outcome.status == "ran" and _is_telling(outcome))]
        return first

    async def outcome_of(self, summary: str, case: Case) -> Outcome:
        """Without a job, if the case is among the attacks so far."""
        seen = self._seen.get(("cpu", case.key))
        return seen if seen and seen in self.attacks else (await self.attack(summary, [case]))[0]

    async def revisit(self, summary: str, noun: str, cases: Sequence[Case], device: Device = "cpu") -> list[Outcome]:
        """For cases beyond those that a verdict needs, so that one which cannot be checked raises no doubt."""
        outcomes = await self._execute(summary, Execute(cases=tuple(cases), device=device))
        self.attacks += filter(_is_telling, outcomes)
        if missed := [outcome for outcome in outcomes if not _is_telling(outcome)]:
            first = min(missed, key=lambda outcome: simplicity(outcome.case))
            where = " on the GPU" * (device == "cuda")
            self.left_out.append(f"{plural(len(missed), noun)} not checked{where}, such as {first.case}: {first.note}")
        return outcomes

    async def shrink(self, terrain: Terrain, failure: Outcome) -> Outcome:
        """A job holds every case that the search would try if none failed, and stops at the first that does.

        So it takes one job for each step down, and at most one to show that a case is already the simplest.
        """
        assert failure.primary is not None
        # A case that needs extra effort takes seconds, so a long search through its kind is not worth the wait.
        limit = MAX_SHRINK_JOBS if failure.case.effort <= THRESHOLD_EFFORT * terrain.effort or failure.sampled else 0
        while True:
            simplest, untried = self._rehearse(terrain, failure)
            if not untried or self._shrink_jobs >= limit:
                return simplest
            self._shrink_jobs += 1
            job = Execute(cases=tuple(untried), device=failure.device, until=failure.primary.key)
            await self._execute(f"shrinking {simplest.case}", job)

    async def confirm(self, failure: Outcome) -> bool:
        """No finding without a reproduction. A failure that a new process does not repeat is left as a doubt."""
        job = Execute(cases=(failure.case,), device=failure.device, fresh=True)
        (again,) = await self._execute("reproducing in a new process", job)
        if again.symptoms or again.status == "skipped":
            return True
        assert failure.primary is not None
        note = f"it failed only after other calls, so the target keeps state: {failure.primary.message}"
        for position, outcome in enumerate(self.attacks):
            if outcome.primary and outcome.primary.key == failure.primary.key:
                self.attacks[position] = outcome.model_copy(update={"status": "skipped", "symptoms": (), "note": note})
        return False

    async def explain(self, terrain: Terrain, finding: Finding, device: Device) -> Finding:
        """Adds the nearest passing input, and how the fault looks when nothing but the hardware watches."""
        found_on: Device = "cuda" if finding.needs_gpu else "cpu"
        near = [*await self._until_one_passes(neighbours(terrain, finding.witness), found_on), *self.attacks]
        facts: dict[str, object] = {"nearest_passing": next((o.case for o in near if _works(o)), None)}

        symptom, witness = finding.symptom, (finding.witness,)
        strays = symptom.kind in ("oob-read", "oob-write", "index-overflow")
        if strays:
            guarded = Execute(cases=witness, device=device, guarded=True)
            (trapped,) = await self._execute("trapping the fault between guard pages", guarded)
            if trapped.signature and _reproduces(trapped, finding):
                facts["signature"] = trapped.signature
                if device == "cuda":
                    facts["evidence"] = "gpu"
        # A kernel that never ends could take the GPU with it.
        if device == "cuda" and "evidence" not in facts and symptom.mechanism != "hang":
            (again,) = await self._execute("reproducing on the GPU", Execute(cases=witness, device="cuda"))
            if again.symptoms and _reproduces(again, finding):
                facts |= {"evidence": "gpu", "signature": again.signature}
        return finding.model_copy(update=facts)

    def _rehearse(self, terrain: Terrain, failure: Outcome) -> tuple[Outcome, list[Case]]:
        """Where the search ends if every case not yet run passes, and those cases in its order."""
        search, untried = shrink(terrain, failure.case), []
        with suppress(StopIteration):
            batch = next(search)
            while True:
                found = None
                for case in batch:
                    if not (outcome := self._seen.get((failure.device, case.key))):
                        untried.append(case)
                    elif _fails_alike(case, outcome, failure):
                        failure, found = outcome, outcome.case
                        break
                batch = search.send(found)
        return failure, distinct(untried)

    async def _until_one_passes(self, cases: Sequence[Case], device: Device) -> list[Outcome]:
        """Runs only the cases that are new, and come before the first that is known to pass."""
        known = {case.key: seen for case in cases if (seen := self._seen.get((device, case.key))) and not seen.note}
        before = takewhile(lambda case: not (case.key in known and _works(known[case.key])), cases)
        job = Execute(cases=tuple(case for case in before if case.key not in known), device=device)
        await self._execute("finding the nearest passing input", job)
        return [seen for case in cases if (seen := self._seen.get((device, case.key)))]

    async def _execute(self, summary: str, job: Execute) -> list[Outcome]:
        if not job.cases:
            return []
        self._jobs += 1
        outcomes = (await self._run.job(f"job-{self._jobs}", summary, job, Executed)).outcomes
        if not job.guarded:
            self._seen |= {(job.device, case.key): outcome for case, outcome in zip(job.cases, outcomes, strict=False)}
        return list(outcomes)


def _fails_alike(asked: Case, outcome: Outcome, failure: Outcome) -> bool:
    same = outcome.primary is not None and failure.primary is not None and outcome.primary.key == failure.primary.key
    # `valid` may have moved the case, and not always downward.
    return same and (outcome.case == asked or simplicity(outcome.case) < simplicity(failure.case))


def _works(outcome: Outcome) -> bool:
    return outcome.passed and bool(outcome.launches)


def _is_telling(outcome: Outcome) -> bool:
    if outcome.status == "refused":  # A wrapper may check its values, and no target promises to accept a mixture.
        return outcome.case.values_at is None
    return outcome.status == "ran" and bool(outcome.symptoms or not outcome.note)


def _reproduces(outcome: Outcome, finding: Finding) -> bool:
    """A kernel that was never launched says nothing of what it does when it runs."""
    return finding.symptom.kind == "crash" or all(symptom.mechanism != "launch-error" for symptom in outcome.symptoms)
