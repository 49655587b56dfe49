"""Paired rounds: every contender runs once in each, in a new order, so that drift in clocks or heat hits all alike."""

import time
from collections.abc import Callable
from functools import cache
from random import Random

import torch

ROUNDS = 25
CALLS_IN_A_ROW = 50

# Makes fresh inputs, untimed, and returns the call to time.
Setup = Callable[[], Callable[[], object]]


@cache
def _ballast() -> torch.Tensor:
    return torch.empty(2**31, dtype=torch.int8, device="cuda")


def on_device(setup: Setup) -> Callable[[], float]:
    """Clearing the ballast empties L2, and lasts long enough for the host to queue the whole call behind it."""
    call, start, end = setup(), torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    _ballast().zero_()
    start.record()
    call()
    end.record()
    return lambda: start.elapsed_time(end) * 1e3


def end_to_end(setup: Setup) -> Callable[[], float]:
    """Wall-clock time for each of many calls in a row, as in a decode step. The inputs stay in L2."""
    call = setup()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS_IN_A_ROW):
        call()
    torch.cuda.synchronize()
    microseconds = (time.perf_counter() - start) / CALLS_IN_A_ROW * 1e6
    return lambda: microseconds


def captured(setup: Setup) -> Setup:
    call, graph = setup(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS_IN_A_ROW):
            call()
    graph.inputs = call  # A graph does not keep its inputs alive.
    return lambda: graph.replay


def in_a_graph(setup: Setup) -> Callable[[], float]:
    lap = end_to_end(setup)
    return lambda: lap() / CALLS_IN_A_ROW


def race(clock: Callable[[Setup], Callable[[], float]], setups: dict[str, Setup]) -> dict[str, list[float]]:
    """Microseconds in each round, after one round to warm up."""
    rng, laps = Random(0), {name: [] for name in setups}
    for _ in range(1 + ROUNDS):
        for name in rng.sample(list(setups), len(setups)):
            laps[name].append(clock(setups[name]))
    torch.cuda.synchronize()
    return {name: [round(lap(), 2) for lap in taken[1:]] for name, taken in laps.items()}
