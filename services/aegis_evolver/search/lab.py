"""What a search asks of the place where its candidates are made, checked and timed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from aegis.lessons import Hint
from aegis.tuning import BASELINE, Budget, Layer, Trial

# What is being tuned: a kernel's files, or a workload's settings.
V = TypeVar("V")


@dataclass(frozen=True)
class Plan:
    subject: str
    generators: tuple[str, ...]
    budget: Budget
    seed: int = 0
    hints: tuple[Hint, ...] = ()
    paid: frozenset[str] = frozenset()  # the generators that spend tokens, and stop when those run out
    # The generators that a leader meets before all others, since their changes decide which settings suit it.
    openers: tuple[str, ...] = ()
    width: int = 1  # trials in flight at once
    rounds: int = 10  # for each trial. With none, nothing is timed and no gain is claimed
    confirming_rounds: int = 30
    # Two processes that run the same code can differ by a little in every round, which no pairing removes.
    floor: float = 1.01
    patience: int = 20  # how many changes in a row may be tried again on another parent, without a gain


@dataclass(frozen=True)
class Proposal(Generic[V]):
    layer: Layer
    change: str  # a sentence. The search takes two proposals with the same one for the same idea
    variant: V


@dataclass(frozen=True)
class Offer(Generic[V]):
    proposals: Sequence[Proposal[V]] = ()  # likeliest gain first
    more: bool = False  # whether asking again could bring others. An empty offer is always the last
    seconds: float = 0.0
    tokens: int = 0


@dataclass(frozen=True)
class Candidate(Generic[V]):
    variant: V
    number: int = BASELINE
    parent: "Candidate[V] | None" = None
    generator: str = ""
    layer: Layer = "kernel"
    change: str = ""

    @property
    def lineage(self) -> "list[Candidate[V]]":
        """From the baseline to this one."""
        line = [self]
        while parent := line[-1].parent:
            line.append(parent)
        return line[::-1]


@dataclass(frozen=True)
class Checked:
    problem: str = ""  # a candidate with one is never timed
    fingerprint: str = ""  # candidates that share one are the same, however they are written
    costs: Mapping[str, float] = field(default_factory=dict)
    seconds: float = 0.0


@dataclass(frozen=True)
class Times:
    arms: Sequence[Sequence[float]] = ()  # for each candidate, a positive time for each round
    problem: str = ""
    seconds: float = 0.0
    baseline_failed: bool = False  # The problem then says nothing about the other candidates.


class Lab(Protocol[V]):
    """`step` names a call uniquely, and is the same when a search is replayed. So must the answer be, seconds too."""

    async def propose(self, step: str, generator: str, parent: Candidate[V], history: Sequence[Trial]) -> Offer[V]: ...

    async def check(self, step: str, candidate: Candidate[V]) -> Checked:
        """The gates before timing. The baseline comes first, and a problem with it ends the search."""

    async def time(self, step: str, arms: Sequence[Candidate[V]], rounds: int, *, fresh: bool) -> Times:
        """Each round times every arm, in a random order. `fresh` asks for inputs that the search never saw."""

    async def vet(self, step: str, finalist: Candidate[V]) -> Checked:
        """The gates that only a winner must pass."""

    async def record(self, step: str, trial: Trial) -> None: ...
