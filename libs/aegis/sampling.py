"""Drawing cases from a contract. Red and the verifier share this, each with its own seed."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from random import Random

from aegis.cases import Axis, Case, Contract, volume

# Drawn cases stay near this volume, so that hundreds run in seconds. Wide, thin cases cost little more.
DRAWN_VOLUME = 2**14
MAX_CHOICE_COMBINATIONS = 16
# A tensor may hold a few elements for each unit of volume, so the sizes just below 2**31 count too.
WRAP_POWERS = (29, 30, 31, 32)


@dataclass(frozen=True)
class Terrain:
    """A contract, and what running it revealed about where its edges lie."""

    contract: Contract
    landmarks: tuple[int, ...] = ()  # block sizes and other thresholds
    configs: int = 1
    effort: int = 1

    def edges(self, axis: Axis) -> list[int]:
        """The sizes at which a tile is just short, exactly full or just over."""
        sizes = {*axis.sizes[:3]}
        for mark in self.landmarks:
            sizes |= {axis.floor(mark - 1), axis.ceil(mark), axis.ceil(mark + 1)}
            sizes |= {axis.ceil(mark + mark // 2), axis.ceil(2 * mark + 1)}
        return sorted(sizes)

    def everyday(self) -> Case:
        return self.contract.everyday().but(effort=self.effort)

    def choices(self, rng: Random) -> list[Case]:
        """The everyday case with each combination of the axes that are not sizes, such as dtypes and flags."""
        axes = [axis for axis in self.contract.axes if not axis.sizes]
        combinations: Iterable[tuple[object, ...]] = itertools.product(*(axis.points for axis in axes))
        if math.prod(len(axis.points) for axis in axes) > MAX_CHOICE_COMBINATIONS:
            count = max(MAX_CHOICE_COMBINATIONS, *(len(axis.points) for axis in axes))
            columns = [list(itertools.islice(itertools.cycle(axis.points), count)) for axis in axes]
            combinations = zip(*(rng.sample(column, count) for column in columns), strict=True)
        base = self.everyday()
        names = [axis.name for axis in axes]
        return [base.but(dims=base.dims | dict(zip(names, picked, strict=True))) for picked in combinations]


def fit(contract: Contract, case: Case, limit: int, keep: Collection[str] = ()) -> Case:
    """Halves the largest sizes, other than those in `keep`, until the case's volume is within `limit`."""
    sizes = {axis.name: axis.floor(case.size_on(axis)) for axis in contract.size_axes}
    while volume(sizes) > limit:
        free = [a for a in contract.size_axes if a.name not in keep and sizes[a.name] > max(a.sizes[0], 1)]
        if not free:
            break
        axis = max(free, key=lambda axis: sizes[axis.name])
        sizes[axis.name] = axis.floor(sizes[axis.name] // 2)
    return case.at(sizes)


def vary(terrain: Terrain, case: Case, rng: Random) -> Case:
    """The same sizes, with everything else drawn afresh."""
    contract = terrain.contract
    layout = rng.choice([contract.layouts[0], *contract.layouts])
    names = [argument.name for argument in contract.arguments if layout in argument.layouts]
    alone = layout != "contiguous" and len(names) > 1 and rng.random() < 0.4
    return case.at({axis.name: rng.choice(axis.points) for axis in contract.axes if not axis.sizes}).but(
        layout=layout,
        layout_args=(rng.choice(names),) if alone else None,
        values=rng.choice([contract.values[0], *contract.values]),
        seed=rng.randrange(2**31),
        config=rng.randrange(terrain.configs),
        config_shift=rng.randrange(terrain.configs),
        trials=terrain.configs > 1 and rng.random() < 0.5,
    )


def draw(terrain: Terrain, rng: Random) -> Case:
    """A random case of modest size. Half of its sizes lie on an edge; the rest are log-uniform."""
    contract = terrain.contract
    sizes = {axis.name: axis.sizes[0] for axis in contract.size_axes}
    limit = max(DRAWN_VOLUME, 4 * volume(contract.everyday().dims))
    limit = min(limit, 256 * DRAWN_VOLUME * volume(sizes))
    axes = rng.sample(contract.size_axes, len(sizes))
    for left, axis in zip(range(len(axes), 0, -1), axes, strict=True):
        room = limit / volume(sizes)
        # Sharing the room keeps most cases plump; one draw in eight takes all that is left.
        share = room if rng.random() < 1 / 8 else 4 * room ** (1 / left)
        top = axis.floor(max(axis.sizes[0], 1) * max(min(room, share), 2))
        if rng.random() < 0.5:
            sizes[axis.name] = rng.choice([size for size in terrain.edges(axis) if size <= top])
        else:
            count = axis.sizes.index(top) + 1
            sizes[axis.name] = axis.sizes[min(int((count + 1) ** rng.random() ** 0.5), count) - 1]
    return vary(terrain, terrain.everyday().at(sizes), rng)


def extremes(terrain: Terrain, rng: Random) -> Iterator[Case]:
    """The far corners of DOMAIN, where offsets wrap and grids overflow. The sandbox samples their programs."""
    contract = terrain.contract
    largest = {axis.name: axis.sizes[-1] for axis in contract.size_axes}
    ragged = {axis.name: axis.sizes[max(len(axis.sizes) - 2, 0)] for axis in contract.size_axes}
    corner = terrain.everyday().at(largest)
    cases = [case.at(largest) for case in terrain.choices(rng)]
    cases += [corner.but(config=config) for config in range(1, terrain.configs)]
    cases += [corner.but(layout=layout) for layout in contract.layouts[1:]]
    cases.append(corner.at(ragged))
    for axis in contract.size_axes:
        cases.append(terrain.everyday().at({axis.name: axis.sizes[-1]}))
        cases.append(corner.at({axis.name: axis.sizes[0]}))
        cases.append(corner.at({axis.name: axis.default}))
    # A wrapper may switch to 64-bit offsets at a threshold of its own, and that threshold may be wrong.
    for axis in sorted(contract.size_axes, key=lambda axis: -axis.sizes[-1])[:2]:
        others = volume(largest) // volume({axis.name: axis.sizes[-1]})
        cases += [corner.at({axis.name: axis.ceil(2**power // others + 2)}) for power in WRAP_POWERS]
    for case in distinct(cases):
        yield case.but(seed=rng.randrange(2**31))


def distinct(cases: Iterable[Case]) -> list[Case]:
    return list({case.key: case for case in cases}.values())


def in_turns(groups: Iterable[Iterable[Case | None]]) -> list[Case]:
    """Each group's first before any group's second, so that none crowds out another. A None passes its turn."""
    return [case for turn in itertools.zip_longest(*groups) for case in turn if case]
