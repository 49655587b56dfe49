"""In a sampled run, a loop whose integers all advance steadily skips to its last trips."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import triton.language as tl

from aegis_sandbox.adapter.interpreter.tape import with_handle
from aegis_sandbox.adapter.interpreter.tracing import guess
from aegis_sandbox.adapter.interpreter.values import Tile, Value, trace_of
from aegis_sandbox.floats import Array

FINAL_TRIPS = 2
# After this many trips, only what one trip hands to the next must be steady. A swizzled tile's corner never is.
STRICT_TRIPS = 16


class Leaping(ABC):
    def __init__(self) -> None:
        self._history: deque[dict[str, list[Array]]] = deque(maxlen=3)
        self._outer: set[str] = set()
        self._trips = 0

    def entered(self, scope: Mapping[str, Any]) -> Self:
        """Triton carries a variable from trip to trip only if it was there before the loop."""
        self._outer = set(scope)
        return self

    @abstractmethod
    def trips_left(self) -> int: ...

    @abstractmethod
    def skip(self, trips: int) -> None: ...

    def leap(self, scope: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
        """Called after each trip. Returns the values that the named variables have from then on."""
        values = [scope.get(name) for name in names]
        self._trips += 1
        watched = [name for name in names if self._trips <= STRICT_TRIPS or name in self._outer]
        self._history.append({name: [v.data for v in _counters(scope.get(name))] for name in watched})
        trips = self.trips_left() - FINAL_TRIPS
        strides = self._steady_strides()
        if strides is None or trips < 1 or any(map(_is_opaque, values)):
            return values
        for name in watched:
            for counter, stride in zip(_counters(scope.get(name)), strides[name], strict=True):
                trips = min(trips, _trips_before_wrap(counter, stride))
        if trips < 1:
            return values
        self.skip(trips)
        self._history.clear()
        return [_advanced(scope.get(n), strides[n], trips) if n in strides else scope.get(n) for n in names]

    def _steady_strides(self) -> dict[str, list[Array]] | None:
        if len(self._history) < 3:
            return None
        strides: dict[str, list[Array]] = {}
        for name, latest in self._history[2].items():
            if any([part.shape for part in trip[name]] != [part.shape for part in latest] for trip in self._history):
                return None
            parts = list(zip(self._history[0][name], self._history[1][name], latest, strict=True))
            if not all(np.array_equal(b - a, c - b) for a, b, c in parts):
                return None
            strides[name] = [(c - b).astype(np.int64) for _, b, c in parts]
        return strides


def _is_opaque(value: Any) -> bool:
    """An aggregate, whose fields cannot be moved on from outside."""
    return isinstance(value, tl.core.base_value) and not isinstance(value, tl.tensor | tl.constexpr)


def _counters(value: Any) -> list[Value]:
    """The integers and addresses in a variable whose values are really known."""
    if isinstance(value, tuple):
        return [counter for item in value for counter in _counters(item)]
    handle = value.handle if isinstance(value, tl.tensor) else None
    parts = [handle.base, *handle.offsets] if isinstance(handle, Tile) else [] if handle is None else [handle]
    return [p for p in parts if p.data.dtype.kind == "i" and not trace_of(p).guessed]


def _trips_before_wrap(counter: Value, stride: Array) -> int:
    """The wrap itself is left to a real trip, which knows the line where it happens."""
    if trace_of(counter).wrap:
        return 0
    fastest = int(abs(stride).max())
    room = int(np.iinfo(counter.data.dtype).max) - int(abs(counter.data.astype(np.int64)).max())
    return room // fastest if fastest else 2**63


def _advanced(value: Any, strides: list[Array], trips: int) -> Any:
    moved = {
        id(counter): Value((counter.data + stride * trips).astype(counter.data.dtype), counter.dtype)
        for counter, stride in zip(_counters(value), strides, strict=True)
    }

    def handle(part: Any) -> Any:
        if isinstance(part, Tile):
            return replace(part, base=handle(part.base), offsets=[handle(offset) for offset in part.offsets])
        return moved[id(part)] if id(part) in moved else guess(part)

    def variable(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(variable, item))
        return (
            with_handle(item, handle(item.handle)) if isinstance(item, tl.tensor) and item.handle is not None else item
        )

    return variable(value)
