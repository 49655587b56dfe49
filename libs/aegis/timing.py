"""Choosing what to time, and turning paired rounds into ratios with intervals."""

import math
import operator
import statistics
from collections.abc import Sequence
from random import Random
from typing import Literal

from pydantic import Field

from aegis.cases import Case, Contract, Dims, volume
from aegis.hardware import Gpu
from aegis.model import Model

# Tensors this many times the L2 cache are timed against memory, not against the cache or the launch.
L2_MULTIPLE = 2
RESAMPLES = 2000

Contestant = Literal["original", "patch", "pytorch"]


class Ratio(Model):
    """A median of paired ratios, with a 95% bootstrap interval."""

    value: float
    low: float
    high: float


class Row(Model):
    dims: Dims
    original_us: float | None  # None where the original faults
    patch_us: float
    pytorch_us: float | None
    patch_over_original: Ratio | None  # per byte moved, against the original at `baseline`
    patch_over_pytorch: Ratio | None
    baseline: Dims
    bandwidth_share: float  # of the hardware's stated bandwidth, counting each input and output once
    # Left out when absent, so that a stored benchmark reads back as it was signed.
    intervals_us: dict[Contestant, tuple[float, float]] = Field(default_factory=dict, exclude_if=operator.not_)
    bytes_moved: int | None = Field(default=None, exclude_if=operator.not_)  # each input and output once
    flops: dict[str, int] | None = Field(default=None, exclude_if=lambda flops: flops is None)  # of the reference


class Benchmark(Model):
    gpu: str
    rounds: int
    noise: Ratio | None  # the patch timed against itself
    rows: tuple[Row, ...]


def paired_ratio(top: Sequence[float], bottom: Sequence[float], scale: float = 1.0) -> Ratio | None:
    if not top or len(top) != len(bottom):
        return None
    ratios = [scale * a / b for a, b in zip(top, bottom, strict=True)]
    low, high = median_interval(ratios)
    return Ratio(value=statistics.median(ratios), low=low, high=high)


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """At 95%, by the bootstrap."""
    rng = Random(0)
    medians = sorted(statistics.median(rng.choices(samples, k=len(samples))) for _ in range(RESAMPLES))
    tail = RESAMPLES // 40
    return medians[tail], medians[-tail - 1]


def bench_cases(contract: Contract, gpu: Gpu) -> list[tuple[Case, Case]]:
    """Pairs of an aligned case and a ragged one beside it: those of BENCH, or else one that fills the GPU."""
    everyday = contract.everyday()
    chosen = [everyday.at(dims) for dims in contract.bench] or [_filling(contract, gpu)]
    return [(case, _ragged(contract, case, gpu)) for case in chosen]


def _filling(contract: Contract, gpu: Gpu) -> Case:
    # An axis that starts at 0 is a position or a count of special items, not the size of a tensor.
    axes = [axis for axis in contract.size_axes if axis.sizes[0] > 0]
    sizes = {axis.name: axis.ceil(2 ** math.ceil(math.log2(int(axis.default or 1)))) for axis in axes}
    while volume(sizes) < L2_MULTIPLE * gpu.l2_bytes:
        growing = [axis for axis in axes if 2 * sizes[axis.name] <= axis.sizes[-1]]
        if not growing:
            break
        axis = min(growing, key=lambda axis: sizes[axis.name])
        sizes[axis.name] = axis.ceil(2 * sizes[axis.name])
    return contract.everyday().at(sizes)


def _ragged(contract: Contract, case: Case, gpu: Gpu) -> Case:
    """Three short on each long axis. The compiler keeps wide accesses only for multiples of its vector width."""
    sizes = {axis: case.size_on(axis) for axis in contract.size_axes if axis.span}
    return case.at({axis.name: axis.floor(size - 3) for axis, size in sizes.items() if size > 4 * gpu.vector_bytes})
