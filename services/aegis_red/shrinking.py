"""Shrinking, as small passes that each offer simpler cases, simplest first.

A pass is a generator. It yields a batch and is sent the first case of it that still fails, or None, so
the search is a pure function of the answers, and can be rehearsed with answers that are only assumed.
"""

import itertools
from collections.abc import Generator, Iterator

from aegis.cases import Axis, Case
from aegis.findings import simplicity
from aegis.sampling import Terrain, distinct

Search = Generator[list[Case], Case | None, Case]

# Each batch narrows a range to one part in this many.
BRANCHES = 16
SMALLEST_TRIED = 8
MAX_TOGETHER = 48
MAX_SWEEPS = 3
SEEDS = (0, 1, 3)


def shrink(terrain: Terrain, case: Case) -> Search:
    for _ in range(MAX_SWEEPS):
        before = case
        case = yield from _plainer(terrain, case)
        case = yield from _all_sizes(terrain, case)
        for axis in sorted(terrain.contract.size_axes, key=lambda axis: -case.size_on(axis)):
            case = yield from _one_size(terrain, case, axis)
        case = yield from _trade(terrain, case)
        if simplicity(case) == simplicity(before):
            break
    return case


def _plainer(terrain: Terrain, case: Case) -> Search:
    """Drops whatever the failure does not need: the layout, the values, the autotuning, an unusual dtype."""
    contract = terrain.contract
    while True:  # Every step removes one of finitely many features.
        steps = [
            case.but(layout=contract.layouts[0], layout_args=None),
            case.but(values=contract.values[0], values_at=None),
            case.but(values_at=None),
            *(case.but(values_at=(part,)) for part in case.values_at or ()),
            case.but(trials=False),
            case.but(config=0),
            case.but(config_shift=0),
            *(case.at({axis.name: axis.default}) for axis in contract.axes if not axis.sizes),
        ]
        everything = contract.everyday().but(seed=case.seed, effort=case.effort)
        steps.insert(0, everything.at({axis.name: case.dims[axis.name] for axis in contract.size_axes}))
        if case.layout != "contiguous" and case.layout_args is None and len(contract.arguments) > 1:
            steps += [case.but(layout_args=(arg.name,)) for arg in contract.arguments if case.layout in arg.layouts]
        found = yield [step for step in distinct(steps) if step != case]
        if found is None:
            return case
        case = found


def _all_sizes(terrain: Terrain, case: Case) -> Search:
    """The very smallest points, which moving one size at a time may never reach."""
    axes = terrain.contract.size_axes
    options = [{*axis.sizes[: 4 if len(axes) < 4 else 2]} for axis in axes[:8]]
    points = (case.at(dict(zip((a.name for a in axes), sizes, strict=False))) for sizes in itertools.product(*options))
    simpler = sorted((point for point in points if simplicity(point) < simplicity(case)), key=simplicity)
    # A failure that depends on the data may need other draws to show in one or two elements.
    reseeded = [point.but(seed=seed) for point in simpler[:2] for seed in SEEDS]
    batch = sorted(distinct(simpler[:MAX_TOGETHER] + reseeded), key=simplicity)
    return (yield batch) or case


def _one_size(terrain: Terrain, case: Case, axis: Axis) -> Search:
    """Failure is seldom monotonic in a size, so edges come first, and then the gap below the best is narrowed."""

    def index(of: Case) -> int:
        return axis.sizes.index(axis.floor(of.size_on(axis)))

    passed = -1
    landmarks = {axis.sizes.index(size) for size in terrain.edges(axis)} | {*range(SMALLEST_TRIED)}
    probes = sorted({i for i in landmarks if i < index(case)} | {*_between(passed, index(case))})
    if index(case) > BRANCHES and (yield [case.at({axis.name: axis.sizes[index(case) - 1]})]) is None:
        probes = [probe for probe in probes if probe in landmarks]  # It stands at a threshold already.
        return (yield [case.at({axis.name: axis.sizes[probe]}) for probe in probes]) or case
    while probes:
        found = yield [case.at({axis.name: axis.sizes[probe]}) for probe in probes]
        case = found or case
        passed = max([passed, *(probe for probe in probes if probe < index(case))])
        probes = list(_between(passed, index(case)))
    return case


def _trade(terrain: Terrain, case: Case) -> Search:
    """Where only a product matters, moves one size to an end of its range and lets another make up for it."""
    offers = []
    for moved, other in itertools.permutations(terrain.contract.size_axes, 2):
        product = int(case.dims[moved.name] or 1) * int(case.dims[other.name] or 1)
        for end in (max(moved.sizes[0], 1), max(moved.sizes[-1], 1)):
            sizes = (other.floor(product // end - less) for less in (0, 1))
            offers += [case.at({moved.name: moved.floor(end), other.name: size}) for size in sizes]
    return (yield sorted((o for o in distinct(offers) if simplicity(o) < simplicity(case)), key=simplicity)) or case


def _between(low: int, high: int) -> Iterator[int]:
    inside = (low + (high - low) * part // BRANCHES for part in range(1, BRANCHES))
    return iter(sorted({index for index in (*inside, high - 1) if low < index < high}))


def neighbours(terrain: Terrain, case: Case) -> list[Case]:
    """Cases one change away, nearest first: the first that passes shows what the failure hinges on."""
    contract = terrain.contract
    near = [case.but(layout=contract.layouts[0], layout_args=None), case.but(values=contract.values[0], values_at=None)]
    near += [case.but(trials=False), case.but(config=0)]
    near += [case.at({axis.name: axis.default}) for axis in contract.axes if not axis.sizes]
    moves = []
    for axis in contract.size_axes:
        size = case.size_on(axis)
        tiles = {axis.ceil(-(-size // mark) * mark) for mark in (*terrain.landmarks, 1 << (size - 1).bit_length())}
        moves += [(abs(to - size), axis.name, to) for to in {axis.floor(size - 1), axis.ceil(size + 1), *tiles}]
    near += [case.at({name: to}) for _, name, to in sorted(moves)]
    return [other for other in distinct(near) if other != case]
