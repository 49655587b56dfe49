"""Which index of an access must stay below which bound, judged by the sizes and strides of real launches."""

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from aegis.observations import Launch, TensorFacts
from aegis_rewriting.reading.algebra import Atom, Value
from aegis_rewriting.reading.kernels import Kernel, numbers
from aegis_rewriting.reading.phrases import Phrase, offsets, phrases
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import seen

# Past the best few, a bound is a coincidence of the cases that were run.
MAX_GUARDS = 3
# What each kind of evidence is worth. Being the tensor's size counts most; the small ones only break ties.
_IS_SIZE, _IS_REACHED, _IS_CLOSE, _IS_TESTED, _PER_TERM, _IS_STRIDE, _IS_UNPASSED = 2, 2, 1, 0.05, 0.01, -0.1, -0.6


@dataclass(frozen=True)
class Unpassed:
    """A size that the kernel would have to be given."""

    tensor: str
    dimension: int | None  # None is the number of elements

    def of(self, launch: Launch) -> int:
        shape = launch.tensors[self.tensor].shape
        return math.prod(shape) if self.dimension is None else math.prod(shape[self.dimension : self.dimension + 1])


@dataclass(frozen=True)
class Guard:
    """`index < bound`."""

    driver: Atom  # the lane, or else the loop or program, that moves the index by one
    index: Value
    bound: Value | Unpassed
    score: float
    needed: bool  # some launch takes the index past the bound

    @property
    def excess(self) -> Value | None:
        return self.index - self.bound if isinstance(self.bound, Value) else None


def guards(kernel: Kernel, access: Access) -> list[list[Guard]]:
    """For each index that can leave the tensor, its likeliest guards, best first."""
    tensor = kernel.tensor_of(access)
    launches = kernel.launches_with(tensor)
    if tensor is None or access.is_block:
        return []
    # A helper that made the mask may have names for parts of the address that the kernel lacks.
    scopes = {test.scope.function: test.scope for test in access.tests} | {access.scope.function: access.scope}
    outer = access.scope
    while outer.caller:  # What a helper lacks can be handed down to it.
        outer = outer.caller[1]
        scopes.setdefault(outer.function, outer)
    known = [phrase for scope in scopes.values() for phrase in phrases(scope, access.pointer.rank)]
    known = [phrase for phrase in known if Atom("argument", tensor) not in phrase.value.atoms]
    bounds = _bounds(kernel, known, tensor, launches)
    tested = {test.excess for other in kernel.trace.accesses for test in other.tests}
    found, explained = [], set()
    order = ("lane", "operation", "trip", "program")
    drivers = [atom for kind in order for atom in access.pointer.atoms if atom.kind == kind and Value.atom(atom).varies]
    for driver in drivers:
        stride = access.pointer.coefficient(driver)
        if driver in explained or stride.varies:
            continue
        options = [
            _weigh(Guard(driver, index, bound, prior, False), stride, tensor, launches, tested)
            for index in _indices(access.pointer, driver, known)
            for bound, prior in bounds.items()
        ]
        ranked = sorted(filter(None, options), key=lambda guard: -guard.score)[:MAX_GUARDS]
        if ranked:
            explained.update(ranked[0].index.atoms)
            found += [ranked] if ranked[0].needed else []
    return found


def tails(access: Access) -> Iterator[Guard]:
    """A block that a loop moves must stop where the loop does, which may be short of the tensor's end."""
    atoms = access.pointer.atoms
    for trip, lane in product(atoms, atoms):
        if trip.kind == "trip" and trip.parts and lane.kind == "lane":
            (start, stop, step), (length,) = trip.parts, lane.parts
            position = start + Value.atom(trip) * step
            for blocks in (atom for atom in stop.atoms if atom.name == "cdiv" and atom.parts[1:] == (length,)):
                position, stop, step = position * length, blocks.parts[0], step * length
            if step == length and access.pointer.coefficient(trip) == access.pointer.coefficient(lane) * length:
                yield Guard(lane, position + Value.atom(lane, access.pointer.rank), stop, 0, needed=True)


def _indices(pointer: Value, driver: Atom, known: list[Phrase]) -> list[Value]:
    """What can be written here that moves with the driver and, times its stride, is part of the address."""
    one, stride = Value.number(1), pointer.coefficient(driver)
    bases = [phrase.value for phrase in known if phrase.value.coefficient(driver) == one]
    bases = [base for base in bases if base.axes <= set(driver.axes) and pointer.includes(base * stride)]
    starts = [Value(), *(offset.value for offset in offsets(known))]
    sums = (base + start for base in bases for start in starts)
    indices = [index for index in dict.fromkeys(sums) if pointer.includes(index * stride)]
    # A neighbour, as in `x + offsets + 1`, runs out that much sooner.
    atoms, factor = stride.terms[0]
    shift = Value.number(sum(n // factor for term, n in pointer.terms if term == atoms and n * factor > 0))
    return list(
        dict.fromkeys(index + shift if pointer.includes((index + shift) * stride) else index for index in indices)
    )


def _bounds(kernel: Kernel, known: list[Phrase], tensor: str, launches: list[Launch]) -> dict[Value | Unpassed, float]:
    """Each possible bound, with what is known for or against it beforehand."""
    bounds: dict[Value | Unpassed, float] = {}
    for phrase in known:
        loaded = phrase.text.isidentifier() and bool(phrase.value.roots_of("load"))
        if (loaded or not phrase.value.varies) and not (phrase.value.tests or phrase.value.rank):
            strides = (_is_stride(kernel, atom.name) for atom in phrase.value.atoms)
            bounds[phrase.value] = _IS_STRIDE * any(strides) - _PER_TERM * (not phrase.text.isidentifier())
    rank = len(launches[0].tensors[tensor].shape)
    return bounds | {Unpassed(tensor, dimension): _IS_UNPASSED for dimension in (None, *range(rank * (rank > 1)))}


def _is_stride(kernel: Kernel, name: str) -> bool:
    """On contiguous rows a stride equals a size, and only the launch tells them apart."""
    passed = (host.passed(name) for host in kernel.hosts if name in numbers(kernel.launches[0]))
    return any(isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "stride" for node in passed)


def _weigh(guard: Guard, stride: Value, tensor: str, launches: list[Launch], tested: set[Value]) -> Guard | None:
    scores, needed = [], False
    for launch in launches:
        bound = guard.bound
        limit = bound.of(launch) if isinstance(bound, Unpassed) else seen(bound, launch)
        reach = seen(guard.index, launch) + 1
        if math.isnan(limit) or math.isnan(reach):
            return _weigh_unseen(guard, tested)
        is_size = limit in sizes_along(launch.tensors[tensor], seen(stride, launch))
        reached = 0 < limit <= reach
        # A block's own length is always reached and never passed, and says nothing unless it is a size too.
        close = limit / reach if reached and (is_size or limit < reach) else 0
        scores.append(_IS_SIZE * is_size + _IS_REACHED * reached + _IS_CLOSE * close)
        needed |= reach > limit
    score = guard.score + fmean(scores) + _IS_TESTED * (guard.excess in tested) + _PER_TERM * len(guard.index.terms)
    return Guard(guard.driver, guard.index, guard.bound, score, needed)


def _weigh_unseen(guard: Guard, tested: set[Value]) -> Guard | None:
    """A length that the kernel loads is in no launch's facts. It counts if a loop or another mask ends at it."""
    if not isinstance(guard.bound, Value) or guard.driver.kind != "lane" or not guard.bound.roots_of("load"):
        return None
    ends_loop = any(atom.kind == "trip" and atom.parts[1:2] == (guard.bound,) for atom in guard.index.atoms)
    if not ends_loop and guard.excess not in tested:
        return None
    score = _IS_SIZE + (_IS_REACHED + _IS_CLOSE) * ends_loop + _PER_TERM * len(guard.index.terms)
    return Guard(guard.driver, guard.index, guard.bound, score, needed=True)


def sizes_along(tensor: TensorFacts, stride: float) -> Iterator[float]:
    """How many steps of this stride the tensor holds, along one dimension or several taken as one."""
    for last, (size, step) in enumerate(zip(tensor.shape, tensor.strides, strict=True)):
        if stride in (step, math.prod(tensor.shape[last + 1 :])) or size == 1:
            yield from (math.prod(tensor.shape[first : last + 1]) for first in range(last + 1))
