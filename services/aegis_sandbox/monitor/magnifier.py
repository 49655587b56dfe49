"""Checked memory that also keeps one access whole, and lists the programs that share its fault."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aegis.closeups import Mark, Subject, Verb
from aegis.findings import MEMORY_KINDS
from aegis.observations import Program, Site
from aegis_sandbox.floats import Array
from aegis_sandbox.monitor.memory import Memory
from aegis_sandbox.monitor.regions import WINDOW_BITS, Op, Pointer, Region

_VERBS: dict[Op, Verb] = {Op.LOAD: "load", Op.STORE: "store", Op.ATOMIC: "atomic"}


class Sight(NamedTuple):
    """One access. The arrays have its tile's shape."""

    site: Site
    mark: Mark
    span: int
    offsets: Array
    active: Array
    stray: Array


class Magnifier(Memory):
    def __init__(self, work_limit: int, subject: Subject, *, sampled: bool) -> None:
        super().__init__(work_limit, sampled=sampled)
        self.subject = subject
        self.sight: Sight | None = None
        self._likeness: tuple[int, ...] = ()
        self._launch = -1
        self._tensor: tuple[Region, Pointer] | None = None  # the subject's, while its kernel runs
        self._turns: Counter[Program] = Counter()
        self._offenders: dict[int, set[Program]] = defaultdict(set)  # by launch

    def offenders(self) -> list[Program]:
        """Those of the sight's launch, and its own program first."""
        if self.sight is None or self.subject.patched:
            return []
        mark = self.sight.mark
        return [mark.program, *sorted(self._offenders[mark.launch] - {mark.program})]

    def begin_launch(self, kernel: str, regions: list[Region]) -> None:
        super().begin_launch(kernel, regions)
        self._launch += 1
        self._turns.clear()
        named = (
            (r, pointer) for r in regions for pointer in r.pointers if pointer.name == self.subject.access.argument
        )
        self._tensor = next(named, None) if kernel == self.subject.kernel else None

    def _admit(
        self, op: Op, pointers: Array, mask: Array | None, width: int
    ) -> Iterator[tuple[Region, Array | slice, Array]]:
        # A traced access has lost its wrapped lanes by now, and says what it wanted apart.
        wanted = self.wanted if self.traced else (np.ones(pointers.shape, bool) if mask is None else mask, None)
        if self._tensor and wanted and (pointers >> WINDOW_BITS == self._tensor[0].number).any():
            self._watch(_VERBS[op], pointers, *wanted, width)
        return super()._admit(op, pointers, mask, width)

    def _watch(self, verb: Verb, pointers: Array, active: Array, unwrapped: Array | None, width: int) -> None:
        assert self._tensor is not None
        (region, pointer), subject = self._tensor, self.subject
        offsets, meant = (
            (addresses - region.base - pointer.start) // pointer.width
            for addresses in (pointers, pointers if unwrapped is None else unwrapped)
        )
        stray = region.outside(pointers, width) | (offsets != meant)
        stray = active & (stray | region.between_rows(pointers, width) if region.rows.pitch else stray)
        here = offsets == (subject.mark.meant if subject.mark else subject.access.offset)
        if self._offends(stray, here & active):
            self._offenders[self._launch].add(self.program)
        turn = self._turns[self.program]
        self._turns[self.program] += 1
        if (likeness := self._likeness_of(verb, turn, here, active)) > self._likeness:
            offset = int(meant[here][0]) if here.any() else subject.mark.meant if subject.mark else 0
            mark = Mark(launch=self._launch, program=self.program, verb=verb, turn=turn, meant=offset)
            self.sight, self._likeness = Sight(self.site, mark, pointer.span, offsets, active, stray), likeness

    def _offends(self, stray: Array, touching: Array) -> bool:
        if self.subject.kind in MEMORY_KINDS:
            return self.site == self.subject.access.site and bool(stray.any())
        return self.subject.kind == "race" and bool(touching.any())

    def _likeness_of(self, verb: Verb, turn: int, here: Array, active: Array) -> tuple[int, ...]:
        """How well the access in hand fits the subject. Empty if it cannot be the one."""
        subject, covers, touches = self.subject, bool(here.any()), bool((here & active).any())
        if mark := subject.mark:
            nearness = -abs(self._launch - mark.launch), -abs(turn - mark.turn)
            writes_alike = (verb == "load") == (mark.verb == "load")
            return (covers, *nearness) if writes_alike and self.program == mark.program else ()
        if subject.patched:  # No program of the original came near the element, so this is whichever now writes it.
            return (True,) if touches and verb != "load" else ()
        if self.site != subject.access.site or subject.access.program not in (None, self.program):
            return ()
        return (touches,) if covers else ()
