"""A workload as a lab: each knob is a generator, and each of its values a change."""

import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from aegis import summaries
from aegis.events import TrialFinished, WorkloadRan
from aegis.tuning import BASELINE, Budget, Trial
from aegis_evolver.search import Candidate, Checked, Offer, Plan, Proposal, Times
from aegis_evolver.workload.journal import Journal
from aegis_evolver.workload.output import Unusable, drift, matches, time_of
from aegis_evolver.workload.runner import Runner
from aegis_evolver.workload.spec import Setting, Workload

# In the log, a knob must not pass for the kernels' generator of the same name.
_GENERATOR = "knob."


@dataclass(frozen=True)
class Progress:
    doing: Callable[[str], None]
    done: Callable[[str], None]


def plan_for(workload: Workload, subject: str, seed: int) -> Plan:
    """One trial at a time, since two would share the machine that they measure."""
    return Plan(
        subject=subject,
        generators=tuple(_GENERATOR + name for name in workload.knobs),
        budget=Budget(seconds=workload.budget.seconds, trials=workload.budget.trials),
        seed=seed,
        rounds=workload.rounds,
        confirming_rounds=workload.confirming_rounds,
        patience=len(workload.knobs),
    )


class WorkloadLab:
    def __init__(self, workload: Workload, runner: Runner, journal: Journal, seed: int, progress: Progress) -> None:
        self._workload, self._runner, self._journal = workload, runner, journal
        self._seed, self._progress = seed, progress
        self._curve: list[str] = []  # the baseline's
        self._problems: dict[Setting, str] = {}  # of the settings that have been checked
        self.drifts: dict[Setting, float] = {}  # the most that any run of each has strayed from that curve

    async def propose(
        self, step: str, generator: str, parent: Candidate[Setting], history: Sequence[Trial]
    ) -> Offer[Setting]:
        name = generator.removeprefix(_GENERATOR)
        knob, place = self._workload.knobs[name], list(self._workload.knobs).index(name)
        proposals = [
            Proposal(knob.layer, f"Set {name} to {shlex.join(value)}." if value else f"Leave out {name}.", setting)
            for position, value in enumerate(knob.values[1:], 1)
            if (setting := (*parent.variant[:place], position, *parent.variant[place + 1 :])) not in self._problems
        ]
        return Offer(proposals)

    async def check(self, step: str, candidate: Candidate[Setting]) -> Checked:
        setting, seconds = candidate.variant, 0.0
        if setting not in self._problems:
            if candidate.number == BASELINE:
                first = await self._journal.once("baseline", WorkloadRan, self._run_first)
                if first.curve is None:
                    return Checked(first.problem)
                self._curve, seconds = json.loads(await self._journal.blobs.get(first.curve)), first.seconds
            ran = await self._round(step, f"checking {_name(candidate)}", [candidate], timed=False)
            self._problems[setting], seconds = ran.problem, seconds + ran.seconds
            if ran.problem and candidate.number == BASELINE:
                return Checked(
                    f"run again, {ran.problem} Seed it, or allow for that with `check.rtol` or `check.atol`."
                )
        return Checked(self._problems[setting], fingerprint=str(setting), seconds=seconds)

    async def time(self, step: str, arms: Sequence[Candidate[Setting]], rounds: int, *, fresh: bool) -> Times:
        done: list[WorkloadRan] = []
        for number in range(1, rounds + 1):
            summary = f"{'confirming' if fresh else 'timing'} {_name(arms[-1])}, round {number} of {rounds}"
            done.append(await self._round(f"{step}-{number}", summary, arms, timed=True))
            if done[-1].problem:
                break
        last, seconds = done[-1], sum(ran.seconds for ran in done)
        times = () if last.problem else list(zip(*(ran.times for ran in done), strict=True))
        return Times(times, last.problem, seconds, last.baseline_failed)

    async def vet(self, step: str, finalist: Candidate[Setting]) -> Checked:
        """Every run is held to the curve, so a winner has no gate of its own."""
        return Checked()

    async def record(self, step: str, trial: Trial) -> None:
        await self._journal.append(step, event := TrialFinished(trial=trial))
        self._progress.done(summaries.summary(event))

    async def _run_first(self) -> WorkloadRan:
        self._progress.doing(summary := "running the baseline")
        ran = await self._runner.run(self._workload.baseline)
        try:
            if ran.problem:
                raise Unusable(ran.problem)
            curve = matches(self._workload.check.pattern, ran.output, "check")
            drift(self._workload.check, curve, curve)
            time_of(self._workload.metric, ran.output, ran.seconds)
        except Unusable as problem:
            return WorkloadRan(summary=summary, seconds=ran.seconds, problem=str(problem))
        digest = await self._journal.blobs.put(json.dumps(curve).encode())
        return WorkloadRan(summary=summary, seconds=ran.seconds, curve=digest)

    async def _round(self, step: str, summary: str, arms: Sequence[Candidate[Setting]], *, timed: bool) -> WorkloadRan:
        """A round is recorded whole, so no pair is split by an interruption."""
        ran = await self._journal.once(step, WorkloadRan, partial(self._run_round, step, summary, arms, timed))
        for arm, strayed in zip(arms, ran.drifts, strict=False):
            self.drifts[arm.variant] = max(strayed, self.drifts.get(arm.variant, 0.0))
        return ran

    async def _run_round(self, step: str, summary: str, arms: Sequence[Candidate[Setting]], timed: bool) -> WorkloadRan:
        self._progress.doing(summary)
        check, metric = self._workload.check, self._workload.metric
        times, drifts, seconds = [0.0] * len(arms), [0.0] * len(arms), 0.0
        for at in Random(f"{self._seed}/{step}").sample(range(len(arms)), len(arms)):
            ran = await self._runner.run(arms[at].variant)
            seconds += ran.seconds
            try:
                if ran.problem:
                    raise Unusable(ran.problem)
                drifts[at] = drift(check, matches(check.pattern, ran.output, "check"), self._curve)
                times[at] = time_of(metric, ran.output, ran.seconds)
            except Unusable as problem:
                baseline = arms[at].number == BASELINE
                whose = "the baseline could not be timed: " if baseline else f"in a timed run of {_name(arms[at])}, "
                why = f"{whose * timed}{problem}"
                return WorkloadRan(summary=summary, seconds=seconds, problem=why, baseline_failed=baseline)
        return WorkloadRan(summary=summary, seconds=seconds, times=tuple(times) if timed else (), drifts=tuple(drifts))


def _name(candidate: Candidate[Setting]) -> str:
    return "the baseline" if candidate.number == BASELINE else f"trial {candidate.number}"
