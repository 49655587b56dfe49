"""Loops: typed as the compiler types them, cut short when sampled, and watched for hangs."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from aegis.observations import Site, Symptom
from aegis_sandbox.adapter.interpreter.leaps import Leaping
from aegis_sandbox.adapter.interpreter.tape import with_handle
from aegis_sandbox.adapter.interpreter.values import Value, numpy_type
from aegis_sandbox.monitor.memory import Memory
from aegis_sandbox.monitor.signals import Fatal, Unsupported

SHORT_TRIPS = 8
PATIENT_TURNS = 16


class StaticLoop:
    long = False

    def __init__(self, steps: range) -> None:
        self._steps = steps

    def entered(self, scope: Mapping[str, Any]) -> Self:
        return self

    def __iter__(self) -> Iterator[int]:
        return iter(self._steps)


class Loop(Leaping):
    """A `for` whose variable is a tensor, so that arithmetic on it wraps and truncates as on a GPU."""

    def __init__(self, memory: Memory, steps: range, template: Any) -> None:
        super().__init__()
        self._memory = memory
        self._steps = steps
        self._template = template
        self._next = 0
        self.long = memory.sampled and len(steps) > SHORT_TRIPS

    def __iter__(self) -> Iterator[Any]:
        dtype = self._template.handle.dtype
        storage = numpy_type(dtype)
        while self._next < len(self._steps):
            self._memory.spend(1)
            self._next += 1
            yield with_handle(self._template, Value(np.array([self._steps[self._next - 1]]).astype(storage), dtype))

    def trips_left(self) -> int:
        return len(self._steps) - self._next

    def skip(self, trips: int) -> None:
        self._next += trips


@dataclass(frozen=True)
class Condition:
    holds: Callable[[], bool]
    slack: Callable[[], int | None]  # the distance between its two sides, if it is a plain comparison
    exact: bool  # it is `!=`, so the sides must meet and not merely pass
    steered_by: str  # "sums" and products alone, other "arithmetic", or "memory" too


class Spin(Leaping):
    """A `while`. It hangs if the variables that steer it return to an earlier state, or steadily miss its end."""

    def __init__(self, memory: Memory, site: Site, condition: Condition) -> None:
        super().__init__()
        self._memory = memory
        self._site = site
        self._condition = condition
        self._slacks: deque[int] = deque(maxlen=PATIENT_TURNS)
        self._seen: set[bytes] = set()
        self.watched = self.long = False

    def __iter__(self) -> Iterator[int]:
        memory, turns = self._memory, 0
        memory.open_loops.append(self._site)
        while self._condition.holds():
            memory.spend(1)
            turns += 1
            self.watched = turns > PATIENT_TURNS
            self.long = self.watched and memory.sampled
            yield turns
        memory.open_loops.pop()

    def trips_left(self) -> int:
        return self._steady_trips() or 0

    def skip(self, trips: int) -> None:
        self._slacks.clear()

    def watch(self, scope: Mapping[str, Any], names: Sequence[str]) -> None:
        handles: list[Any] = [getattr(scope.get(name), "handle", None) for name in names]
        state = b"".join(handle.data.tobytes() for handle in handles if hasattr(handle, "data"))
        if state in self._seen:
            self._hang("its condition cannot change")
        self._seen.add(state)
        if (slack := self._condition.slack()) is not None:
            self._slacks.append(slack)
        # Sums that have followed a line for this long follow it for ever.
        if self._condition.steered_by == "sums" and self._steady_trips() == -1:
            self._hang("its counter steps past its end, or away from it")

    def _steady_trips(self) -> int | None:
        """None if the slack does not change steadily, and -1 if it steadily misses zero."""
        slacks = list(self._slacks)
        steps = {before - after for before, after in itertools.pairwise(slacks)}
        if len(slacks) < PATIENT_TURNS or len(steps) > 1:
            return None
        (step,), left = steps, slacks[-1]
        if not self._condition.exact:
            return max(left // step, 0) if step > 0 else -1
        return left // step if step and left % step == 0 and left // step >= 0 else -1

    def _hang(self, reason: str) -> NoReturn:
        memory, site = self._memory, self._site
        if self._condition.steered_by == "memory" or memory.guessing:
            raise Unsupported(f"the loop at line {site.line} waits on memory, and programs run one at a time")
        message = f"program {memory.program} never leaves this loop: {reason}"
        raise Fatal(Symptom(kind="crash", mechanism="hang", site=site, message=message, kernel=memory.kernel))
