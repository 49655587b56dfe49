"""A fault from close up: the offending access element by element, and the SMs that ran the offending programs.

None of it decides a verdict, so what cannot be measured becomes a note.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from aegis.cases import Case
from aegis.model import Model
from aegis.observations import Access, Kind, Program, Site, TensorFacts

Verb = Literal["load", "store", "atomic"]
# A stray element lies outside its tensor, in a gap of a strided view, or where a wrapped offset put it.
State = Literal["active", "masked", "stray"]
Index = tuple[int, ...]


class Stretch(NamedTuple):
    """Consecutive elements of a tile that share a state, and whose offsets are evenly spaced."""

    state: State
    first: int
    step: int
    length: int


class ThreadLayout(Model):
    """How the compiler dealt a tile to threads: a `#ttg.blocked` encoding. Each field has a number for each axis."""

    per_thread: Index
    threads: Index  # of one warp
    warps: Index
    order: Index  # the axes, fastest first
    sliced: Index = ()  # the axes that the tile lacks, as each `#ttg.slice` around that encoding names them

    @property
    def axes(self) -> list[int]:
        """Those that the tile has."""
        kept = list(range(len(self.order)))
        for axis in reversed(self.sliced):
            del kept[axis]
        return kept

    def held(self, shape: Index, warp: int, lane: int) -> list[Index]:
        """One thread's elements, in the order of its registers. In a tile too small for all, threads share them."""
        kept = self.axes
        whole = tuple(shape[kept.index(axis)] if axis in kept else 1 for axis in range(len(self.order)))
        return list(dict.fromkeys(tuple(index[axis] for axis in kept) for index in self._held(whole, warp, lane)))

    def _held(self, shape: Index, warp: int, lane: int) -> Iterator[Index]:
        warps, lanes = self._unravel(warp, self.warps), self._unravel(lane, self.threads)
        starts = [(w * t + n) * p for w, t, n, p in zip(warps, self.threads, lanes, self.per_thread, strict=True)]
        covered = [math.prod(sizes) for sizes in zip(self.per_thread, self.threads, self.warps, strict=True)]
        repeats = [max(size // cover, 1) for size, cover in zip(shape, covered, strict=True)]
        for repeat, within in itertools.product(self._all(repeats), self._all(self.per_thread)):
            axes = zip(repeat, covered, starts, within, shape, strict=True)
            yield tuple((times * cover + start + step) % size for times, cover, start, step, size in axes)

    def _all(self, sizes: Sequence[int]) -> list[Index]:
        return [self._unravel(number, sizes) for number in range(math.prod(sizes))]

    def _unravel(self, number: int, sizes: Sequence[int]) -> Index:
        index = [0] * len(sizes)
        for axis in self.order:
            number, index[axis] = divmod(number, sizes[axis])
        return tuple(index)


class Mark(Model):
    """Where an access came in its call. A patch moves lines, so its counterpart is found by this."""

    launch: int  # among the call's
    program: Program
    verb: Verb
    turn: int  # among that program's accesses to the tensor
    meant: int  # the offending offset, or what it would have been had nothing wrapped


class Tile(Model):
    """All that one program asked for in one load, store or atomic."""

    site: Site
    mark: Mark
    grid: Program
    tensor: TensorFacts | None  # None if the launch's facts were not kept
    span: int  # in elements from the pointer, as the offsets are
    shape: Index
    stretches: tuple[Stretch, ...]  # in row-major order
    layout: ThreadLayout | None = None


class Subject(Model):
    """A finding, in one case that shows it."""

    finding: str
    case: Case
    kind: Kind
    kernel: str
    access: Access
    patched: bool = False
    mark: Mark | None = None  # for a patched source: that of the original's access, if it made one


class Roll(Model):
    """What `%smid` read in one more launch of the case, whose kernel was given a prologue that reports it."""

    gpu: str
    sms: tuple[int | None, ...]  # for each offender, or None if it did not report
    programs: tuple[int, ...]  # for each SM of that GPU, how many of the launch's programs reported from it
    trapped: bool  # then the programs that had not started never did


class Closeup(Model):
    subject: Subject
    tile: Tile | None = None
    offenders: tuple[Program, ...] = ()  # of the tile's launch: the first few thousand
    offending: int = 0  # how many there are in all
    sampled: bool = False  # only some programs ran, so others may offend too
    roll: Roll | None = None
    no_tile: str = ""  # why there is none, and likewise below
    no_layout: str = ""
    no_roll: str = ""
