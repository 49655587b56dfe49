"""The proposals that wait for a trial, and what is known of each idea from its trials on other parents."""

from dataclasses import dataclass, field
from typing import Generic

from aegis.tuning import Trial
from aegis_evolver.search.lab import Offer, Proposal, V

Source = tuple[int, str]  # a parent's number, and a generator


@dataclass
class _Shelf(Generic[V]):
    proposals: list[Proposal[V]] = field(default_factory=list)
    more: bool = True


class Backlog(Generic[V]):
    def __init__(self) -> None:
        self._shelves: dict[Source, _Shelf[V]] = {}
        self._proven: set[str] = set()  # the ideas that ever gained
        self._last: dict[str, Trial | None] = {}  # of each idea that was taken; None until its first trial ends

    def is_bare(self, source: Source) -> bool:
        """Whether the generator has to be asked."""
        shelf = self._shelf(source)
        return shelf.more and not shelf.proposals

    def stock(self, source: Source, offer: Offer[V]) -> None:
        self._shelves[source] = _Shelf(list(offer.proposals), offer.more and bool(offer.proposals))

    def peek(self, source: Source, *, leading: bool, repeats: bool) -> Proposal[V] | None:
        """What gained elsewhere is carried over to the leader first. What did not is tried again only as a repeat."""
        shelf = self._shelf(source)
        ranked = sorted(shelf.proposals, key=lambda proposal: -self._gain(proposal.change))
        again = (p for p in ranked if repeats and (leading or p.change not in self._proven))
        due = (p for p in ranked if shelf.more or self._is_due(p.change, source[0], leading))
        return next(due, next(again, None))

    def take(self, source: Source, proposal: Proposal[V]) -> None:
        shelf = self._shelf(source)
        shelf.proposals = [other for other in shelf.proposals if other is not proposal]
        self._last.setdefault(proposal.change, None)

    def learn(self, trial: Trial) -> None:
        if trial.status == "faster":
            self._proven.add(trial.change)
        self._last[trial.change] = trial

    def _gain(self, change: str) -> float:
        last = self._last.get(change)
        return last.gain.value if last and last.gain and last.status == "faster" else 1.0

    def _is_due(self, change: str, parent: int, leading: bool) -> bool:
        if (last := self._last.get(change)) is None:
            return change not in self._last
        if last.status == "rejected":
            return parent < last.parent  # A later change may have taken what it needs, such as shared memory.
        return leading and last.status in ("faster", "duplicate")  # What compiled to nothing there may not here.

    def _shelf(self, source: Source) -> _Shelf[V]:
        return self._shelves.setdefault(source, _Shelf())
