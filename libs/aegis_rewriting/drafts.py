"""A patch in the making: the files as they stand, and how to take each repair out again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from aegis import sources
from aegis.sources import encoding_of
from aegis_rewriting.edits import Candidate, Splice


@dataclass(frozen=True)
class Applied:
    sentence: str
    undo: tuple[Splice, ...] | None  # None once a later repair has rewritten its text


@dataclass(frozen=True)
class Draft:
    files: Mapping[str, bytes]
    applied: tuple[Applied, ...] = ()

    @property
    def sentences(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(applied.sentence for applied in self.applied))

    def plus(self, candidate: Candidate) -> "Draft":
        """Leaves out a repair that collides with an earlier one. If it is still needed, it comes up again."""
        repairs: list[int] = []
        splices: list[Splice] = []
        for number, repair in enumerate(candidate):
            merged = list(dict.fromkeys([*splices, *repair.splices]))
            if len(merged) > len(splices) and not any(a.overlaps(b) for a, b in combinations(merged, 2)):
                repairs.append(number)
                splices = merged
        draft, undo = self._spliced(splices)
        added = (Applied(candidate[n].sentence, tuple(undo[s] for s in candidate[n].splices)) for n in repairs)
        return replace(draft, applied=(*draft.applied, *added))

    def minus(self, number: int) -> "Draft | None":
        """Without one repair, if it can still be taken out. What it shares with the others stays."""
        kept = (*self.applied[:number], *self.applied[number + 1 :])
        shared = {splice for applied in kept for splice in applied.undo or ()}
        splices = [splice for splice in self.applied[number].undo or () if splice not in shared]
        return replace(self, applied=kept)._spliced(list(dict.fromkeys(splices)))[0] if splices else None

    def _spliced(self, splices: Sequence[Splice]) -> tuple["Draft", dict[Splice, Splice]]:
        """Also returns the splice that undoes each."""
        files, undo = dict(self.files), {}
        for name in dict.fromkeys(splice.file for splice in splices):
            before, text, done = sources.exact_text(name, files[name]), "", 0
            for splice in sorted((s for s in splices if s.file == name), key=lambda s: (s.start, s.end)):
                text += before[done : splice.start]
                undo[splice] = Splice(name, len(text), len(text) + len(splice.text), before[splice.start : splice.end])
                text, done = text + splice.text, splice.end
            files[name] = (text + before[done:]).encode(encoding_of(files[name]))
        return Draft(files, tuple(_carried(applied, splices) for applied in self.applied)), undo


def _carried(applied: Applied, splices: Sequence[Splice]) -> Applied:
    if applied.undo is None or any(undo.overlaps(splice) for undo in applied.undo for splice in splices):
        return replace(applied, undo=None)

    def shifted(undo: Splice) -> Splice:
        shift = sum(len(s.text) - (s.end - s.start) for s in splices if s.file == undo.file and s.end <= undo.start)
        return replace(undo, start=undo.start + shift, end=undo.end + shift)

    return replace(applied, undo=tuple(map(shifted, applied.undo)))
