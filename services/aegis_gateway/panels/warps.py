"""A tile's elements, dealt to warps and lanes by the layout that the compiler chose."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from aegis.closeups import Index, State, ThreadLayout
from aegis.model import Model
from aegis_gateway.panels.tiles import Element


class ElementTally(Model):
    active: int = 0
    masked: int = 0
    stray: int = 0

    @classmethod
    def of(cls, states: Iterable[State]) -> Self:
        return cls.model_validate(Counter(states))


class WarpLane(Model):
    tally: ElementTally
    runs: tuple[tuple[State, int], ...]  # its elements, in the order of its registers
    first: Index  # in the tile
    last: Index
    offsets: tuple[int, int]  # the least and the greatest
    holds_focus: bool


class Warp(Model):
    tally: ElementTally  # an element that several of its lanes share counts once
    lanes: tuple[WarpLane, ...]


def warps_of(layout: ThreadLayout, shape: Index, elements: Sequence[Element], focus: int | None) -> tuple[Warp, ...]:
    """`focus` is a position among the elements."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]

    def lane(held: Sequence[Index], positions: Sequence[int]) -> WarpLane:
        offsets, states = zip(*(elements[position] for position in positions), strict=True)
        return WarpLane(
            tally=ElementTally.of(states),
            runs=tuple((state, len(list(run))) for state, run in itertools.groupby(states)),
            first=held[0],
            last=held[-1],
            offsets=(min(offsets), max(offsets)),
            holds_focus=focus in positions,
        )

    def warp(number: int) -> Warp:
        held = [layout.held(shape, number, each) for each in range(math.prod(layout.threads))]
        positions = [[sum(map(int.__mul__, index, strides)) for index in indices] for indices in held]
        tally = ElementTally.of(elements[position][1] for position in set().union(*positions))
        return Warp(tally=tally, lanes=tuple(map(lane, held, positions)))

    return tuple(map(warp, range(math.prod(layout.warps))))
