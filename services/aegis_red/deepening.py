"""Cases that were too costly to compare, and look worth the cost."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from aegis.cases import MAX_EFFORT, Case, volume
from aegis.observations import Outcome
from aegis.sampling import Terrain, distinct

THRESHOLD_EFFORT = 4
# Enough for a row kernel to reach the usual cap of 65,535 programs, in under a minute.
CAP_EFFORT = 4 * MAX_EFFORT
MAX_CASES = 3
MAX_VOLUME = 2**23


def deepen(terrain: Terrain, outcomes: Sequence[Outcome]) -> list[Case]:
    plain = [o for o in outcomes if o.passed and o.launches and o.case.layout == terrain.contract.layouts[0]]
    plain.sort(key=lambda outcome: volume(outcome.case.dims))
    cases = distinct([*_past_a_capped_grid(terrain, plain), *_past_a_threshold(terrain, plain)])
    return [case for case in cases if volume(case.dims) <= MAX_VOLUME][:MAX_CASES]


def _past_a_capped_grid(terrain: Terrain, outcomes: Sequence[Outcome]) -> Iterator[Case]:
    """A grid that stops growing needs a loop to cover the rest, and no compared case has shown that it has one."""
    reached = max((_programs(o) for o in outcomes if o.compared), default=0)
    for axis in terrain.contract.size_axes:
        lines: dict[str, dict[int, Outcome]] = defaultdict(dict)  # cases that differ in this size alone
        for outcome in outcomes:
            lines[repr(outcome.case.dims | {axis.name: None})][outcome.case.size_on(axis)] = outcome
        for line in lines.values():
            grids = {size: _programs(line[size]) for size in sorted(line)}
            cap = grids[max(grids)]
            growing = [size for size, programs in grids.items() if 0 < programs < cap]
            level = [size for size, programs in grids.items() if programs == cap]
            # Rounding up to whole blocks also makes level stretches, but only short ones.
            if growing and cap > reached and level[-1] >= 2 * level[0] - 2:
                full = min(growing[-1] * cap // grids[growing[-1]], level[0])  # about where it reaches the cap
                yield line[growing[-1]].case.at({axis.name: axis.ceil(full + full // 16)}).but(effort=CAP_EFFORT)
                break


def _past_a_threshold(terrain: Terrain, outcomes: Sequence[Outcome]) -> Iterator[Case]:
    """A loop that runs just past a number in the source. Many programs are not deepened: each is like the last."""
    for axis in terrain.contract.size_axes:
        for mark in terrain.landmarks:
            past = [o for o in outcomes if mark < o.case.size_on(axis) <= 2 * mark]
            if past and all(o.sampled for o in past) and _programs(past[0]) < mark:
                yield past[0].case.but(effort=THRESHOLD_EFFORT * terrain.effort)


def _programs(outcome: Outcome) -> int:
    return max(math.prod(launch.grid) for launch in outcome.launches)
