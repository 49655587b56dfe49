"""Loops: typed as the compiler types them, cut short when sampled, and watched for hangs."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from aegis.observations import Site, Symptom
from aegis_sandbox.adapter.interpreter.carrying import Carried
from aegis_sandbox.adapter.interpreter.leaps import Leaping
from aegis_sandbox.adapter.interpreter.tape import with_handle
from aegis_sandbox.adapter.interpreter.tracing import GUESS
from aegis_sandbox.adapter.interpreter.values import Trace, Value, bits_of, numpy_type
from aegis_sandbox.monitor.memory import GUESSES, Memory
from aegis_sandbox.monitor.signals import Fatal, Unsupported

SHORT_TRIPS = 8
PATIENT_TURNS = 16
# A counter that wraps within this many trips may be meant to.
NEAR_WRAP_TRIPS = 2**16
NEVER = -1  # as a count of trips


class StaticLoop:
    long = False

    def __init__(self, steps: range) -> None:
        self._steps = steps

    def entered(self, scope: Mapping[str, Any], carried: Carried) -> Self:
        return self

    def __iter__(self) -> Iterator[int]:
        return iter(self._steps)


class Loop(Leaping):
    """A `for` whose variable is a tensor, so that arithmetic on it wraps and truncates as on a GPU."""

    def __init__(self, memory: Memory, site: Site, steps: range, template: Any, trace: Trace | None = None) -> None:
        super().__init__(memory)
        self._site = site
        self._trace = trace
        self._steps = steps
        self._template = template
        self._next = 0
        self.long = memory.sampled and len(steps) > SHORT_TRIPS

    @classmethod
    def at_any_trip(cls, memory: Memory, site: Site, start: int, template: Any) -> Self:
        """One trip that stands for all of them, when the bounds are guesses."""
        return cls(memory, site, range(start, start + 1), template, GUESS)

    def __iter__(self) -> Iterator[Any]:
        while self._next < len(self._steps):
            self._memory.spend(1)
            self._next += 1
            yield self._index(self._steps[self._next - 1], self._trace)
        dtype, steps = self._template.dtype, self._steps
        if steps and steps.step > 0 and dtype.is_int32() and steps[-1] + steps.step > dtype.get_int_max_value():
            yield from self._overrun(steps[-1] + steps.step)

    def _overrun(self, beyond: int) -> Iterator[Any]:
        """The compiled loop steps its index and then tests it. One more trip shows what the wrapped index reaches."""
        yield self._index(beyond, self._trace or Trace(np.array([beyond]), self._site))
        memory = self._memory
        memory.mask_guessed = False
        message = f"the index wraps on its step to {beyond}, so program {memory.program} runs on past this loop's end"
        memory.report("index-overflow", "wrapped-offset", self._site, message, None)

    def _index(self, number: int, trace: Trace | None) -> Any:
        dtype = self._template.handle.dtype
        index = Value(np.array([number]).astype(numpy_type(dtype)), dtype)
        index.trace = trace
        return with_handle(self._template, index)

    def trips_left(self) -> int:
        return len(self._steps) - self._next

    def skip(self, trips: int) -> None:
        self._next += trips


class Side(NamedTuple):
    """An integer in a comparison, and the ends of its type."""

    value: int
    least: int
    most: int


def _slack(sides: list[Side]) -> int:
    low, high = sides
    return high.value - low.value


@dataclass(frozen=True)
class Condition:
    holds: Callable[[bool], bool]  # given whether this is its first test
    sides: Callable[[], list[Side]]  # the lower and the higher, if it is a plain comparison of integers
    exact: bool  # it is `!=`, so the sides must meet and not merely pass
    steered_by: str  # "sums" and products alone, other "arithmetic", or "memory" too


class Spin(Leaping):
    """A `while`. It hangs if the variables that steer it return to an earlier state, or steadily miss its end."""

    def __init__(self, memory: Memory, site: Site, condition: Condition) -> None:
        super().__init__(memory)
        self._site = site
        self._condition = condition
        self._sides: deque[list[Side]] = deque(maxlen=PATIENT_TURNS)
        self._seen: set[bytes] = set()
        self._landing: int | None = None  # the slack that a leap has just aimed for
        self.watched = self.long = False

    def __iter__(self) -> Iterator[int]:
        memory, turns = self._memory, 0
        memory.open_loops.append(self._site)
        while self._condition.holds(not turns):
            memory.spend(1)
            turns += 1
            self.watched = turns > PATIENT_TURNS
            self.long = self.watched and memory.sampled
            yield turns
            if self._landing is not None:
                self._check_landing()
        memory.open_loops.pop()

    def trips_left(self) -> int:
        return self._steady_trips() or 0

    def skip(self, trips: int) -> None:
        before, now = map(_slack, (self._sides[-2], self._sides[-1]))
        self._landing = now + (now - before) * trips
        self._sides.clear()

    def _check_landing(self) -> None:
        """The trips were counted from the sides' latest pace. If that did not last, the leap may be past the end."""
        if _slack(self._condition.sides()) != self._landing:
            self._memory.guessing = True
            self._memory.gaps.append(f"where the loop at line {self._site.line} ends depends on {GUESSES}")
        self._landing = None

    def watch(self, scope: Mapping[str, Any], names: Sequence[str]) -> None:
        state = bits_of([scope.get(name) for name in names])
        if state in self._seen:
            self._hang("its condition cannot change")
        self._seen.add(state)
        if sides := self._condition.sides():
            self._sides.append(sides)
        # Sums that have followed a line for this long follow it until they wrap.
        if self._condition.steered_by == "sums" and self._steady_trips() == NEVER:
            self._hang("its counter steps past its end, or away from it")

    def _steady_trips(self) -> int | None:
        """To the end or to a wrap. None if the sides do not move steadily, and NEVER if they steadily miss."""
        slacks = [_slack(sides) for sides in self._sides]
        steps = {before - after for before, after in itertools.pairwise(slacks)}
        if len(slacks) < PATIENT_TURNS or len(steps) > 1:
            return None
        (step,), left = steps, slacks[-1]
        if not self._condition.exact:
            return max(left // step, 0) if step > 0 else self._trips_to_a_wrap()
        if not step or left % (step & -step):  # A wrap keeps the low bits.
            return NEVER
        return left // step if left % step == 0 and left // step >= 0 else self._trips_to_a_wrap()

    def _trips_to_a_wrap(self) -> int:
        """NEVER, unless the author may be counting on it: it is near, or it ends an unsigned countdown."""
        for before, now in zip(self._sides[-2], self._sides[-1], strict=True):
            if step := now.value - before.value:
                trips = ((now.most if step > 0 else now.least) - now.value) // step
                if trips <= NEAR_WRAP_TRIPS or (step < 0 and now.least == 0):
                    return trips
        return NEVER

    def _hang(self, reason: str) -> NoReturn:
        memory, site = self._memory, self._site
        if self._condition.steered_by == "memory" or memory.guessing:
            raise Unsupported(f"the loop at line {site.line} waits on memory, and programs run one at a time")
        message = f"program {memory.program} never leaves this loop: {reason}"
        raise Fatal(Symptom(kind="crash", mechanism="hang", site=site, message=message, kernel=memory.kernel))
