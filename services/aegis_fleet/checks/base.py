"""What a check is given, what it may answer, and the questions that several of them ask."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from aegis.checks import Status
from aegis.model import Model
from aegis_fleet.facts import Collective, Facts, Gpu, Port
from aegis_fleet.profiles import Profile
from aegis_fleet.wording import listed

T = TypeVar("T")

_LOOK_AGAIN = "Run this on the host itself, as root, or waive the check."


class Criteria(Model):
    """With the facts of each node, all that the checks depend on."""

    profile: Profile = Profile()
    nodes: tuple[str, ...] = ()
    collective: Collective | None = None


class Outcome(Exception):
    """Ends a check with anything but a pass. A check that returns has passed, and returns its evidence."""

    def __init__(self, status: Status, evidence: str, remedy: str = "") -> None:
        self.status, self.evidence, self.remedy = status, evidence, remedy


def fail(evidence: str, remedy: str) -> NoReturn:
    raise Outcome("fail", evidence, remedy)


def unknown(evidence: str, remedy: str = _LOOK_AGAIN) -> NoReturn:
    raise Outcome("unknown", evidence, remedy)


def not_applicable(evidence: str) -> NoReturn:
    raise Outcome("not-applicable", evidence)


def refuse(problems: Iterable[str], remedy: str) -> None:
    if found := list(problems):
        fail(listed(found, "; "), remedy)


def version(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.partition("-")[0].split(".") if part.isdecimal())


@dataclass(frozen=True)
class Node:
    facts: Facts
    fleet: Mapping[str, Facts]  # every node that answered, this one included
    criteria: Criteria
    # For each thing that nodes must agree on, who has which value. All nodes share it, so it is counted once.
    tallies: dict[str, dict[Hashable, list[str]]]

    @property
    def profile(self) -> Profile:
        return self.criteria.profile

    @property
    def alone(self) -> bool:
        return len(self.criteria.nodes) < 2

    def need(self, value: T | None, what: str, source: str = "") -> T:
        if value is None:
            why = self.facts.unread.get(source)
            unknown(f"{what} could not be read{f': {why}' if why else ''}")
        return value

    def need_gpus(self) -> None:
        facts = self.facts
        if not facts.gpus and not facts.on_bus("gpu") and (facts.gpus == () or facts.pci or self.profile.gpus == 0):
            not_applicable("there is no GPU")

    def gpus(self) -> Sequence[Gpu]:
        self.need_gpus()
        if not self.facts.gpus:
            unknown(f"NVML shows no GPU: {self.facts.driver.problem or 'it counts none'}")
        return self.facts.gpus

    def judge_gpus(self, field: str, what: str, problem: Callable[[T], str | None], remedy: str) -> int:
        """A fault in one GPU outranks another's silence. Returns how many have the feature."""
        values = {gpu.index: getattr(gpu, field) for gpu in self.gpus()}
        read = {index: value for index, value in values.items() if value not in (None, "unsupported")}
        refuse((f"GPU {index} {words}" for index, value in read.items() if (words := problem(value))), remedy)
        if silent := [index for index, value in values.items() if value is None]:
            unknown(f"NVML did not give the {what} of GPU {listed(silent)}")
        if not read:
            not_applicable(f"these GPUs report no {what}")
        return len(read)

    def rails(self) -> Sequence[Port]:
        self.need(self.facts.ports, "/sys/class/infiniband")
        if not self.facts.rails:
            not_applicable("there is no RDMA rail")
        return self.facts.rails

    def agree(self, what: str, read: Callable[[Facts], Hashable], remedy: str) -> None:
        """Fails the nodes in the minority, and all of them in a tie. A value of None is left out."""
        if what not in self.tallies:
            self.tallies[what] = {}
            for name, facts in self.fleet.items():
                self.tallies[what].setdefault(read(facts), []).append(name)
        own, tally = read(self.facts), self.tallies[what]
        rival = max((value for value in tally if value not in (own, None)), key=lambda v: len(tally[v]), default=None)
        if own is not None and rival is not None and len(tally[rival]) >= len(tally[own]):
            fail(f"{what} is {own} here, and {rival} on {listed(tally[rival])}", remedy)
