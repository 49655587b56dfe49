"""The worker that times one function as its users run it: the stock allocator, the real autotuner, a cold L2 cache."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from aegis.cases import Case
from aegis.hardware import Gpu
from aegis_sandbox.adapter.allocations import storage_bytes
from aegis_sandbox.adapter.clock import Lap
from aegis_sandbox.adapter.flops import flops_of
from aegis_sandbox.adapter.modes import tensors_in
from aegis_sandbox.messages import Clock, Clocked, Message, Warm, Warmed
from aegis_sandbox.wire import Buffer
from aegis_sandbox.worker.on_gpu import inputs_on_gpu
from aegis_sandbox.worker.target import Target

SAMPLED_ELEMENTS = 2**14


class Timer:
    def __init__(self, target: Target, gpu: Gpu) -> None:
        self._target = target
        self._flush = torch.empty(4 * gpu.l2_bytes, dtype=torch.uint8, device="cuda")
        self._function: Callable[..., Any] = target.module.candidate
        self._warmed = Warm(case=Case(dims={}), reference=False, mutated=False)
        self._given: list[Any] = []

    def answer(self, request: Message, buffers: list[bytearray]) -> tuple[Message, Sequence[Buffer]]:
        if isinstance(request, Warm):
            return self._warm(request), ()
        assert isinstance(request, Clock)
        times, samples = zip(*map(self._lap, request.seeds), strict=True)
        return Clocked(microseconds=statistics.median(times)), samples

    def _warm(self, request: Warm) -> Warmed:
        if request.reference:
            self._function = self._target.module.reference
        else:
            self._target.withhold_reference()
        self._warmed = request
        self._given = self._inputs(request.case.seed)
        moved = sum(tensor.nbytes for tensor in tensors_in((self._given, self._function(*self._given))))
        flops = self._flops() if request.reference else None
        torch.cuda.synchronize()
        start = time.perf_counter()
        self._inputs(request.case.seed)
        return Warmed(bytes_moved=moved, input_seconds=time.perf_counter() - start, flops=flops)

    def _flops(self) -> dict[str, int] | None:
        try:
            return flops_of(lambda: self._function(*self._given))
        except Exception:  # A reference that cannot be watched, such as a compiled one, can still be timed.
            return None

    def _inputs(self, seed: int) -> list[Any]:
        made = list(inputs_on_gpu(self._target, self._warmed.case.but(seed=seed), extremes=False).values())
        torch.cuda.synchronize()
        return made

    def _lap(self, seed: int) -> tuple[float, bytes]:
        """New values arrive at the old addresses just before the clock starts, and results are read as it stops.

        So no cache can have the answer, and another stream can neither start early nor finish late.
        """
        fresh = self._inputs(seed)
        lap = Lap()
        if list(map(_form, fresh)) == list(map(_form, self._given)):
            for old, new in zip(tensors_in(self._given), tensors_in(fresh), strict=True):
                storage_bytes(old).copy_(storage_bytes(new))
        else:
            self._given = fresh
        self._flush.zero_()
        returned = lap.around(lambda: self._function(*self._given))
        results = tensors_in((returned, self._given if self._warmed.mutated else ()))
        parts = [part.to(torch.float32, copy=True) for result in results for part in sampled(result, seed)]
        return lap.microseconds(), b"".join(part.cpu().numpy().tobytes() for part in parts)


def _form(value: Any) -> object:
    if not isinstance(value, torch.Tensor):
        return repr(value)
    return value.shape, value.stride(), value.storage_offset(), value.untyped_storage().nbytes()


def sampled(tensor: torch.Tensor, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Evenly spaced elements, and the tail, where a kernel most often falls short."""
    flat = tensor.detach().reshape(-1)
    stride = max(len(flat) // SAMPLED_ELEMENTS, 1)
    while math.gcd(stride, len(flat)) > 1:  # It would meet only some of the columns.
        stride += 1
    return flat[seed % stride :: stride], flat[-256:]
