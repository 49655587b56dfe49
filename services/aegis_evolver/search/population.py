"""The candidates worth building on: the best for each mix of generators, so that one idea cannot crowd out the rest."""

from dataclasses import dataclass
from typing import Generic

from aegis.tuning import Trial
from aegis_evolver.search.lab import Candidate, V

SIZE = 8


@dataclass(frozen=True)
class Member(Generic[V]):
    candidate: Candidate[V]
    score: float  # the product of its lineage's gains. Having been chosen for them, it flatters
    faster: bool = False  # than its parent

    @property
    def niche(self) -> frozenset[str]:
        return frozenset(ancestor.generator for ancestor in self.candidate.lineage)


class Population(Generic[V]):
    def __init__(self, baseline: Candidate[V], fingerprint: str) -> None:
        self._members = {baseline.number: Member(baseline, 1.0)}
        self._seen = {fingerprint: baseline.number}

    def twin(self, candidate: Candidate[V], fingerprint: str) -> int | None:
        """The number of an earlier candidate with this fingerprint."""
        first = self._seen.setdefault(fingerprint, candidate.number)
        return first if fingerprint and first != candidate.number else None

    def admit(self, candidate: Candidate[V], trial: Trial) -> None:
        """A change within noise earns nothing, but may be a stepping stone."""
        if trial.status in ("faster", "same", "untimed"):
            faster, gain = trial.status == "faster", trial.gain.value if trial.gain else 1.0
            score = self._members[trial.parent].score * (gain if faster else min(gain, 1.0))
            self._members[candidate.number] = Member(candidate, score, faster)

    def parents(self) -> list[Candidate[V]]:
        """Best first."""
        best: dict[frozenset[str], Candidate[V]] = {}
        for member in self._ranked():
            best.setdefault(member.niche, member.candidate)
        return list(best.values())[:SIZE]

    def is_stepping_stone(self, candidate: Candidate[V]) -> bool:
        return candidate.parent is not None and not self._members[candidate.number].faster

    def finalists(self) -> list[Candidate[V]]:
        return [member.candidate for member in self._ranked() if member.faster and member.score > 1]

    def _ranked(self) -> list[Member[V]]:
        # The sort is stable, so of two that tie the older, and with it the simpler, comes first.
        return sorted(self._members.values(), key=lambda member: -member.score)
