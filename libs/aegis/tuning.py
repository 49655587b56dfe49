"""The record of a search for speed: every trial, and the lineage of the winner if there is one."""

from typing import Literal

from pydantic import Field

from aegis.model import Model

Layer = Literal["kernel", "launch", "framework", "communication", "transport"]
# The first three were timed, and say where the interval lies.
Status = Literal["faster", "same", "slower", "untimed", "duplicate", "rejected"]
Stop = Literal["seconds", "trials", "exhausted"]

MODEL_PREFIX = "model."  # of the generators that ask one
BASELINE = 0  # the number of the candidate that a search starts from
WORKLOAD_COMMAND = "tune --workload"


class Budget(Model):
    seconds: float  # of work, summed over trials that run side by side
    trials: int  # those that are timed, or would be on a GPU
    tokens: int = 0


class Spent(Model):
    seconds: float = 0.0
    trials: int = 0
    tokens: int = 0

    def plus(self, seconds: float = 0.0, trials: int = 0, tokens: int = 0) -> "Spent":
        return Spent(seconds=self.seconds + seconds, trials=self.trials + trials, tokens=self.tokens + tokens)


class Gain(Model):
    """A speed-up from paired rounds, with its interval. Above 1 is faster."""

    value: float
    low: float
    high: float
    confidence: float
    rounds: int

    def __str__(self) -> str:
        return f"{self.value:.3f}× ({self.low:.3f}–{self.high:.3f})"


class Trial(Model):
    """A candidate, which is its parent and one change. Its gain guides the search, and is no claim."""

    number: int
    parent: int
    generator: str
    layer: Layer
    change: str
    status: Status
    reason: str = ""  # why it was not timed
    gain: Gain | None = None  # over its parent
    costs: dict[str, float] = Field(default_factory=dict)  # what is known without timing, such as registers
    seconds: float = 0.0
    tokens: int = 0


class Step(Model):
    """A change that the winner has, timed again in rounds that played no part in choosing it."""

    trial: int
    generator: str
    layer: Layer
    change: str
    gain: Gain  # over the step before
    confirmed: bool  # as a gain. If not, it stays because later steps were built on it

    @property
    def credit(self) -> str:
        return f"{self.gain}{', no gain by itself' * (not self.confirmed)}"


class Tally(Model):
    generator: str
    spent: Spent
    proposed: int
    faster: int


class Tuning(Model):
    subject: str
    budget: Budget
    spent: Spent
    stopped: Stop
    floor: float  # a gain counts only if its whole interval lies above this
    tallies: tuple[Tally, ...] = ()
    costs: dict[str, float] = Field(default_factory=dict)  # the baseline's
    lineage: tuple[Step, ...] = ()  # empty if no gain was found
    gain: Gain | None = None  # of the winner over the baseline
    before: float | None = None  # the medians of the confirming rounds, in the lab's unit of time
    after: float | None = None
    dismissed: tuple[str, ...] = ()  # the finalists that did not hold up, a sentence each

    @property
    def headline(self) -> str:
        if self.gain is None:
            return "no gain found"
        return f"{self.gain} from {len(self.lineage)} change{'s' * (len(self.lineage) != 1)}"


class TuningReport(Model):
    """What `--json` prints."""

    run: str
    tuning: Tuning
    trials: tuple[Trial, ...]
    plot: str  # the SVG's path
