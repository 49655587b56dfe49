"""The attacks. Each is one function from the terrain to cases, and `ATTACKS` lists them."""

import ast
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from random import Random

from aegis.cases import Axis, Case
from aegis.hardware import Gpu
from aegis.observations import Outcome
from aegis.sampling import DRAWN_VOLUME, Terrain, distinct, draw, extremes, fit, vary

RANDOM_CASES = 48
MAX_LANDMARKS = 12
MAX_LANDMARK = 2**17
MAX_TILE = 256
MAX_PAIRS = 6
MAX_MIXES = 8
MIXED_SIZE = 2**15 + 3
# One long axis may go this far with the others small. Wide rows cost the interpreter little.
LONG_VOLUME = 2**18
SMALL_VOLUME = 2**12


@dataclass(frozen=True)
class Field:
    terrain: Terrain
    gpu: Gpu
    rng: Random

    def along(self, axis: Axis, size: int) -> Case:
        """The everyday case with one size changed, and the others cut down to pay for it."""
        case = self.terrain.everyday().at({axis.name: size})
        return fit(self.terrain.contract, case, max(SMALL_VOLUME, 2 * size), keep=[axis.name])

    def ragged(self) -> Case:
        """Small sizes that all differ and fill no tile, so that no stride or bound can stand in for another."""
        everyday = fit(self.terrain.contract, self.terrain.everyday(), DRAWN_VOLUME)
        axes = [axis for axis in self.terrain.contract.size_axes if axis.span]
        return everyday.at({a.name: a.ceil(everyday.size_on(a) + 1 + 2 * n) for n, a in enumerate(axes)})


def landmarks(outcomes: Iterable[Outcome], source: ast.Module, gpu: Gpu) -> tuple[int, ...]:
    """Sizes at which behaviour may change: the kernel's block sizes, its alignment, and numbers in the source."""
    launches = [launch for outcome in outcomes for launch in outcome.launches]
    blocks = {size for launch in launches for size in launch.constants.values() if type(size) is int}
    compared = {
        side.value
        for node in ast.walk(source)
        if isinstance(node, ast.Compare) or (isinstance(node, ast.Call) and _is_cap(node))
        for side in ast.walk(node)
        if isinstance(side, ast.Constant) and type(side.value) is int
    }
    marks = dict.fromkeys([gpu.vector_bytes, *sorted(blocks), *sorted(compared)])
    return tuple(sorted([mark for mark in marks if 2 < mark <= MAX_LANDMARK][:MAX_LANDMARKS]))


def _is_cap(call: ast.Call) -> bool:
    return ast.unparse(call.func).rpartition(".")[2] in ("min", "minimum")


def ragged_edges(field: Field) -> Iterator[Case]:
    for axis in field.terrain.contract.size_axes:
        for size in field.terrain.edges(axis):
            yield field.along(axis, size).but(seed=field.rng.randrange(2**31))


def every_scale(field: Field) -> Iterator[Case]:
    """Just past each power of two, where a block size that follows the input doubles, or stops doubling."""
    for axis in field.terrain.contract.size_axes:
        sizes = [axis.ceil(2**power + 1) for power in range(2, LONG_VOLUME.bit_length())]
        # One program more than there are SMs makes a persistent kernel take a second turn.
        for size in {*sizes, axis.ceil(field.gpu.sm_count + 1), axis.floor(LONG_VOLUME)}:
            case = field.terrain.everyday().at({axis.name: size})
            yield fit(field.terrain.contract, case, max(SMALL_VOLUME // 16, 2 * size), keep=[axis.name])


def many_tiles(field: Field) -> Iterator[Case]:
    """Several tiles along two axes at once, and then along all, for swizzles and grouped program ids."""
    contract = field.terrain.contract
    axes = [axis for axis in contract.size_axes if axis.span]
    tile = max((mark for mark in field.terrain.landmarks if mark <= MAX_TILE), default=field.gpu.vector_bytes)
    pairs = list(itertools.permutations(axes, 2))
    for long, short in field.rng.sample(pairs, min(len(pairs), MAX_PAIRS)):
        # Nine tiles leave a remainder in groups of 2, 4 or 8.
        case = field.ragged().at({long.name: long.ceil(8 * tile + 3), short.name: short.ceil(2 * tile + 1)})
        yield fit(contract, case, LONG_VOLUME, keep=[long.name, short.name])
    every = {axis.name: axis.ceil((1 + n % 2) * tile + 1 + 2 * n) for n, axis in enumerate(axes)}
    yield fit(contract, field.terrain.everyday().at(every), 64 * LONG_VOLUME)


def layouts(field: Field) -> Iterator[Case]:
    contract = field.terrain.contract
    for layout in contract.layouts:
        yield field.ragged().but(layout=layout)
        yield field.terrain.everyday().but(layout=layout)
        if layout != "contiguous" and len(contract.arguments) > 1:
            names = (argument.name for argument in contract.arguments if layout in argument.layouts)
            yield from (field.ragged().but(layout=layout, layout_args=(name,)) for name in names)


def value_classes(field: Field) -> Iterator[Case]:
    for choice in field.terrain.choices(field.rng):
        sizes = {axis.name: field.ragged().dims[axis.name] for axis in field.terrain.contract.size_axes}
        for values in field.terrain.contract.values:
            yield choice.at(sizes).but(values=values, seed=field.rng.randrange(2**31))


def autotune_configs(field: Field) -> Iterator[Case]:
    if field.terrain.configs > 1:
        for config in range(field.terrain.configs):
            yield field.ragged().but(config=config, trials=True)
            yield field.ragged().but(config=config)
            yield field.ragged().but(config_shift=config)
            yield field.ragged().but(config=config, config_shift=field.terrain.configs - config)
            yield from (draw(field.terrain, field.rng).but(config=config) for _ in range(2))


def long_and_mixed(field: Field) -> Iterator[Case]:
    """Each long axis with each dtype, flag and layout: wrappers switch paths there, and accumulators give out."""
    terrain, rng = field.terrain, field.rng
    mixes = list(itertools.product(terrain.choices(rng), terrain.contract.layouts))
    for axis in terrain.contract.size_axes:
        size = axis.floor(min(MIXED_SIZE, axis.sizes[-1] - 1))
        long = fit(terrain.contract, terrain.everyday().at({axis.name: size}), 3 * size, keep=[axis.name])
        sizes = {other.name: long.dims[other.name] for other in terrain.contract.size_axes}
        for choice, layout in rng.sample(mixes, min(len(mixes), MAX_MIXES)):
            yield vary(terrain, long, rng).at(choice.at(sizes).dims).but(layout=layout, layout_args=None)


def at_random(field: Field) -> Iterator[Case]:
    return (draw(field.terrain, field.rng) for _ in range(RANDOM_CASES))


def grid_limits(field: Field) -> Iterator[Case]:
    """One more than the short grid axes allow, with everything else small."""
    for axis in field.terrain.contract.size_axes:
        if axis.sizes[-1] > (limit := min(field.gpu.max_grid)):
            yield field.along(axis, axis.ceil(limit + 1))


def far_corners(field: Field) -> Iterator[Case]:
    return extremes(field.terrain, field.rng)


ATTACKS: tuple[Callable[[Field], Iterable[Case]], ...] = (
    ragged_edges,
    many_tiles,
    layouts,
    value_classes,
    autotune_configs,
    every_scale,
    long_and_mixed,
    at_random,
    grid_limits,
    far_corners,
)


def plan(terrain: Terrain, gpu: Gpu, seed: int) -> list[Case]:
    # Each attack has its own stream, so that adding one changes no other's cases.
    return distinct(
        case for attack in ATTACKS for case in attack(Field(terrain, gpu, Random(f"{seed} {attack.__name__}")))
    )
