"""The shapes of operators that only pick or reorder a tensor's elements, and so keep what is known of its values."""

from collections.abc import Callable
from typing import Any

from aegis_prover.terms import Int, lift, product
from aegis_sandbox.adapter.symbolic.numbers import term_of
from aegis_sandbox.adapter.symbolic.path import unmodelled

Shape = Callable[[list[Int], dict[str, Any]], list[Int]]


def _with_size(sizes: list[Int], axis: int, size: Int) -> list[Int]:
    if not sizes:
        raise unmodelled("picks elements from a tensor that has no dimension")
    sizes[axis] = size
    return sizes


def _repeated(sizes: list[Int], given: dict[str, Any]) -> list[Int]:
    times = list(map(term_of, given["repeats"]))
    return [size * count for size, count in zip([lift(1)] * (len(times) - len(sizes)) + sizes, times, strict=True)]


def _padded(sizes: list[Int], given: dict[str, Any]) -> list[Int]:
    for place, margin in enumerate(given["pad"]):
        sizes[-1 - place // 2] += term_of(margin)
    return sizes


SHAPES: dict[str, Shape] = {
    **dict.fromkeys(("flip", "roll", "sort"), lambda sizes, _: sizes),
    "gather": lambda _, given: given["index"].place.sizes,
    "index_select": lambda sizes, given: _with_size(sizes, given["dim"], product(given["index"].place.sizes)),
    "topk": lambda sizes, given: _with_size(sizes, given.get("dim", -1), term_of(given["k"])),
    "repeat": _repeated,
    "constant_pad_nd": _padded,
}
