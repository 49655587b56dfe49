"""What each integer or pointer operation computes. Any other, and a rule that returns None, gives an unknown value."""

import operator
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from aegis_prover.dataflow import ancestors
from aegis_prover.lanes import Demand, Index, Lane, joined, one_of
from aegis_prover.terms import Bool, Int, ite, lift, masked, maximum, minimum, some
from aegis_prover.traces import row_major
from aegis_prover.ttir import Op, Unmodelled, Value

if TYPE_CHECKING:
    from aegis_prover.programs import Program

Rule = Callable[["Program", Op, Value, Index], Lane | None]
RULES: dict[str, Rule] = {}

_RING: dict[str, Callable[[Int, Int], Int]] = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
_ORDER: dict[str, Callable[[Int, Int], Bool]] = {
    "eq": Int.equals,
    "ne": lambda a, b: ~a.equals(b),
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _fitted(program: "Program", op: Op, index: Index, *, unsigned: bool) -> list[Lane]:
    return [program.fitted(value, index, op.where, unsigned=unsigned) for value in op.operands]


@_rule("arith.constant")
def _constant(program: "Program", op: Op, value: Value, index: Index) -> Lane | None:
    found = re.match(r" (?:dense<)?(-?\d+|true|false)\b", op.text)
    return found and Lane(lift(int({"true": 1, "false": 0}.get(found[1], found[1]))))


@_rule("tt.get_program_id", "tt.get_num_programs")
def _grid(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    return Lane((program.ids if op.name.endswith("id") else program.launch.grid)["xyz".index(op.text.split()[0])])


@_rule("tt.make_range")
def _range(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    return Lane(index[0] + op.number("start"))


@_rule("tt.splat", "tt.broadcast")
def _broadcast(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    return program.at(op.operands[0], index)


@_rule("tt.expand_dims")
def _expand(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    return program.at(op.operands[0], index[: op.number("axis")] + index[op.number("axis") + 1 :])


@_rule("tt.trans")
def _transpose(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    order = [int(axis) for axis in op.text.partition("array<i32:")[2].partition(">")[0].split(",")]
    return program.at(op.operands[0], tuple(index[order.index(axis)] for axis in range(len(order))))


@_rule("tt.reshape")
def _reshape(program: "Program", op: Op, value: Value, index: Index) -> Lane | None:
    if "allow_reorder" in op.text:
        return None
    new, old = (row_major(list(map(lift, each.type.shape))) for each in (value, op.operands[0]))
    flat = sum((i * stride for i, (_, stride) in zip(index, new, strict=True)), lift(0))
    return program.at(op.operands[0], tuple(flat // stride % size for size, stride in old))


@_rule("tt.join")
def _join(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    return Lane.of(index[-1].equals(0)).choose(*(program.at(half, index[:-1]) for half in op.operands))


@_rule("tt.split")
def _split(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    return program.at(op.operands[0], (*index, lift(value.position)))


@_rule("tt.addptr")
def _advance(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    base, offset = program.at(op.operands[0], index), program.fitted(op.operands[1], index, op.where)
    if op.operands[1].type.bits == 1:
        raise Unmodelled(f"{op.where} adds a boolean to an address")
    return joined(base.term + offset.term, base, offset)


@_rule("tt.bitcast")
def _bitcast(program: "Program", op: Op, value: Value, index: Index) -> Lane | None:
    source = op.operands[0]
    alike = value.type.is_pointer and max(source.type.bits, 8) == max(value.type.bits, 8)
    return program.at(source, index) if alike or source.type.is_integer else None


@_rule("arith.addi", "arith.subi", "arith.muli")
def _ring(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    a, b = (program.at(operand, index) for operand in op.operands)
    term = _RING[op.name[6:]](a.term, b.term)
    return joined(term % 2 if value.type.bits == 1 else term, a, b)


@_rule("arith.divsi", "arith.remsi", "arith.divui", "arith.remui")
def _divide(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    dividend, divisor = _fitted(program, op, index, unsigned=op.name.endswith("ui"))
    # The divisor is demanded to be positive, and saying so keeps the results' intervals tight.
    a, b = dividend.term, divisor.term if divisor.term.lo >= 0 else maximum(divisor.term, lift(1))
    remainder = "rem" in op.name
    floor, towards_zero = (a % b, -(-a % b)) if remainder else (a // b, -(-a // b))
    if a.lo < 0 and all(atom.origin == "size" for atom in a.variables | b.variables):
        # Where an argument is a compile-time constant, as 1 is, Python does the division and rounds down.
        either = program.unknown(value, index, "data", f"the rounding at {op.where}", (0, 1))
        towards_zero = ite(either.equals(0), floor, towards_zero)
    return joined(ite(a >= 0, floor, towards_zero), dividend, divisor).demanding(divisor.term > 0, op.where)


@_rule("arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui")
def _extreme(program: "Program", op: Op, value: Value, index: Index) -> Lane | None:
    a, b = _fitted(program, op, index, unsigned=op.name.endswith("ui"))
    return joined((minimum if "min" in op.name else maximum)(a.term, b.term), a, b) if value.type.bits > 1 else None


@_rule("arith.cmpi")
def _compare(program: "Program", op: Op, value: Value, index: Index) -> Lane | None:
    predicate = op.text.partition(",")[0].strip()
    if op.operands[0].type.bits == 1 and predicate.startswith("s"):
        return None
    a, b = _fitted(program, op, index, unsigned=predicate.startswith("u"))
    return Lane.of(_ORDER[predicate[-2:]](a.term, b.term), *a.demands, *b.demands)


@_rule("arith.andi", "arith.ori", "arith.xori")
def _bitwise(program: "Program", op: Op, value: Value, index: Index) -> Lane | None:
    a, b = (program.at(operand, index) for operand in op.operands)
    if value.type.bits == 1 and op.name == "arith.xori":
        return Lane.of((a.truth & ~b.truth) | (b.truth & ~a.truth), *a.demands, *b.demands)
    if value.type.bits == 1:
        return a.and_then(b) if op.name == "arith.andi" else a.negated().and_then(b.negated()).negated()
    if b.term.constant is None or (common := masked(a.term, b.term.constant)) is None:
        return None
    either = a.term + b.term - common
    return joined({"andi": common, "ori": either, "xori": either - common}[op.name[6:]], a, b)


@_rule("arith.shli", "arith.shrsi", "arith.shrui")
def _shift(program: "Program", op: Op, value: Value, index: Index) -> Lane | None:
    by = program.at(op.operands[1], index)
    if (bits := by.term.constant) is None or not 0 <= bits < value.type.bits:
        return None
    a = program.fitted(op.operands[0], index, op.where, unsigned=op.name.endswith("ui"))
    return joined(a.term * 2**bits if op.name == "arith.shli" else a.term // 2**bits, a, by)


@_rule("arith.extsi", "arith.extui")
def _widen(program: "Program", op: Op, value: Value, index: Index) -> Lane | None:
    narrow, unsigned = op.operands[0].type.bits, op.name == "arith.extui"
    if narrow == 1:
        lane = program.at(op.operands[0], index)
        return lane if unsigned else joined(-lane.term, lane)
    return program.fitted(op.operands[0], index, op.where, unsigned=unsigned)


@_rule("arith.fptosi", "arith.fptoui")
def _from_float(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    """Any integer. Those that the float was made from decide it, so none of their lanes may wrap."""
    demands: list[Demand] = []
    for maker in (each.op for each in ancestors(op.operands[0])):
        if maker and maker.name in ("arith.sitofp", "arith.uitofp"):
            lanes = program.any_lane(maker.operands[0], "source")
            (source,) = _fitted(program, maker, lanes, unsigned=maker.name == "arith.uitofp")
            demands += source.demands_if(program.reaches(maker.block).truth)
    return Lane(program.unknown(value, index, "data", f"{op.name} at {op.where}"), tuple(dict.fromkeys(demands)))


@_rule("arith.trunci")
def _narrow(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    lane = program.at(op.operands[0], index)
    return joined(lane.term % 2, lane) if value.type.bits == 1 else lane


@_rule("arith.select")
def _select(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    test, then, otherwise = (program.at(operand, index) for operand in op.operands)
    return test.choose(then, otherwise)


@_rule("scf.if")
def _branch(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    arms = (program.at(block.ops[-1].operands[value.position], index) for block in op.regions)
    return program.at(op.operands[0]).choose(*arms)


@_rule("tt.call")
def _call(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    exits = (block for block in op.regions if block.ops[-1].name == "tt.return")
    return one_of([(program.reaches(b), program.at(b.ops[-1].operands[value.position], index)) for b in exits])


@_rule("scf.for")
def _loop(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    return program.after(op, value.position, index)


@_rule("tt.load")
def _load(program: "Program", op: Op, value: Value, index: Index) -> Lane:
    """Whether the load itself is sound is asked elsewhere."""
    pointer = program.at(op.operands[0], index).pointer
    assert pointer is not None
    why = f"the contents of `{pointer.name}`"
    anything = term = program.unknown(value, index, "data", why)
    if pointer.contents and pointer.frame.storage not in program.written and value.type.bits == pointer.bits >= 32:
        spans = pointer.contents
        ends = min(low.lo for low, _ in spans), max(high.hi for _, high in spans)
        drawn = program.unknown(value, index, "drawn", f"{why}.", ends)
        term = ite(some(drawn.within(low, high + 1) for low, high in spans), drawn, spans[0][0])
    if len(op.operands) == 1:
        return Lane(term)
    other = program.at(op.operands[2], index) if len(op.operands) > 2 else Lane(anything)
    return program.at(op.operands[1], index).choose(Lane(term), other)
