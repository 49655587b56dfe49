"""Between one target's witness and the cases like it in another target."""

import itertools
from collections.abc import Iterator

from aegis.cases import Case, Contract, volume
from aegis.findings import simplicity
from aegis.hardware import Gpu
from aegis.lessons import Probe
from aegis.sampling import distinct

SMALLEST_POINTS = 3
MAX_SMALLEST = 27
# The tile is not known until the kernel has run, and it is a power of two.
TILES = tuple(2**power for power in range(4, 13))
HUGE_VOLUME = 2**28


def probe_for(witness: Case, contract: Contract, gpu: Gpu) -> Probe:
    sizes = {axis.name: int(witness.dims[axis.name] or 0) for axis in contract.size_axes}
    features = {"layout": witness.layout, "values": witness.values, "trials": witness.trials}
    holds = {
        "largest": volume(sizes) >= HUGE_VOLUME,
        "past-the-grid": any(size > min(gpu.max_grid) for size in sizes.values()),
        "past-a-tile": any(sizes[axis.name] > max(TILES[0], axis.sizes[0]) for axis in contract.size_axes),
    }
    return Probe.model_validate({"size": next(filter(holds.get, holds), "smallest"), **features})


def cases_for(probe: Probe, contract: Contract, gpu: Gpu) -> list[Case]:
    """Simplest first, and only those in DOMAIN."""
    start = contract.smallest().but(trials=probe.trials)
    start = start.but(layout=probe.layout) if probe.layout != "contiguous" else start
    start = start.but(values=probe.values) if probe.values != "as-given" else start
    cases = distinct(map(start.at, _sizes(probe, contract, gpu)))
    return sorted(filter(contract.admits, cases), key=simplicity)


def _sizes(probe: Probe, contract: Contract, gpu: Gpu) -> Iterator[dict[str, int]]:
    axes = contract.size_axes
    if probe.size == "smallest":
        few = SMALLEST_POINTS if SMALLEST_POINTS ** len(axes) <= MAX_SMALLEST else 2
        for sizes in itertools.islice(itertools.product(*(axis.sizes[:few] for axis in axes)), MAX_SMALLEST):
            yield {axis.name: size for axis, size in zip(axes, sizes, strict=True)}
    elif probe.size == "largest":
        yield {axis.name: axis.sizes[-1] for axis in axes}
    else:
        marks = TILES if probe.size == "past-a-tile" else (min(gpu.max_grid),)
        yield from ({axis.name: axis.ceil(mark + 1)} for axis in axes for mark in marks if axis.sizes[-1] > mark)
