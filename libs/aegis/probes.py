"""Between one target's witness and the cases like it in another target."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from aegis.cases import Axis, Case, Contract, Label, volume
from aegis.findings import simplicity
from aegis.hardware import Gpu
from aegis.lessons import Probe
from aegis.sampling import DRAWN_VOLUME, Terrain, distinct, fit

SMALLEST_POINTS = 3
MAX_SMALLEST = 27
# The tile is not known until the kernel has run, and it is a power of two.
TILES = tuple(2**power for power in range(2, 13))
LEAST_USUAL_TILE = 16
# One that is mostly padding, and one that is more than most tiles.
TILES_AMID_OTHERS = (4, 128)
HUGE_VOLUME = 2**28
# A tensor often holds two elements for each unit of volume, as with a gate beside its input.
WRAPS = (2**30, 2**31)
_STRIDED = ("transposed", "sliced")


def probe_for(witness: Case, terrain: Terrain, gpu: Gpu) -> Probe:
    contract, limit = terrain.contract, min(gpu.max_grid)
    sizes = {axis.name: witness.size_on(axis) for axis in contract.size_axes}
    grown = [sizes[axis.name] for axis in contract.size_axes if sizes[axis.name] > axis.sizes[0]]
    features = {"layout": witness.layout, "values": witness.values, "trials": witness.trials}
    holds = {
        "largest": volume(sizes) >= HUGE_VOLUME,
        "past-the-grid": math.prod(grown) > limit,
        "past-a-tile": any(size > LEAST_USUAL_TILE or size - 1 in terrain.landmarks for size in grown),
    }
    return Probe.model_validate({"size": next(filter(holds.get, holds), "smallest"), **features})


def cases_for(probe: Probe, contract: Contract, gpu: Gpu) -> list[Case]:
    """Simplest first, and only those in DOMAIN."""
    start = contract.smallest().but(trials=probe.trials)
    start = start.but(layout=probe.layout) if probe.layout != "contiguous" else start
    start = start.but(values=probe.values) if probe.values != "as-given" else start
    cases = sorted(distinct(map(start.at, _sizes(probe, contract, gpu))), key=simplicity)
    alike = (other for case in (*cases[:1], *cases[-1:]) for other in _alike(probe, case, contract))
    return list(filter(contract.admits, distinct([*cases, *alike])))


def _alike(probe: Probe, case: Case, contract: Contract) -> Iterator[Case]:
    """A vector cannot be transposed, and values that one dtype holds may overflow another."""
    if probe.layout in _STRIDED:
        yield from (case.but(layout=layout) for layout in _STRIDED)
    if probe.values != "as-given":
        choices = (axis for axis in contract.axes if not axis.sizes)
        yield from (case.at({axis.name: point}) for axis in choices for point in axis.points[:SMALLEST_POINTS])


def _sizes(probe: Probe, contract: Contract, gpu: Gpu) -> Iterator[Mapping[str, Label]]:
    axes = contract.size_axes
    match probe.size:
        case "smallest":
            few = SMALLEST_POINTS if SMALLEST_POINTS ** len(axes) <= MAX_SMALLEST else 2
            for sizes in itertools.islice(itertools.product(*(axis.sizes[:few] for axis in axes)), MAX_SMALLEST):
                yield {axis.name: size for axis, size in zip(axes, sizes, strict=True)}
        case "past-a-tile":
            yield from _each_past(TILES, axes)
            for past in _each_past(TILES_AMID_OTHERS, axes):  # Many faults need a second size to be more than 1.
                yield fit(contract, contract.everyday().at(past), DRAWN_VOLUME, keep=past).dims
        case "past-the-grid":
            limit = min(gpu.max_grid)
            yield from _each_past([limit], axes)
            # A grid's axis may also count tiles, or be the product of two sizes.
            yield from ({axis.name: axis.sizes[-1]} for axis in axes if axis.sizes[-1] > limit)
            for full, other in itertools.permutations((axis for axis in axes if 0 < axis.sizes[-1] <= limit), 2):
                rest = _each_past([limit // full.sizes[-1]], [other])
                yield from ({full.name: full.sizes[-1], **past} for past in rest)
        case "largest":
            yield {axis.name: axis.sizes[-1] for axis in axes}
            yield from _where_offsets_wrap(axes) if axes else ()


def _where_offsets_wrap(axes: Sequence[Axis]) -> Iterator[dict[str, int]]:
    """Where such a fault shrinks to: the longest axis just long enough, and the others at their largest.

    The offset that wraps may be the last element's, or that of the last step along any one axis.
    """
    longest = max(axes, key=lambda axis: axis.sizes[-1])
    others = {axis.name: axis.sizes[-1] for axis in axes if axis is not longest}
    step = volume(others)
    for wrap in WRAPS:
        sizes = [wrap // step + 1, -(-wrap // step) + 1]
        sizes += [-(-wrap // (step // top * (top - 1))) for top in others.values() if top > 1]
        yield from (others | {longest.name: longest.ceil(size)} for size in sizes)


def _each_past(marks: Sequence[int], axes: Sequence[Axis]) -> Iterator[dict[str, int]]:
    return ({axis.name: axis.ceil(mark + 1)} for axis in axes for mark in marks if axis.sizes[-1] > mark)
