"""Interpreted values. As in MLIR, integers have no sign of their own: each operation chooses one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from aegis.observations import Site
from aegis_sandbox import floats
from aegis_sandbox.floats import Array
from aegis_sandbox.monitor.signals import Unsupported

_NUMPY = {
    name: np.dtype(code)
    for name, code in {
        "int1": "?", "int8": "i1", "int16": "i2", "int32": "i4", "int64": "i8",
        "uint8": "i1", "uint16": "i2", "uint32": "i4", "uint64": "i8",
        "fp16": "f2", "fp32": "f4", "fp64": "f8", "bf16": "u2", "fp8e4nv": "u1", "fp8e5": "u1",
    }.items()
}  # fmt: skip
_ADDRESS = np.dtype("i8")


@dataclass(frozen=True)
class Trace:
    """What a sampled run knows about a value beyond its bits."""

    ideal: Array | None = None  # what it would be had nothing wrapped
    wrap: Site | None = None  # the first operation behind it that wrapped
    guessed: bool = False  # it comes from a tensor whose contents were never computed


_KNOWN = Trace()


class Value(TensorHandle):
    """A handle without the stock constructor's validation, which costs as much as a small operation."""

    trace: Trace | None = None

    def __init__(self, data: Array, dtype: Any) -> None:
        self.data = data
        self.dtype = dtype


@dataclass(frozen=True)
class Tile:
    """A block pointer, or with no offsets a tensor descriptor."""

    base: Value
    shape: list[Value]
    strides: list[Value]
    block: list[int]
    offsets: list[Value]
    padding: Any = None


def numpy_type(dtype: Any) -> np.dtype[Any]:
    scalar = dtype.scalar
    if isinstance(scalar, tl.pointer_type):
        return _ADDRESS
    if scalar.name not in _NUMPY:
        raise Unsupported(f"the type {scalar.name} is not modelled")
    return _NUMPY[scalar.name]


def trace_of(value: Any) -> Trace:
    return getattr(value, "trace", None) or _KNOWN


def bits_of(variable: Any) -> bytes:
    """All that can change in a variable at run time, inside tuples and aggregates too."""
    match variable:
        case TensorHandle():
            return bytes(variable.data.tobytes())
        case tl.tensor():
            return bits_of(variable.handle)
        case tuple() | list():
            return b"".join(map(bits_of, variable))
        case Tile() | tl.core.base_value():
            return bits_of(list(vars(variable).values()))
    return b""


def unsigned(data: Array) -> Array:
    return data.view(f"u{data.itemsize}")


def real(value: Value) -> Array:
    """The numbers that a floating-point value stands for."""
    name = value.dtype.name
    return floats.unpack(value.data, name) if name in floats.PACKED else value.data


def rounded(numbers: Array, dtype: Any) -> Value:
    if dtype.name in floats.PACKED:
        return Value(floats.pack(numbers, dtype.name), dtype)
    return Value(numbers.astype(numpy_type(dtype), copy=False), dtype)
