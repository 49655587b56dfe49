"""Putting a condition on an access, with the fill that its switched-off lanes then need."""

import ast

from aegis_rewriting import edits
from aegis_rewriting.edits import Splice
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import argument
from aegis_rewriting.reading.phrases import conjunction
from aegis_rewriting.reading.trace import Access

_LOWEST, _HIGHEST = 'float("-inf")', 'float("inf")'
_NEUTRAL = {
    "max": _LOWEST,
    "argmax": _LOWEST,
    "softmax": _LOWEST,
    "min": _HIGHEST,
    "argmin": _HIGHEST,
    "cumprod": "1.0",
}
FILLS = ("0.0", _LOWEST, _HIGHEST, "1.0")


def neutral(operation: str) -> str:
    """The value that a reduction does not notice."""
    return _NEUTRAL.get(operation, "0.0")


def typed(fill: str, kernel: Kernel, load: Access) -> str:
    return held_by(kernel.dtype_of(load), fill)


def held_by(dtype: str, fill: str) -> str:
    """The fill as elements of this type can hold it: integers have no infinity."""
    if "float" in dtype:
        return fill
    bits = int("".join(filter(str.isdigit, dtype)) or 1)
    low, high = (
        (f"-(2**{bits - 1})", f"2**{bits - 1} - 1") if "uint" not in dtype and bits > 1 else ("0", f"2**{bits} - 1")
    )
    return {_LOWEST: low, _HIGHEST: high}.get(fill, fill.removesuffix(".0"))


def fill_for(kernel: Kernel, load: Access) -> str | None:
    """None if nothing depends on the lanes that are off, because they only reach masked stores."""
    for reduction in kernel.trace.reductions:
        if load.feeds(reduction.value):
            return typed(neutral(reduction.operation), kernel, load)
    shown = load.pointer.rank == 0 or kernel.steers(load)
    return typed("0.0", kernel, load) if shown else None


def restrict(kernel: Kernel, access: Access, condition: str, *, keep: bool = True, shown: bool = False) -> list[Splice]:
    """Adds a condition to the access's mask, or with `keep` off puts it in that mask's place.

    `shown` says that the stores do not share the condition, so that a load needs a fill whatever it feeds.
    """
    module, call = access.scope.module, access.call
    keywords, splices = {}, []
    if (written := argument(call, "mask", access.mask_position)) is None:
        keywords["mask"] = condition
    elif access.mask is None or not keep:
        splices.append(edits.replace(module, written, condition))
    else:
        splices.append(conjoin(access, written, condition))
    fill = fill_for(kernel, access) or (shown and typed("0.0", kernel, access))
    if access.operation == "load" and argument(call, "other", 2) is None and fill:
        keywords["other"] = fill
    return [*splices, edits.add_keywords(module, call, **keywords)] if keywords else splices


def conjoin(access: Access, mask: ast.expr, condition: str) -> Splice:
    module = access.scope.module
    return edits.replace(module, mask, conjunction([module.code(mask), condition]))


def describe(access: Access) -> str:
    pointer = argument(access.call, "pointer", 0) or access.call
    verb = {"load": "load from", "store": "store to"}.get(access.operation, f"{access.operation} on")
    return f"the {verb} `{ast.unparse(pointer)}`"
