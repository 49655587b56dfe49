"""In a sampled run, a loop skips to its last trips. A variable is moved on exactly, or else becomes a guess."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import triton.language as tl

from aegis_sandbox.adapter.interpreter.carrying import Carried
from aegis_sandbox.adapter.interpreter.tape import with_handle
from aegis_sandbox.adapter.interpreter.tracing import guess
from aegis_sandbox.adapter.interpreter.values import Tile, Value, bits_of, trace_of
from aegis_sandbox.floats import Array
from aegis_sandbox.monitor.memory import Memory

FINAL_TRIPS = 2
# After this many trips, only what one trip hands to the next must be steady. A swizzled tile's corner never is.
STRICT_TRIPS = 16
LONGEST_PERIOD = 128


class Leaping(ABC):
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._history: deque[dict[str, list[Array]]] = deque(maxlen=3)  # one entry for each period
        self._carried: Carried = {}
        self._trips = 0
        self._states: dict[bytes, int] = {}  # of the benders, with the trip that each came after
        self._period = 0  # until it is known
        self._lost: set[str] = set()  # the variables whose course cannot be foreseen

    def entered(self, scope: Mapping[str, Any], carried: Carried) -> Self:
        """Triton carries a variable from trip to trip only if it was there before the loop."""
        self._carried = {name: benders for name, benders in carried.items() if name in scope}
        return self

    @abstractmethod
    def trips_left(self) -> int: ...

    @abstractmethod
    def skip(self, trips: int) -> None: ...

    def leap(self, scope: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
        """Called after each trip. Returns the values that the named variables have from then on."""
        values = [scope.get(name) for name in names]
        self._trips += 1
        self._period = self._period or self._find_period(scope)
        if not self._period or self._trips % self._period:
            return values
        watched = [n for n in names if (self._trips <= STRICT_TRIPS or n in self._carried) and n not in self._lost]
        self._history.append({name: [v.data for v in _counters(scope.get(name))] for name in watched})
        periods = (self.trips_left() - FINAL_TRIPS) // self._period
        strides = self._steady_strides()
        if strides is None or periods < 1 or any(map(_is_opaque, values)):
            return values
        moves = {name: list(zip(_counters(scope.get(name)), strides[name], strict=True)) for name in watched}
        periods = min([periods, *(_strides_before_wrap(*move) for each in moves.values() for move in each)])
        if periods < 1:
            return values
        self.skip(periods * self._period)
        self._memory.on_leap()
        self._history.clear()
        moves |= {name: [] for name in self._lost}
        return [_advanced(scope.get(n), moves[n], periods) if n in moves else scope.get(n) for n in names]

    def _find_period(self, scope: Mapping[str, Any]) -> int:
        """Once all that bends a counter is back in an earlier state, every bend repeats. 0 is "not yet"."""
        counters = {name: benders for name, benders in self._carried.items() if _counters(scope.get(name))}
        self._lost = {name for name, benders in self._carried.items() if benders is None}
        benders = sorted({bender for each in counters.values() for bender in each or ()})
        state = bits_of([scope.get(name) for name in benders])
        # Measuring a period takes up to four times as long again as finding it.
        patient = self._trips <= LONGEST_PERIOD and 6 * self._memory.work < self._memory.work_limit
        if benders and state not in self._states and patient:
            self._states[state] = self._trips
            return 0
        period = self._trips - self._states.get(state, self._trips)
        self._lost |= {name for name, each in self._carried.items() if each and not (period and name in counters)}
        return period or 1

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


def _strides_before_wrap(counter: Value, stride: Array) -> int:
    """The wrap itself is left to a real trip, which knows the line where it happens."""
    if trace_of(counter).wrap:
        return 0
    fastest = int(abs(stride).max())
    room = int(np.iinfo(counter.data.dtype).max) - int(abs(counter.data.astype(np.int64)).max())
    return room // fastest if fastest else 2**63


def _advanced(value: Any, moves: list[tuple[Value, Array]], times: int) -> Any:
    moved = {
        id(counter): Value((counter.data + stride * times).astype(counter.data.dtype), counter.dtype)
        for counter, stride in moves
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
