"""Trials in waves: choose, propose, check, time, learn.

A wave's calls run side by side, but their answers are taken in order, so no decision depends on which came first.
"""

import asyncio
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Generic, TypeVar

from aegis.errors import CannotCheck
from aegis.tuning import BASELINE, Spent, Status, Stop, Tally, Trial, Tuning
from aegis_evolver.search.backlog import Backlog
from aegis_evolver.search.bandit import Bandit, Router
from aegis_evolver.search.choice import Chooser, Slot
from aegis_evolver.search.confirmation import confirm, rounds_for
from aegis_evolver.search.gains import standing
from aegis_evolver.search.lab import Candidate, Checked, Lab, Plan, V
from aegis_evolver.search.population import Population
from aegis_evolver.search.weighing import weigh

T = TypeVar("T")

# Rejects and duplicates are not counted as trials, so they need a bound of their own.
CANDIDATES_PER_TRIAL = 10
MAX_REASON_CHARS = 2000


@dataclass(frozen=True)
class Outcome(Generic[V]):
    tuning: Tuning
    trials: tuple[Trial, ...]
    winner: Candidate[V] | None


async def search(lab: Lab[V], baseline: V, plan: Plan, router: Router | None = None) -> Outcome[V]:
    root = Candidate(baseline)
    checked = await lab.check(f"check-{BASELINE}", root)
    if checked.problem:
        raise CannotCheck(f"{plan.subject} cannot be tuned as it stands: {checked.problem}")
    return await _Search(lab, plan, router or Bandit(plan.generators, plan.budget, plan.hints), root, checked).run()


class _Search(Generic[V]):
    def __init__(self, lab: Lab[V], plan: Plan, router: Router, root: Candidate[V], checked: Checked) -> None:
        self._lab, self._plan, self._router, self._baseline = lab, plan, router, checked
        self._population = Population(root, checked.fingerprint)
        self._backlog = Backlog[V]()
        self._chooser = Chooser(plan, router, self._population, self._backlog)
        self._trials: list[Trial] = []
        self._unheard: set[int] = set()  # the trials beside which the baseline failed
        self._spent = Spent(seconds=checked.seconds)
        self._bills = dict.fromkeys(plan.generators, Spent())
        self._owed = dict.fromkeys(plan.generators, Spent())  # for offers, until the generator's next trial
        self._offers = self._repeats = 0
        self._paces: list[float] = []  # the seconds that one arm took for one round

    async def run(self) -> Outcome[V]:
        while not (stopped := self._limit()) and (slots := self._choose()):
            await self._stock(slots)
            await self._try(self._draw(slots))
        left = self._plan.budget.seconds - self._spent.seconds
        done = await confirm(self._lab, self._plan, self._population.finalists(), left)
        if not done.winner:
            self._require_a_hearing(stopped, done.unheard)
        tuning = Tuning(
            subject=self._plan.subject,
            budget=self._plan.budget,
            spent=self._spent.plus(done.seconds),
            stopped=stopped or "exhausted",
            floor=self._plan.floor,
            tallies=tuple(map(self._tally, self._plan.generators)),
            costs=dict(self._baseline.costs),
            lineage=done.lineage,
            gain=done.gain,
            before=done.before,
            after=done.after,
            dismissed=tuple(reason[:MAX_REASON_CHARS] for reason in done.dismissed),
        )
        return Outcome(tuning, tuple(self._trials), done.winner)

    def _require_a_hearing(self, stopped: Stop | None, finalists: list[str]) -> None:
        """That no gain was found must mean that the changes were tried."""
        if stopped == "seconds" and not self._trials:
            spent = f"Checking the baseline took {self._spent.seconds:.3g} s"
            raise CannotCheck(f"{spent}, which leaves none to search. Raise --budget.")
        trials = [f"Trial {trial.number}: {trial.reason}" for trial in self._trials if trial.number in self._unheard]
        if unheard := finalists + trials:
            raise CannotCheck(f"A gain may have been missed, or could not be confirmed. {unheard[0]}")

    def _limit(self) -> Stop | None:
        budget = self._plan.budget
        if self._spent.trials >= budget.trials or len(self._trials) >= CANDIDATES_PER_TRIAL * budget.trials:
            return "trials"
        return "seconds" if self._spent.seconds + self._reserve() >= budget.seconds else None

    def _reserve(self) -> float:
        """The seconds that confirming the leader would take, at the pace so far."""
        if not (finalists := self._population.finalists()):
            return 0.0
        return fmean(self._paces) * len(finalists[0].lineage) * rounds_for(finalists[0], self._plan)

    def _choose(self) -> list[Slot[V]]:
        plan, spent = self._plan, self._spent
        count = min(plan.width, plan.budget.trials - spent.trials)
        return self._chooser.choose(
            count, may_pay=spent.tokens < plan.budget.tokens, may_repeat=self._repeats < plan.patience
        )

    async def _stock(self, slots: list[Slot[V]]) -> None:
        bare = list({slot.source: slot for slot in slots if self._backlog.is_bare(slot.source)}.values())
        offers = await _together(
            self._lab.propose(f"propose-{number}", slot.generator, slot.parent, tuple(self._trials))
            for number, slot in enumerate(bare, self._offers)
        )
        self._offers += len(bare)
        for slot, offer in zip(bare, offers, strict=True):
            self._backlog.stock(slot.source, offer)
            self._charge(slot.generator, offer.seconds, tokens=offer.tokens)
            if offer.proposals:
                self._owed[slot.generator] = self._owed[slot.generator].plus(offer.seconds, tokens=offer.tokens)
            elif offer.tokens:
                self._router.observe(slot.generator, 1.0, offer.seconds, offer.tokens, 0)

    def _draw(self, slots: list[Slot[V]]) -> list[Candidate[V]]:
        wave: list[Candidate[V]] = []
        for slot in slots:
            if proposal := self._backlog.peek(slot.source, leading=slot.leading, repeats=slot.repeats):
                self._backlog.take(slot.source, proposal)
                self._repeats += slot.repeats
                number = len(self._trials) + len(wave) + 1
                wave.append(
                    Candidate(proposal.variant, number, slot.parent, slot.generator, proposal.layer, proposal.change)
                )
        return wave

    async def _try(self, wave: list[Candidate[V]]) -> None:
        checks = await _together(self._lab.check(f"check-{candidate.number}", candidate) for candidate in wave)
        gated = [self._gate(candidate, checked) for candidate, checked in zip(wave, checks, strict=True)]
        timed = await _together(map(self._time, wave, gated))
        for candidate, before, trial in zip(wave, gated, timed, strict=True):
            counted = int(before.status == "untimed")
            if trial.gain:
                self._paces.append((trial.seconds - before.seconds) / (2 * trial.gain.rounds))
            self._charge(trial.generator, trial.seconds, trials=counted)
            owed, self._owed[trial.generator] = self._owed[trial.generator], Spent()
            await self._learn(
                candidate,
                trial.model_copy(update={"seconds": trial.seconds + owed.seconds, "tokens": owed.tokens}),
                counted,
            )

    def _gate(self, candidate: Candidate[V], checked: Checked) -> Trial:
        status: Status = "untimed"
        if reason := checked.problem:
            status = "rejected"
        elif (twin := self._population.twin(candidate, checked.fingerprint)) is not None:
            status, reason = "duplicate", f"the same as {'the baseline' if twin == BASELINE else f'trial {twin}'}"
        return Trial(
            number=candidate.number,
            parent=candidate.lineage[-2].number,
            generator=candidate.generator,
            layer=candidate.layer,
            change=candidate.change,
            status=status,
            reason=reason[:MAX_REASON_CHARS],
            costs=dict(checked.costs),
            seconds=checked.seconds,
        )

    async def _time(self, candidate: Candidate[V], trial: Trial) -> Trial:
        if trial.status != "untimed" or not self._plan.rounds:
            return trial
        gain, times = await weigh(self._lab, self._plan, candidate)
        trial = trial.model_copy(update={"seconds": trial.seconds + times.seconds})
        if times.baseline_failed:
            self._unheard.add(trial.number)
        if gain is None:
            return trial.model_copy(update={"status": "rejected", "reason": times.problem[:MAX_REASON_CHARS]})
        return trial.model_copy(update={"status": standing(gain, self._plan.floor), "gain": gain})

    async def _learn(self, candidate: Candidate[V], trial: Trial, counted: int) -> None:
        gain = trial.gain.value if trial.gain and trial.status == "faster" else 1.0
        if gain > 1:
            self._repeats = 0
        self._trials.append(trial)
        self._population.admit(candidate, trial)
        self._backlog.learn(trial)
        self._router.observe(trial.generator, gain, trial.seconds, trial.tokens, counted)
        await self._lab.record(f"trial-{trial.number}", trial)

    def _charge(self, generator: str, seconds: float, trials: int = 0, tokens: int = 0) -> None:
        self._spent = self._spent.plus(seconds, trials, tokens)
        self._bills[generator] = self._bills[generator].plus(seconds, trials, tokens)

    def _tally(self, generator: str) -> Tally:
        own = [trial.status for trial in self._trials if trial.generator == generator]
        return Tally(generator=generator, spent=self._bills[generator], proposed=len(own), faster=own.count("faster"))


async def _together(calls: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """If one fails, none outlives the call."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(call) for call in calls]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
