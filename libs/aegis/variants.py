"""Tuning a target: its limits, the shapes that are timed, and what a timing at one of them shows."""

import statistics
from collections.abc import Sequence
from random import Random

from aegis.cases import Axis, Case, Contract, Dims
from aegis.errors import BadInput
from aegis.hardware import Gpu
from aegis.limits import DEFAULT_PARALLEL, DEFAULT_TOKENS, DEFAULT_TRIALS, MAX_PARALLEL, MAX_TOKENS, MAX_TRIALS
from aegis.model import Model
from aegis.sampling import distinct, fit
from aegis.timing import Ratio, bench_cases

MAX_TIMED_SHAPES = 4
# Small enough to be compared with the reference, value by value.
THIN_VOLUME = 2**16
UNSEEN_SHAPES = 3
UNSEEN_SPREAD = 1 / 8
# Triton specialises on whether a size is a multiple of this. Where it can, an unseen size keeps its remainder, and its
# next power of two, so that it runs the code that was tuned.
ALIGNMENT = 16


class SearchLimits(Model):
    trials: int = DEFAULT_TRIALS
    tokens: int = DEFAULT_TOKENS
    parallel: int = DEFAULT_PARALLEL

    def check(self) -> None:
        bounds = {"trials": (1, MAX_TRIALS), "tokens": (0, MAX_TOKENS), "parallel": (1, MAX_PARALLEL)}
        for name, (least, most) in bounds.items():
            if not least <= getattr(self, name) <= most:
                raise BadInput(f"--{name} must be from {least} to {most}.")


class Heat(Model):
    """Several variants, timed together at one shape."""

    dims: Dims
    microseconds: tuple[tuple[float, ...], ...]  # for each variant, one a round


class Confirmed(Model):
    """The winner beside the original, in rounds that played no part in choosing it."""

    dims: Dims
    unseen: bool  # it is not, where DOMAIN has no other shape nearby
    original_us: float
    winner_us: float
    winner_over_original: Ratio


def overall(heats: Sequence[Heat], variant: int) -> list[float]:
    """One time for each round, in which every shape weighs the same however long it takes."""
    return list(map(statistics.geometric_mean, zip(*(heat.microseconds[variant] for heat in heats), strict=True)))


def timed_cases(contract: Contract, gpu: Gpu) -> list[Case]:
    """The points of BENCH, or else one that fills the GPU and a ragged one beside it."""
    if len(contract.bench) > MAX_TIMED_SHAPES:
        raise BadInput(f"BENCH has {len(contract.bench)} points, and tuning takes at most {MAX_TIMED_SHAPES}.")
    pairs = bench_cases(contract, gpu)
    return distinct([point for point, _ in pairs] if contract.bench else pairs[0])


def thin_cases(contract: Contract, gpu: Gpu) -> list[Case]:
    """A timed shape is too large to compare. Each of these keeps one of its sizes, and so the paths that it takes."""
    timed = timed_cases(contract, gpu)
    return distinct(fit(contract, case, THIN_VOLUME, [axis.name]) for case in timed for axis in contract.size_axes)


def unseen_cases(contract: Contract, gpu: Gpu, rng: Random) -> list[Case]:
    """Near the timed shapes. One that has no neighbour in DOMAIN comes back as it is."""
    timed = timed_cases(contract, gpu)
    starts = (timed[turn % len(timed)] for turn in range(max(UNSEEN_SHAPES, len(timed))))
    return distinct(_neighbour(contract, case, rng) for case in starts)


def realigned(contract: Contract, case: Case) -> Case:
    """Aligned if this one is ragged, and else ragged: what a kernel that is tuned for the one does at the other."""
    sizes = {axis: case.size_on(axis) for axis in contract.size_axes if axis.span}
    long = {axis: size for axis, size in sizes.items() if size > 4 * ALIGNMENT}
    ragged = any(size % ALIGNMENT for size in long.values())
    return case.at({axis.name: axis.floor(size - (size % ALIGNMENT if ragged else 3)) for axis, size in long.items()})


def _neighbour(contract: Contract, case: Case, rng: Random) -> Case:
    """A size just past a power of two may have a block fitted to it. It moves only if no other size can."""
    sizes = {axis.name: case.size_on(axis) for axis in contract.size_axes}
    near = {axis.name: _near(axis, sizes[axis.name], rng) for axis in contract.size_axes}
    free = {name: size for name, size in near.items() if size != sizes[name] and not _is_just_past(sizes[name])}
    return case.at(free or near)


def _is_just_past(size: int) -> bool:
    return size % ALIGNMENT != 0 and (size // ALIGNMENT).bit_count() == 1


def _near(axis: Axis, size: int, rng: Random) -> int:
    reach = max(int(size * UNSEEN_SPREAD), 1)
    low, high = (axis.sizes.index(axis.floor(size + offset)) for offset in (-reach, reach))
    drawn = rng.sample(axis.sizes[low : high + 1], min(high + 1 - low, 16 * ALIGNMENT))
    others = [other for other in drawn if 0 < abs(other - size) <= reach]

    def unlikeness(other: int) -> tuple[bool, bool]:
        return (other - size) % ALIGNMENT != 0, (other - 1).bit_length() != (size - 1).bit_length()

    return min(others, key=unlikeness, default=size)
