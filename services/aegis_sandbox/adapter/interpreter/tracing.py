"""The builder for sampled runs. Beside each value it carries where it wrapped, and whether it is a guess.

A wrap is no defect in itself: hashes wrap on purpose, and masked-off lanes may hold anything. It becomes
one when it changes which addresses an access touches.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from aegis_sandbox.adapter.interpreter.arithmetic import Arithmetic
from aegis_sandbox.adapter.interpreter.builder import Builder
from aegis_sandbox.adapter.interpreter.values import Trace, Value, trace_of
from aegis_sandbox.floats import Array
from aegis_sandbox.monitor.memory import GUESSES

GUESS = Trace(guessed=True)
_MAY_WRAP = {"create_add", "create_sub", "create_mul", "create_shl", "create_int_cast"}
# These mean the same on unbounded integers. After any other, such as `%` or `^`, the unwrapped value is
# not what the author meant either, and only the place of the wrap is kept.
_CARRY_IDEAL = _MAY_WRAP | {
    f"create_{name}"
    for name in (
        "splat", "unsplat", "broadcast", "expand_dims", "reshape", "trans", "select", "addptr", "sdiv",
        "minsi", "maxsi", "icmpEQ", "icmpNE", "icmpSLT", "icmpSLE", "icmpSGT", "icmpSGE",
    )
}  # fmt: skip
_INHERITED = ("create_cat", "create_join", "create_gather")


class TracingBuilder(Builder):
    def _active(self, pointer: Value, mask: Value | None) -> Array | None:
        memory, address, guard = self.memory, trace_of(pointer), trace_of(mask)
        active = np.ones(pointer.data.shape, bool) if mask is None else mask.data
        memory.wrap, memory.mask_guessed = address.wrap, guard.guessed
        memory.wanted = None if address.guessed else (active, address.ideal)
        if address.guessed:
            memory.gaps.append(f"the address at line {memory.site.line} comes from {GUESSES}")
            return np.zeros_like(active)
        possible = active | guard.guessed  # A guessed mask might have let any lane through.
        if address.wrap and address.ideal is not None and (moved := possible & (address.ideal != pointer.data)).any():
            access, meant = (memory.locate(int(lanes[moved][0])) for lanes in (pointer.data, address.ideal))
            message = (
                f"the offset wraps, so program {access.program} reaches {access.argument}[{access.offset}] at line "
                f"{access.site.line} where it means [{meant.offset}], in a tensor that spans {access.size} elements"
            )
            memory.report("index-overflow", "wrapped-offset", address.wrap, message, access)
            return np.asarray(active & ~moved)
        if guard.wrap and guard.ideal is not None:
            access = memory.locate(int(pointer.data[guard.ideal != active][0]))
            message = (
                f"the index wraps, so the mask at line {access.site.line} is wrong for "
                f"{access.argument}[{access.offset}] in program {access.program}"
            )
            memory.report("index-overflow", "wrapped-offset", guard.wrap, message, access)
            return np.asarray(active & guard.ideal)
        return active

    def _load(self, pointer: Value, mask: Value | None, other: Value | None, volatile: bool) -> tuple[Value, bool]:
        value, guessed = super()._load(pointer, mask, other, volatile)
        if guessed or any(trace_of(operand).guessed for operand in (pointer, mask, other)):
            value.trace = GUESS
        return value, guessed

    def create_atomic_rmw(self, *args: Any) -> Value:
        return guess(super().create_atomic_rmw(*args))

    def create_atomic_cas(self, *args: Any) -> Value:
        return guess(super().create_atomic_cas(*args))


def guess(value: Value) -> Value:
    result = Value(value.data, value.dtype)
    result.trace = GUESS
    return result


def _traces(args: tuple[Any, ...]) -> Iterator[Trace]:
    for arg in args:
        if isinstance(arg, list):
            yield from _traces(tuple(arg))
        elif isinstance(arg, Value) and arg.trace:
            yield arg.trace


def _unbounded(arg: Any) -> Any:
    if not hasattr(arg, "data"):
        return arg
    ideal = trace_of(arg).ideal
    data = arg.data if ideal is None else ideal
    return Value(data.astype(np.int64, copy=False) if data.dtype.kind == "i" else data, arg.dtype)


def _ideal(name: str, method: Callable[..., Value], builder: Builder, args: tuple[Any, ...]) -> Array | None:
    if name == "create_int_cast":
        return _unbounded(args[0]).data if args[2] else None
    logic = name in ("create_and", "create_or") and args[0].data.dtype == bool
    return method(builder, *map(_unbounded, args)).data if logic or name in _CARRY_IDEAL else None


def _traced(name: str) -> Callable[..., Any]:
    method = getattr(Arithmetic, name)

    def run(builder: Builder, *args: Any) -> Any:
        result = method(builder, *args)
        if result is None or isinstance(result, tuple):
            return result
        traces = list(_traces(args))
        may_wrap = name in _MAY_WRAP and result.data.dtype.kind == "i" and result.data.itemsize < 8
        if not traces and not may_wrap:
            return result
        result = Value(result.data, result.dtype)
        if any(trace.guessed for trace in traces):
            result.trace = GUESS
        elif result.data.dtype.kind in "ib":
            wrap = next((trace.wrap for trace in traces), None)
            ideal = _ideal(name, method, builder, args)
            if ideal is None:
                result.trace = Trace(wrap=wrap) if wrap else None
            elif (ideal != result.data).any():
                result.trace = Trace(ideal, wrap or builder.memory.site)
            elif lost := [trace for trace in traces if trace.ideal is None]:
                result.trace = lost[0]
        return result

    return run


for _name in [name for name in vars(Arithmetic) if name.startswith("create_")] + list(_INHERITED):
    setattr(TracingBuilder, _name, _traced(_name))
