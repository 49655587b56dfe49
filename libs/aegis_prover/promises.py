"""What a kernel tells the compiler or the hardware, and neither checks.

From a false `tl.assume` or `tl.multiple_of` the compiler may drop a mask or widen a load, which no run on a CPU shows.
"""

from collections.abc import Iterator

from aegis_prover.lanes import Index, Lane
from aegis_prover.programs import Program
from aegis_prover.terms import Bool, Int, every, lift, maximum
from aegis_prover.ttir import Op, Value, walk

# A descriptor keeps its strides in units of this many bytes.
DESCRIPTOR_ALIGNMENT = 16


def promises(program: Program) -> Iterator[tuple[str, Bool]]:
    """Each with the condition under which it is kept."""
    for op in walk(program.launch.kernel.blocks):
        for what, said in _said(program, op):
            broken = program.reaches(op.block).and_then(said.negated())
            yield f"{what} at {op.where}", every([~broken.truth, *(demand for demand, _ in broken.demands)])


def _said(program: Program, op: Op) -> Iterator[tuple[str, Lane]]:
    if op.name == "llvm.intr.assume":
        yield "the assumption", program.at(op.operands[0])
    if op.name == "tt.make_tensor_descriptor":
        base, *geometry = op.operands
        for stride in map(program.at, geometry[len(geometry) // 2 : -1]):
            aligned = (stride.term * (base.type.bits // 8) % DESCRIPTOR_ALIGNMENT).equals(0)
            yield "the alignment of the descriptor", Lane.of(aligned, *stride.demands)
    for value in op.results if op.hints else ():
        if value.type.is_integer or value.type.is_pointer:
            index = program.any_lane(value)
            for axis in range(max(len(index), 1)):
                yield "the hint", _hinted(program, op, value, index, axis)


def _hinted(program: Program, op: Op, value: Value, index: Index, axis: int) -> Lane:
    hints = {kind: numbers[min(axis, len(numbers) - 1)] for kind, numbers in op.hints.items()}
    # An address that is not as aligned as it says makes the launch fail, and takes it nowhere else.
    divisor = hints.get("divisibility", 1) if value.type.is_integer else 1
    here = program.at(value, index)
    if not index:
        return Lane.of((here.term % divisor).equals(0), *here.demands)

    def at(place: Int) -> Int:
        return program.at(value, (*index[:axis], place, *index[axis + 1 :])).term

    place, run, alike = index[axis], hints.get("contiguity", 1), hints.get("constancy", 1)
    first = at(place // run * run)
    divisible = (first % divisor).equals(0)
    if "contiguity" not in hints:  # Then the compiler finds the runs, and the hint is about where each starts.
        divisible |= here.term.equals(at(maximum(place - 1, lift(0))) + 1)
    kept = divisible & here.term.equals(first + place % run) & here.term.equals(at(place // alike * alike))
    return Lane.of(kept, *here.demands)
