"""A tile laid over its tensor: on two of the tensor's axes if it is a rectangle there, and else along memory."""

import itertools
from collections.abc import Iterator, Sequence
from typing import get_args

from aegis.closeups import State, Tile
from aegis.model import Model
from aegis.observations import TensorFacts

# For each state. A gather's addresses can be more than a screen has pixels.
MAX_AREAS = 256

Element = tuple[int, State]  # its offset


class TileArea(Model):
    """The ranges are half open, and counted in elements."""

    state: State
    x: tuple[int, int]
    y: tuple[int, int] = (0, 1)


class TilePlane(Model):
    """Two of a tensor's axes."""

    subscript: str  # that picks them out, such as `[3, :, :]`
    rows: int
    columns: int
    areas: tuple[TileArea, ...]
    focus: tuple[int, int] | None  # the offending element's x and y
    aliased: bool  # some elements are beyond the edge, and yet have addresses inside the tensor


class TileStrip(Model):
    """Memory, from the kernel's pointer. Of every `pitch` elements, the first `filled` are the tensor's."""

    span: int
    pitch: int | None
    filled: int | None
    areas: tuple[TileArea, ...]


def elements_of(tile: Tile) -> list[Element]:
    return [(first + step * n, state) for state, first, step, length in tile.stretches for n in range(length)]


def strip_of(tile: Tile, elements: Sequence[Element]) -> TileStrip:
    areas = (
        TileArea(state=state, x=extent)
        for state in get_args(State)
        for extent in _extents(sorted({offset for offset, its in elements if its == state}))
    )
    pitch, filled = _rows(tile.tensor) if tile.tensor else (None, None)
    return TileStrip(span=tile.span, pitch=pitch, filled=filled, areas=tuple(areas))


def plane_of(tile: Tile, elements: Sequence[Element], focus: int | None) -> TilePlane | None:
    """`focus` is a position among the elements."""
    sizes, tensor = [size for size in tile.shape if size > 1], tile.tensor
    if tensor is None or len(sizes) != 2:
        return None
    width, origin = sizes[1], elements[0][0]
    down, across = elements[width][0] - origin, elements[1][0] - origin
    if any(offset != origin + n // width * down + n % width * across for n, (offset, _) in enumerate(elements)):
        return None
    pairs = itertools.permutations(range(len(tensor.shape)), 2)
    fitting = [(a, b) for a, b in pairs if (tensor.strides[a], tensor.strides[b]) == (down, across)]
    axes = max(fitting, key=lambda axes: (sum(tensor.shape[axis] > 1 for axis in axes), sum(axes)), default=None)
    if axes is None or (corner := _index_of(origin, tensor, axes)) is None:
        return None
    grid = [[state for _, state in elements[n : n + width]] for n in range(0, len(elements), width)]
    row, column = divmod(focus or 0, width)
    if axes[0] > axes[1]:  # The tile is the tensor's transpose.
        grid, axes, (row, column) = [list(each) for each in zip(*grid, strict=True)], axes[::-1], (column, row)
    (top, rows), (left, columns) = ((corner[axis], tensor.shape[axis]) for axis in axes)
    areas = tuple(_areas(grid, left, top))
    return TilePlane(
        subscript=f"[{', '.join(':' if axis in axes else str(at) for axis, at in enumerate(corner))}]",
        rows=rows,
        columns=columns,
        areas=areas,
        focus=None if focus is None else (left + column, top + row),
        aliased=any(area.state == "active" and (area.x[1] > columns or area.y[1] > rows) for area in areas),
    )


def _index_of(offset: int, tensor: TensorFacts, axes: tuple[int, int]) -> list[int] | None:
    """Only along `axes` may it be past the tensor's end."""
    index = [0] * len(tensor.shape)
    for stride, size, axis in sorted(zip(tensor.strides, tensor.shape, itertools.count()), reverse=True):
        if stride and (size > 1 or axis in axes):
            index[axis], offset = divmod(offset, stride)
    inside = all(at >= 0 and (axis in axes or at < tensor.shape[axis]) for axis, at in enumerate(index))
    return index if inside and not offset else None


def _areas(grid: Sequence[Sequence[State]], left: int, top: int) -> Iterator[TileArea]:
    for row, alike in itertools.groupby(grid):
        bottom, x = top + len(list(alike)), left
        for state, run in itertools.groupby(row):
            yield TileArea(state=state, x=(x, x := x + len(list(run))), y=(top, bottom))
        top = bottom


def _extents(offsets: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Ranges that cover ascending offsets, split only at the widest gaps."""
    gaps = [
        (after - before, n) for n, (before, after) in enumerate(itertools.pairwise(offsets), 1) if after > before + 1
    ]
    # Gaps of one width are all kept or all closed, so that an even stride never looks uneven.
    closed = sorted(gaps)[-MAX_AREAS][0] if len(gaps) >= MAX_AREAS else 0
    cuts = [0, *(n for width, n in gaps if width > closed), len(offsets)] if offsets else []
    return ((offsets[start], offsets[end - 1] + 1) for start, end in itertools.pairwise(cuts))


def _rows(tensor: TensorFacts) -> tuple[int | None, int | None]:
    """From the first gap between a tensor's elements, or else from its innermost rows."""
    axes = sorted(
        (stride, size) for stride, size in zip(tensor.strides, tensor.shape, strict=True) if stride and size > 1
    )
    filled = 1
    for stride, size in axes:
        if stride > filled:
            return stride, filled
        filled = stride * size
    return (axes[1][0], axes[1][0]) if len(axes) > 1 else (None, None)
