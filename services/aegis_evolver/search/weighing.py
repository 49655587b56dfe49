"""Timing a candidate against its parent."""

from dataclasses import replace

from aegis.tuning import Gain
from aegis_evolver.search.gains import paired_gain, standing
from aegis_evolver.search.lab import Candidate, Lab, Plan, Times, V

# Lenient, since a mistake here costs only time: nothing is claimed before it is confirmed.
TRIAL_CONFIDENCE = 0.9
# Among few rounds, one hiccup hides any gain. A candidate that won this share of them gets as many again.
PROMISING = 0.7


async def weigh(lab: Lab[V], plan: Plan, candidate: Candidate[V]) -> tuple[Gain | None, Times]:
    """There is no gain if the times have a problem."""
    before: list[float] = []
    after: list[float] = []
    seconds = 0.0
    for step in (f"time-{candidate.number}", f"retime-{candidate.number}"):
        times = await lab.time(step, candidate.lineage[-2:], plan.rounds, fresh=False)
        seconds += times.seconds
        if times.problem:
            return None, replace(times, seconds=seconds)
        before += times.arms[0]
        after += times.arms[1]
        gain = paired_gain(before, after, TRIAL_CONFIDENCE)
        wins = sum(old > plan.floor * new for old, new in zip(before, after, strict=True))
        if standing(gain, plan.floor) != "same" or wins / len(before) < PROMISING:
            break
    return gain, Times((before, after), seconds=seconds)
