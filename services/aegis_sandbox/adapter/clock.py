"""Timing a call on the GPU."""

from collections.abc import Callable
from typing import Any

import torch

# Keeps the GPU busy while the host issues the timed call, so that the time is the device's alone.
HEAD_START_CYCLES = 1_000_000


class Lap:
    """Whatever is issued between making one and `around` runs before the clock starts."""

    def __init__(self) -> None:
        self._start, self._end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(HEAD_START_CYCLES)

    def around(self, call: Callable[[], Any]) -> Any:
        self._start.record()
        returned = call()
        self._end.record()
        return returned

    def microseconds(self) -> float:
        torch.cuda.synchronize()
        return 1000 * float(self._start.elapsed_time(self._end))
