"""Every way that a kernel touches memory. An operation that might, and is not known here, stops the proof."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from aegis_prover.lanes import Demand, Index, Lane, joined
from aegis_prover.programs import Program
from aegis_prover.terms import Bool, Int, every, lift
from aegis_prover.traces import Launch, Pointer
from aegis_prover.ttir import Block, Op, Unmodelled, walk

Verb = Literal["reads", "writes", "updates"]

# Each with the place of its mask among its operands.
_THROUGH_POINTERS: dict[str, tuple[Verb, int]] = {
    "tt.load": ("reads", 1),
    "tt.store": ("writes", 2),
    "tt.atomic_rmw": ("updates", 2),
    "tt.atomic_cas": ("updates", 3),
}
_THROUGH_DESCRIPTORS: dict[str, Verb] = {
    "tt.descriptor_load": "reads",
    "tt.descriptor_store": "writes",
    "tt.descriptor_reduce": "updates",
}
# These only pass an address on. Whatever then uses it is followed back through them.
_CARRIERS = frozenset(
    "tt.addptr tt.splat tt.broadcast tt.expand_dims tt.trans tt.reshape tt.join tt.split tt.bitcast arith.select "
    "tt.make_tensor_descriptor tt.print tt.call tt.return scf.for scf.if scf.while scf.yield scf.condition cf.br "
    "cf.cond_br".split()
)
# Assembly can say that it is pure and still take an address as a number, or end the thread.
_NOT_ARITHMETIC = re.compile(r"\[|\b(?:exit|ret|call)\b")


@dataclass(frozen=True)
class Access:
    """One arbitrary lane of one operation, in one arbitrary program."""

    verb: Verb
    where: str
    pointer: Pointer
    offset: Int  # from the pointer
    active: Bool
    demands: tuple[Demand, ...]

    @property
    def place(self) -> Int:
        """In the pointer's frame."""
        return self.pointer.start + self.offset

    def __str__(self) -> str:
        return f"{self.where}, which {self.verb} `{self.pointer.name}`"


@cache
def accesses_of(launch: Launch, tag: str) -> tuple[Program, list[Access]]:
    program = Program(launch, tag, written_by(launch))
    return program, [_access(program, op) for op in _memory_ops(launch.kernel.blocks)]


@cache
def written_by(launch: Launch) -> frozenset[int]:
    """The storages that it may change. Which tensor an address is in never depends on what is loaded."""
    scout = Program(launch, "")
    writes = (op for op in _memory_ops(launch.kernel.blocks) if op.name not in ("tt.load", "tt.descriptor_load"))
    return frozenset(_access(scout, op).pointer.frame.storage for op in writes)


def _memory_ops(blocks: Sequence[Block]) -> Iterator[Op]:
    for op in walk(blocks):
        if op.name in _THROUGH_POINTERS or op.name in _THROUGH_DESCRIPTORS:
            yield op
        elif "pure = false" in op.text or ("asm" in op.name and _NOT_ARITHMETIC.search(" ".join(op.strings))):
            raise Unmodelled(f"{op.name} at {op.where} may touch memory")
        elif op.name not in _CARRIERS and any(value.type.is_pointer for value in op.operands):
            raise Unmodelled(f"{op.name} at {op.where} takes an address")


def _access(program: Program, op: Op) -> Access:
    index, active = program.any_lane(op.operands[0]), program.reaches(op.block)
    if op.name in _THROUGH_DESCRIPTORS:
        verb, (address, mask) = _THROUGH_DESCRIPTORS[op.name], _described(program, op, index)
        active = active.and_then(mask)
    else:
        (verb, place), address = _THROUGH_POINTERS[op.name], program.at(op.operands[0], index)
        if len(op.operands) > place:
            active = active.and_then(program.at(op.operands[place], index))
    if address.pointer is None or max(op.operands[0].type.bits, 8) != address.pointer.bits:
        raise Unmodelled(f"{op.where} reads a tensor as elements of another width")
    demands = (*active.demands, *address.demands_if(active.truth))
    return Access(verb, op.where, address.pointer, address.term, program.exists & active.truth, demands)


def _described(program: Program, op: Op, index: Index) -> tuple[Lane, Lane]:
    """The hardware leaves out whatever lies outside a descriptor's shape."""
    descriptor, rank = op.operands[0], len(index)
    if descriptor.op and descriptor.op.name == "tt.make_tensor_descriptor":
        base, *geometry = descriptor.op.operands
    elif descriptor.block is program.launch.kernel.blocks[0]:
        base, *geometry = descriptor.block.args[descriptor.position :][: 1 + 2 * rank]
    else:
        raise Unmodelled(f"the descriptor at {op.where} is chosen at run time")
    corner = op.operands[1 : 1 + rank]
    start, given = program.at(base), [program.fitted(value, (), op.where) for value in (*geometry, *corner)]
    if len(given) != 3 * rank:
        raise Unmodelled(f"the descriptor at {op.where} has a form that the prover does not know")
    sizes, strides = ([lane.term for lane in given[first:][:rank]] for first in (0, rank))
    places = [lane.term + i for lane, i in zip(given[2 * rank :], index, strict=True)]
    offset = sum((place * stride for place, stride in zip(places, strides, strict=True)), lift(0))
    inside = every(place.within(0, size) for place, size in zip(places, sizes, strict=True))
    return joined(start.term + offset, start), Lane.of(inside, *(demand for lane in given for demand in lane.demands))
