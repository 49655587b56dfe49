"""Tensors with a shape and no data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from aegis.cases import LAYOUTS, Layout
from aegis_prover.terms import FALSE, TRUE, Bool, Int, every, ite, lift, product, some, variable
from aegis_prover.traces import Blank, Dims, Frame, Pointer, Read, Span, row_major
from aegis_sandbox.adapter.symbolic.numbers import is_row_major, wrap
from aegis_sandbox.adapter.symbolic.path import PATH, unmodelled

_CPU = torch.device("cpu")


@dataclass
class Storage:
    number: int
    bits: int
    contents: tuple[Span, ...] | None = None  # what its integers can be, if that is known
    blank: Frame | None = None  # if it came from `empty`, and host code has not filled it
    call: int = field(default_factory=lambda: PATH.calls)


@dataclass(frozen=True)
class Place:
    """Where a tensor's elements are."""

    storage: Storage
    frame: Frame
    dims: Dims  # an expanded dimension has a stride of 0
    start: Int  # in the frame
    origin: Int  # the frame's own storage offset
    contiguous: Bool  # exactly, since wrappers branch on it
    # These two can be false of a tensor that has the property, which only loses precision.
    dense: Bool  # no gap, and no overlap
    descending: Bool  # its strides fall from left to right

    @property
    def sizes(self) -> list[Int]:
        return [size for size, _ in self.dims]

    @property
    def strides(self) -> list[Int]:
        return [stride for _, stride in self.dims]

    def view(self, dims: Sequence[tuple[Int, Int]], shift: Int | int = 0, **known: Bool) -> "Place":
        contiguous = known.get("contiguous")
        if contiguous is None:
            contiguous = is_row_major([size for size, _ in dims], [stride for _, stride in dims])
        dense, descending = contiguous | known.get("dense", FALSE), known.get("descending", FALSE)
        return Place(
            self.storage, self.frame, tuple(dims), self.start + shift, self.origin, contiguous, dense, descending
        )

    def pointer(self, name: str) -> Pointer:
        view = tuple((size, stride) for size, stride in self.dims if stride.constant != 0)
        return Pointer(name, self.frame, self.start, view, self.storage.bits, self.storage.contents)


class Ghost(torch.Tensor):
    place: Place

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls: type["Ghost"], place: Place, dtype: torch.dtype) -> "Ghost":
        sizes, strides = (list(map(wrap, terms)) for terms in (place.sizes, place.strides))
        offset = wrap(place.origin + place.start)
        ghost = torch.Tensor._make_wrapper_subclass(cls, sizes, strides, offset, dtype=dtype, device=_CPU)
        ghost.place = place
        return ghost

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        raise unmodelled(f"calls {func} where it cannot be followed")

    def __repr__(self) -> str:  # type: ignore[override]
        return "<a tensor>"


def allocate(
    sizes: Sequence[Int], dtype: torch.dtype, contents: tuple[Span, ...] | None = None, like: Place | None = None
) -> Ghost:
    """`like` is a tensor of the same shape, whose order of dimensions is kept as `preserve_format` keeps it."""
    if PATH.decide(some(size < 0 for size in sizes)):
        raise RuntimeError("Trying to create tensor with negative dimension")
    dims, contiguous = _packed(sizes), TRUE
    if like is not None:
        if len(sizes) > 1 and not PATH.decide(like.dense | like.descending):
            return in_unknown_order(sizes, dtype, contents)
        contiguous = like.contiguous | ~like.dense
        dims = tuple((size, ite(like.dense, own, new)) for (size, own), (_, new) in zip(like.dims, dims, strict=True))
    return laid_out(dims, dtype, contiguous, contents)


def laid_out(dims: Dims, dtype: torch.dtype, contiguous: Bool, contents: tuple[Span, ...] | None = None) -> Ghost:
    """The dimensions must leave no gap."""
    storage = Storage(PATH.number(), 8 * dtype.itemsize, contents if holds(dtype, contents) else None)
    frame = Frame.dense(storage.number, dims)
    return Ghost(Place(storage, frame, dims, lift(0), lift(0), contiguous, TRUE, contiguous), dtype)


def in_unknown_order(sizes: Sequence[Int], dtype: torch.dtype, contents: tuple[Span, ...] | None = None) -> Ghost:
    most = max(product(sizes).hi, 1)
    dims = tuple((size, PATH.fresh("a stride that torch chooses", 1, most, "unmodelled")) for size in sizes)
    return laid_out(dims, dtype, PATH.fresh("an order that torch chooses", 0, 1, "unmodelled").equals(1), contents)


def holds(dtype: torch.dtype, contents: tuple[Span, ...] | None) -> bool:
    if not contents or dtype not in (torch.int32, torch.int64):
        return False
    return all(torch.iinfo(dtype).min <= low.lo and high.hi <= torch.iinfo(dtype).max for low, high in contents)


def left_blank(ghost: Ghost) -> Ghost:
    ghost.place.storage.contents, ghost.place.storage.blank = None, ghost.place.frame
    PATH.steps.append(Blank(ghost.place.frame))
    return ghost


def note_read(ghost: Ghost, what: str) -> None:
    if blank := ghost.place.storage.blank:
        PATH.steps.append(Read(blank, what))


def contiguous(ghost: Ghost) -> Place:
    """Either the tensor itself or a copy, without asking which: that would double the regions for each argument."""
    place, same = ghost.place, ghost.place.contiguous
    note_read(ghost, "what `contiguous` copies")
    packed = _packed(place.sizes)
    # A dimension of size 1 can have any stride, and keeps it.
    dims = tuple(
        (size, ite(same & size.equals(1), own, new)) for (size, own), (_, new) in zip(place.dims, packed, strict=True)
    )
    frame = Frame.dense(place.storage.number, packed, PATH.number())
    return Place(place.storage, frame, dims, lift(0), ite(same, place.origin + place.start, 0), TRUE, TRUE, TRUE)


def has_layout(name: str, layouts: Sequence[Layout]) -> Bool:
    layout = variable(f"layout of {name}", 0, len(LAYOUTS) - 1, "size")
    return TRUE if len(layouts) == len(LAYOUTS) else some(layout.equals(LAYOUTS.index(each)) for each in layouts)


def in_any_layout(ghost: Ghost, name: str) -> Ghost:
    """One tensor that stands for every layout. If `inputs` made a view, that is its `contiguous` one."""
    place, sizes = ghost.place, ghost.place.sizes
    has = {layout: has_layout(name, [layout]) for layout in LAYOUTS}
    given, sliced, packed = has["contiguous"], has["sliced"], _packed(sizes)
    if len(sizes) == 1:
        swapped, swaps, pitch, width = packed, FALSE, lift(2), lift(1)
        cut: Dims = ((sizes[0], pitch),)
        given |= has["transposed"]
    else:
        *outer, rows, cols = sizes
        swapped = (*packed[:-2], (rows, lift(1)), (cols, rows))
        swaps, pitch, width = has["transposed"] & (rows > 1) & (cols > 1), 2 * cols + 3, cols
        cut = (*row_major([*outer, rows, pitch])[:-1], (cols, lift(1)))
    whole = place.dims == packed and place.frame.dims == packed
    given = FALSE if whole else given
    if PATH.decide(given):
        return ghost
    dims = tuple(
        (a[0], ite(sliced, a[1], ite(swaps, b[1], c[1]))) for a, b, c in zip(cut, swapped, packed, strict=True)
    )
    lines = product(sizes if len(sizes) == 1 else sizes[:-1])
    extent = ite(sliced, (lines - 1) * pitch + width, product(sizes))
    frame = Frame(place.storage.number, dims, extent, sliced, pitch, width, PATH.number())
    in_order = ~swaps & (~sliced | every(size.equals(1) for size in (sizes[:-1] or sizes)))
    changed = replace(place, frame=frame, dims=dims, start=lift(0), origin=ite(has["offset"], 1, 0))
    changed = replace(changed, contiguous=in_order, dense=~sliced | in_order, descending=~swaps)
    return Ghost(changed, ghost.dtype)


def _packed(sizes: Sequence[Int]) -> Dims:
    """torch counts an empty dimension as 1 here."""
    counted = [lift(1) if PATH.decide(size.equals(0)) else size for size in sizes]
    return tuple((size, stride) for size, (_, stride) in zip(sizes, row_major(counted), strict=True))
