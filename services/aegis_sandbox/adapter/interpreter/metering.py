"""A builder that also counts: the bytes that each kernel moves, its arithmetic, and the addresses of each access."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from triton._C.libtriton import ir

from aegis.inspection import Traffic
from aegis.observations import Site
from aegis_sandbox.adapter.interpreter.builder import Builder
from aegis_sandbox.adapter.interpreter.values import Value, numpy_type
from aegis_sandbox.floats import Array

# Each counts one operation for each lane, masked or not.
_ARITHMETIC = """fadd fsub fmul fdiv frem precise_divf approx_divf minnumf maxnumf minimumf maximumf exp exp2 log log2
sin cos erf sqrt precise_sqrt rsqrt extern_elementwise fma""".split()


class Lanes(NamedTuple):
    addresses: Array
    active: Array
    width: int


@dataclass
class Meter:
    requested: Counter[str] = field(default_factory=Counter)
    flops: Counter[str] = field(default_factory=Counter)
    fullest: dict[tuple[Site, str], Lanes] = field(default_factory=dict)  # each access, when most lanes were active
    _touched: dict[tuple[str, int], list[Array]] = field(default_factory=lambda: defaultdict(list))

    def access(self, site: Site, verb: str, lanes: Lanes) -> None:
        addresses = lanes.addresses[lanes.active]
        for direction in ("load", "store") if verb == "atomic" else (verb,):
            self.requested[direction] += addresses.size * lanes.width
            self._touched[direction, lanes.width].append(addresses)
        if (site, verb) not in self.fullest or addresses.size > self.fullest[site, verb].active.sum():
            self.fullest[site, verb] = lanes

    def traffic(self) -> Traffic:
        distinct = sum(np.unique(np.concatenate(parts)).size * width for (_, width), parts in self._touched.items())
        loaded, stored = self.requested["load"], self.requested["store"]
        return Traffic(loaded_bytes=loaded, stored_bytes=stored, distinct_bytes=distinct, flops=dict(self.flops))


class MeteredBuilder(Builder):
    def __init__(self, options: Any, codegen_fns: dict[str, Any]) -> None:
        super().__init__(options, codegen_fns)
        self.meters: dict[str, Meter] = defaultdict(Meter)  # by kernel
        for name in _ARITHMETIC:
            setattr(self, f"create_{name}", self._counting(getattr(self, f"create_{name}"), 1 + (name == "fma")))

    def create_dot(self, a: Value, b: Value, acc: Value, precision: Any, _: int) -> Value:
        # Eight-bit integers run at the rate of eight-bit floats.
        form = {1: "fp8", 2: "fp16"}.get(a.data.itemsize, "fp32" if precision == ir.INPUT_PRECISION.IEEE else "tf32")
        self._meter.flops[form] += 2 * acc.data.size * a.data.shape[-1]
        return super().create_dot(a, b, acc, precision, _)

    def create_fold(self, value: Value, function: Callable[[Array], Array]) -> Value:
        self._meter.flops["fp32"] += value.data.size * value.dtype.is_floating()
        return super().create_fold(value, function)

    def _load(self, pointer: Value, mask: Value | None, other: Value | None, volatile: bool) -> tuple[Value, bool]:
        self._note("load", pointer, mask)
        return super()._load(pointer, mask, other, volatile)

    def _store(self, pointer: Value, mask: Value | None, value: Value) -> None:
        self._note("store", pointer, mask)
        super()._store(pointer, mask, value)

    def _atomic(self, pointer: Value, mask: Value | None, value: Value) -> tuple[Array, Array]:
        self._note("atomic", pointer, mask)
        return super()._atomic(pointer, mask, value)

    @property
    def _meter(self) -> Meter:
        return self.meters[self.memory.kernel]

    def _note(self, verb: str, pointer: Value, mask: Value | None) -> None:
        active = np.ones(pointer.data.shape, bool) if mask is None else mask.data
        width = numpy_type(pointer.dtype.element_ty).itemsize
        self._meter.access(self.memory.site, verb, Lanes(pointer.data, active, width))

    def _counting(self, operation: Callable[..., Value], weight: int) -> Callable[..., Value]:
        def counted(*args: Any) -> Value:
            result = operation(*args)
            self._meter.flops["fp32"] += weight * result.data.size
            return result

        return counted
