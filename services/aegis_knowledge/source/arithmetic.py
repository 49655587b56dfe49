"""Hazards in what a kernel computes."""

import ast
from collections.abc import Iterable

from aegis_knowledge.source.programs import Kernel, Program, calls, mentions, operations
from aegis_rewriting.reading.modules import argument

_BOUNDING = ("max", "maximum", "minimum", "abs", "clamp", "where")


def bare_exponential(kernel: Kernel, program: Program) -> bool:
    """Infinity does no harm below a fraction's bar, as in a sigmoid. It does above one, and in a logarithm."""
    chosen = {node for call in calls(kernel.nodes, "where") for node in kernel.behind(call)}
    numerators = (division.left for division in operations(kernel.nodes, ast.Div))
    logarithms = (operand for call in calls(kernel.nodes, "log", "log2", "log1p") for operand in call.args)
    return "large" in program.contract.values and any(
        not calls(kernel.behind(exponential), *_BOUNDING)
        for use in (*numerators, *logarithms)
        if use not in chosen and not operations(behind := kernel.behind(use), ast.Div)
        for exponential in calls(behind, "exp", "exp2")
    )


def padded_maximum(kernel: Kernel, _: Program) -> bool:
    operands = kernel.operands("max", "min", "argmax", "argmin")
    return any(_is_padded(operand) and not calls(operand, "where", "abs") for operand in operands)


def padded_sum(kernel: Kernel, _: Program) -> bool:
    """The zeros that a mask puts in are no longer zeros after an exponential, or once a mean is taken from them."""
    for operand in (operand for operand in kernel.operands("sum") if not calls(operand, "where")):
        centred = [each.left for each in operations(operand, ast.Sub) if calls(kernel.behind(each.right), "sum")]
        curved = [] if operations(operand, ast.Mult) else calls(operand, "exp", "exp2", "cos", "sigmoid")
        if any(_is_padded(kernel.behind(changed)) for changed in (*centred, *curved)):
            return True
    return False


def narrow_sum(kernel: Kernel, program: Program) -> bool:
    narrow = any("float16" in str(point) for axis in program.contract.axes for point in axis.choices)
    inputs = {access.call for access in kernel.trace.accesses if getattr(kernel.tensor_of(access), "given", False)}
    summed = (operand for operand in kernel.operands("sum") if inputs.intersection(operand))
    starts = (kernel.behind(call) for call in calls(kernel.nodes, "zeros"))
    follow = (start for start in starts if mentions(start, "element_ty", "float16", "bfloat16"))
    return narrow and any(not mentions(each, "float32", "float64", "int32", "int64") for each in (*summed, *follow))


def _is_padded(nodes: Iterable[ast.AST]) -> bool:
    """With zeros."""
    fills = (argument(load, "other", 2) for load in calls(nodes, "load") if argument(load, "mask", 1))
    return any(fill is None or (isinstance(fill, ast.Constant) and not fill.value) for fill in fills)
