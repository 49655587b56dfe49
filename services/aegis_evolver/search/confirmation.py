"""The only source of claims. The best of many noisy trials is lucky as well as good, so it is timed again."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic

from aegis.tuning import Gain, Step
from aegis_evolver.search.gains import fewest_rounds, paired_gain, standing
from aegis_evolver.search.lab import Candidate, Lab, Plan, V

FINALISTS = 3
# A search with nothing to find claims a gain at most half this often. Every claim that it could make takes a share.
RISK = 0.01
STEP_CONFIDENCE = 0.95


@dataclass
class Confirmation(Generic[V]):
    winner: Candidate[V] | None = None
    lineage: tuple[Step, ...] = ()
    gain: Gain | None = None
    before: float | None = None
    after: float | None = None
    dismissed: list[str] = field(default_factory=list)
    unheard: list[str] = field(default_factory=list)  # those dismissed because the baseline failed
    seconds: float = 0.0


def rounds_for(finalist: Candidate[V], plan: Plan) -> int:
    return max(plan.confirming_rounds, fewest_rounds(_confidence(finalist)))


async def confirm(lab: Lab[V], plan: Plan, finalists: Sequence[Candidate[V]], seconds: float) -> Confirmation[V]:
    """The first finalist that holds up, less any last steps that do not. The first is heard however late it is."""
    result = Confirmation[V]()
    for finalist in finalists[:FINALISTS]:
        if not (problem := await _confirm(lab, plan, finalist, result)):
            break
        result.dismissed.append(f"Trial {finalist.number}: {problem}")
        if result.seconds >= seconds:
            break
    return result


async def _confirm(lab: Lab[V], plan: Plan, finalist: Candidate[V], result: Confirmation[V]) -> str:
    async def vet(candidate: Candidate[V]) -> str:
        checked = await lab.vet(f"vet-{finalist.number}-{candidate.number}", candidate)
        result.seconds += checked.seconds
        return checked.problem

    if problem := await vet(finalist):
        return problem
    line = finalist.lineage
    times = await lab.time(f"confirm-{finalist.number}", line, rounds_for(finalist, plan), fresh=True)
    result.seconds += times.seconds
    if times.baseline_failed:
        result.unheard.append(f"Trial {finalist.number}: {times.problem}")
    if times.problem:
        return times.problem
    arms = times.arms
    steps = [_step(line[at], arms[at - 1], arms[at], plan) for at in range(1, len(line))]
    depth = max((at for at, step in enumerate(steps, 1) if step.confirmed), default=len(steps))
    gain = paired_gain(arms[0], arms[depth], _confidence(finalist))
    if standing(gain, plan.floor) != "faster":
        return f"timed afresh it gave {gain}, which does not exclude noise."
    if depth < len(steps) and (problem := await vet(line[depth])):
        return problem
    result.winner, result.lineage, result.gain = line[depth], tuple(steps[:depth]), gain
    result.before, result.after = statistics.median(arms[0]), statistics.median(arms[depth])
    return ""


def _confidence(finalist: Candidate[V]) -> float:
    """Any of the finalists could win, cut short at any of its steps."""
    return 1 - RISK / FINALISTS / (len(finalist.lineage) - 1)


def _step(candidate: Candidate[V], before: Sequence[float], after: Sequence[float], plan: Plan) -> Step:
    gain = paired_gain(before, after, STEP_CONFIDENCE)
    return Step(
        trial=candidate.number,
        generator=candidate.generator,
        layer=candidate.layer,
        change=candidate.change,
        gain=gain,
        confirmed=standing(gain, plan.floor) == "faster",
    )
