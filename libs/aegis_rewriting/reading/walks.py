"""How a kernel's blocks move along its tensors, and how large they were in a launch."""

import math
from dataclasses import dataclass

from aegis.observations import Launch
from aegis_rewriting.reading.algebra import Atom, Test, Value, farthest
from aegis_rewriting.reading.kernels import Kernel, numbers
from aegis_rewriting.reading.trace import Access

# All that Triton learns about an integer argument is whether it is a multiple of this.
SPECIALISED_MULTIPLE = 16
ONE = Value.number(1)


@dataclass(frozen=True)
class Walk:
    """A test of the form `offset + lane < bound`."""

    lane: Atom
    offset: Value  # nothing, if one block covers it all
    bound: Value

    @classmethod
    def of(cls, test: Test) -> "Walk | None":
        lanes = [atom for atom in test.excess.atoms if atom.axes]
        if [atom.kind for atom in lanes] != ["lane"] or test.excess.coefficient(lanes[0]) != ONE:
            return None
        rest = test.excess - Value.atom(lanes[0])
        moving = (term for term in rest.terms if term[1] > 0 and Value((term,)).roots_of("program", "trip"))
        offset = Value.of(term for term in moving if not Value((term,)).roots_of("load"))
        return cls(lanes[0], offset, offset - Value(rest.terms))

    @property
    def block(self) -> Value:
        return self.lane.parts[0]

    @property
    def index(self) -> Value:
        return self.offset + Value.atom(self.lane, max(self.lane.axes) + 1)


def walks(access: Access) -> list[Walk]:
    return list(filter(None, map(Walk.of, access.tests)))


def named(name: str) -> Value:
    return Value.atom(Atom("argument", name))


def name_of(value: Value) -> str | None:
    """If it is one argument and nothing else."""
    return next((atom.name for atom in value.atoms if value == named(atom.name)), None)


def seen(value: Value, launch: Launch) -> float:
    """At its largest in a launch. NaN if it depends on data."""
    return farthest(value, numbers(launch), launch.grid)


def tile_size(kernel: Kernel, launch: Launch) -> int:
    """The elements of its largest access."""

    def size(access: Access) -> float:
        if access.is_block:
            lanes = [lane for edge in kernel.trace.edges(access) for lane in edge.roots_of("lane")]
        else:
            along = {atom.axes: atom for atom in access.pointer.atoms if len(atom.axes) == 1}
            lanes = [lane for atom in along.values() for lane in Value.atom(atom).roots_of("lane")[:1]]
        return math.prod(seen(lane.parts[0], launch) for lane in lanes)

    return int(max(filter(math.isfinite, map(size, kernel.trace.accesses)), default=1))
