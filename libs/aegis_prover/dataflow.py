"""What a value may be made from, read off the IR without evaluating anything."""

from collections.abc import Iterator

from aegis_prover.ttir import Op, Value

_SPREADS = ("tt.splat", "tt.broadcast", "tt.expand_dims")
_RUN_TIME = ("tt.load", "tt.get_program_id", "tt.get_num_programs", "tt.make_range")


def ancestors(value: Value) -> Iterator[Value]:
    """Itself included. What a load reads is not made from its address."""
    seen, pending = {value}, [value]
    while pending:
        yield (value := pending.pop())
        op = value.op or (value.block.owner if value.block else None)
        if op is not None and op.name != "tt.load":
            handed_on = (each for block in op.regions for last in block.ops[-1:] for each in last.operands)
            fresh = [each for each in dict.fromkeys((*op.operands, *handed_on)) if each not in seen]
            seen.update(fresh)
            pending += fresh


def is_within(value: Value, loop: Op) -> bool:
    block = value.op.block if value.op else value.block
    while block and block.owner and block.owner is not loop:
        block = block.owner.block
    return block is not None and block.owner is loop


def may_stay_narrow(op: Op) -> bool:
    """Whether this is arithmetic on an 8- or 16-bit integer that Triton may have widened only to meet an argument.

    Where that argument is 1 it is a constant, which widens nothing, and the kernel is not the one in hand.
    """
    computes = op.name.startswith("arith.") and op.name != "arith.cmpi"
    return computes and any(map(_is_widened, op.operands)) and any(map(_is_from_arguments, op.operands))


def _is_widened(value: Value) -> bool:
    op = value.op
    while op and op.name in _SPREADS:
        op = op.operands[0].op
    widens = op is not None and op.name in ("arith.extsi", "arith.extui") and op.operands[0].type.bits in (8, 16)
    return widens and value.type.bits == 32


def _is_from_arguments(value: Value) -> bool:
    makers = [each.op for each in ancestors(value)]
    return None in makers and not any(op and op.name in _RUN_TIME for op in makers)
