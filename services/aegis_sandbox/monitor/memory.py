"""Checked loads, stores and atomics.

A lane that leaves its tensor is reported and then switched off, so the launch goes on and shows
everything else that is wrong with it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from aegis.observations import Access, Kind, Mechanism, Program, Site, Symptom
from aegis_sandbox.floats import Array
from aegis_sandbox.monitor.races import Ordering, first_race
from aegis_sandbox.monitor.regions import WINDOW_BITS, Op, Region, Touch, Withheld
from aegis_sandbox.monitor.signals import Fatal, TooCostly, Unsupported

# Work is counted, not timed, so that a case is too costly on every machine or on none.
# One unit is a program, a loop iteration, an access, or this many lanes of an access.
LANES_PER_WORK = 2048
INT32_ELEMENTS = 2**31
NOWHERE = Site(file="", function="", line=0)
GUESSES = "a tensor too large to compute, or a loop too long to run"
_NO_LANES = np.empty(0, np.int64)


class Moment(NamedTuple):
    clock: int
    last_write: Site | None
    kernel: str


class Memory:
    """The state of one call of `candidate`, across its launches."""

    def __init__(self, work_limit: int, *, sampled: bool) -> None:
        self.sampled = sampled
        self.traced = sampled  # whether to follow wraps and guesses
        self.work_limit = work_limit
        self.work = 0
        self.symptoms: dict[str, Symptom] = {}
        self.gaps: list[str] = []  # what sampling could not check
        self.regions: dict[int, Region] = {}  # by window
        self.by_address: dict[int, Region] = {}
        self.last_write: Site | None = None
        self.on_leap: Callable[[], None] = lambda: None  # called when a loop skips trips
        # Where execution stands.
        self.kernel = ""
        self.site = NOWHERE
        self.result_used = True
        self.program: Program = (0, 0, 0)
        self.open_loops: list[Site] = []  # the `while` loops that it is inside
        self.guessing = False  # this program took a branch on a guessed value
        self.forks: dict[Site, None] = {}  # where it did, in order
        self.detours: frozenset[Site] = frozenset()  # the forks at which it goes against its guess
        self.wrap: Site | None = None  # where the offsets of the access in hand wrapped
        self.mask_guessed = False
        # If it is traced and its addresses are known: its mask, and those addresses had nothing wrapped.
        self.wanted: tuple[Array, Array | None] | None = None
        self._clock = 0
        self._ordering = Ordering()

    def region(self, address: int, size: int, owner: object) -> Region:
        if address not in self.by_address:
            region = Region(address, size, len(self.regions) + 1, owner)
            self.regions[region.number] = self.by_address[address] = region
        return self.by_address[address]

    def release(self) -> None:
        """Lets go of every storage."""
        self.regions, self.by_address, self.on_leap = {}, {}, lambda: None

    def now(self) -> Moment:
        return Moment(self._clock, self.last_write, self.kernel)

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > self.work_limit:
            raise TooCostly

    def turns_at(self, fork: Site) -> bool:
        """Notes that a guess steers the program here, and says whether to go the other way."""
        self.forks[fork] = None
        return fork in self.detours

    def begin_launch(self, kernel: str, regions: list[Region]) -> None:
        self.kernel = kernel
        for region in regions:
            region.touches = []
        self._ordering = Ordering()

    def end_launch(self, regions: list[Region]) -> None:
        for region in regions:
            # Sampled programs work on guessed values, so whether two stores agree cannot be told.
            if not self.sampled and (race := first_race(region, self._ordering, self.kernel)):
                self.symptoms.setdefault(race.key, race)

    def load(self, pointers: Array, mask: Array | None, result: Array, *, volatile: bool = False) -> bool:
        """Fills the active lanes of `result`, and returns whether any came from guessed contents."""
        width, guessed = result.itemsize, False
        for region, lanes, index in self._admit(Op.LOAD, pointers, mask, width):
            bits = region.words(width)[index]
            result.reshape(-1)[lanes] = bits.view(result.dtype)
            self._log(region, Op.ATOMIC if volatile else Op.LOAD, index, width, None, writes=False)
            if region.poison is not None:
                self._watch_poison(region, index, bits)
            guessed |= region.guessed
        return guessed

    def store(self, pointers: Array, mask: Array | None, values: Array) -> None:
        width = values.itemsize
        if mask is not None and not self.sampled and not mask.all():
            self._note_withheld(pointers[~mask])
        for region, lanes, index in self._admit(Op.STORE, pointers, mask, width):
            words, bits = region.words(width), values.reshape(-1)[lanes].view(f"u{width}")
            self._log(region, Op.STORE, index, width, words[index] != bits, writes=True)
            words[index] = bits

    def atomic(self, pointers: Array, mask: Array | None, width: int) -> tuple[Array, Array]:
        """Checks an atomic, and returns its real addresses and the lanes that may go ahead."""
        real, allowed = np.zeros(pointers.size, np.int64), np.zeros(pointers.size, bool)
        for region, lanes, index in self._admit(Op.ATOMIC, pointers, mask, width):
            real[lanes], allowed[lanes] = region.address + index * width, True
            self._log(region, Op.ATOMIC, index, width, None, writes=True)
            if region.poison is not None:
                self._watch_poison(region, index, region.words(width)[index])
        return real, allowed

    def report(self, kind: Kind, mechanism: Mechanism, site: Site, message: str, access: Access | None) -> None:
        if self.guessing or self.mask_guessed:
            wraps = f"an offset wraps at line {site.line}, but " * (kind == "index-overflow")
            self.gaps.append(f"{wraps}whether line {self.site.line} runs depends on {GUESSES}")
            return
        symptom = Symptom(kind=kind, mechanism=mechanism, site=site, message=message, kernel=self.kernel, access=access)
        self.symptoms.setdefault(symptom.key, symptom)

    def locate(self, address: int) -> Access:
        if (region := self.regions.get(address >> WINDOW_BITS)) and region.pointers:
            return region.access(self.site, self.program, address - region.base)
        return Access(site=self.site, argument="(no tensor)", offset=address, size=0, program=self.program)

    def _admit(
        self, op: Op, pointers: Array, mask: Array | None, width: int
    ) -> Iterator[tuple[Region, Array | slice, Array]]:
        """For each tensor that the access touches: the lanes that stay inside it, and their indices."""
        self.spend(1 + pointers.size // LANES_PER_WORK)
        # Most masks let every lane through, and a slice copies nothing.
        lanes: Array | slice = slice(None) if mask is None or np.count_nonzero(mask) == mask.size else mask.reshape(-1)
        addresses = pointers.reshape(-1)[lanes]
        if not addresses.size:
            return
        low, high = int(addresses[addresses.argmin()]), int(addresses[addresses.argmax()])
        region = self.regions.get(low >> WINDOW_BITS)
        if region and region.low <= low and high + width <= region.high and not region.rows.pitch:
            yield region, lanes, self._index(region, addresses, width)
            return
        positions, windows = np.arange(pointers.size)[lanes], addresses >> WINDOW_BITS
        for window in np.unique(windows).tolist():
            here = windows == window
            if region := self.regions.get(window):
                here[here] = self._inside(op, region, addresses[here], width)
                yield region, positions[here], self._index(region, addresses[here], width)
            elif window == 0:
                raise Unsupported(f"line {self.site.line} uses an address that was passed as a number")
            else:
                self._out_of_bounds(op, "outside-tensor", int(addresses[here][0]))

    def _inside(self, op: Op, region: Region, addresses: Array, width: int) -> Array:
        bad = region.outside(addresses, width)
        if bad.any():
            self._out_of_bounds(op, "outside-tensor", int(addresses[bad][0]))
        if region.rows.pitch and (between := region.between_rows(addresses, width) & ~bad).any():
            self._out_of_bounds(op, "between-rows", int(addresses[between][0]))
            bad |= between
        return ~bad

    def _index(self, region: Region, addresses: Array, width: int) -> Array:
        offsets = addresses - region.base
        if region.pointers[0].width != width and (addresses % width).any():
            message = f"accesses {width} bytes at an address that is not a multiple of {width}"
            raise Fatal(Symptom(kind="crash", mechanism="trap", site=self.site, message=message, kernel=self.kernel))
        return np.asarray(offsets >> width.bit_length() - 1)

    def _out_of_bounds(self, op: Op, mechanism: Mechanism, address: int) -> None:
        access = self.locate(address)
        where = (
            "which lies in a gap of that strided view"
            if mechanism == "between-rows"
            else f"and that tensor spans {access.size} element{'s' * (access.size != 1)}"
        )
        message = f"program {access.program} {op.value} {access.argument}[{access.offset}], {where}"
        if self.wrap:
            self.report("index-overflow", "wrapped-offset", self.wrap, f"the offset wraps, so {message}", access)
        else:
            self.report("oob-read" if op is Op.LOAD else "oob-write", mechanism, self.site, message, access)

    def _log(self, region: Region, op: Op, index: Array, width: int, changed: Array | None, *, writes: bool) -> None:
        self._clock += 1
        if self.sampled:
            # Lanes are kept for races and blame. A sampled run has neither, and wide blocks would fill its memory.
            index, changed = _NO_LANES, None
        touch = Touch(op, self.site, self.program, self._clock, index, width, changed)
        region.touches.append(touch)
        if writes:
            region.writes.append(touch)
            region.guessed |= self.sampled
            self.last_write = self.site
        if op is Op.ATOMIC:
            self._ordering.note(region, touch, acquires=self.result_used)

    def _note_withheld(self, addresses: Array) -> None:
        first, last = int(addresses.min()), int(addresses.max())
        if (region := self.regions.get(first >> WINDOW_BITS)) and region.poison is not None:
            region.withheld.append(Withheld(self.site, first - region.base, last - region.base))

    def _watch_poison(self, region: Region, index: Array, bits: Array) -> None:
        # Reading unwritten memory is harmless until it reaches a result, so this only says where to look.
        if region.first_poison_read is None and region.poison is not None:
            poisoned = bits == int.from_bytes(bytes([region.poison]) * bits.itemsize)
            if poisoned.any():
                byte = int(index[poisoned][0]) * bits.itemsize
                region.first_poison_read = region.access(self.site, self.program, byte)
