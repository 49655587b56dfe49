"""A situation is the set of facts that hold at some point of a run. Lessons are mined from them and fire on them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from aegis.blobs import BlobReader
from aegis.cases import Contract
from aegis.checks import CheckResult
from aegis.findings import Finding
from aegis.hardware import Gpu
from aegis.lessons import Evidence, Lesson
from aegis.log import Record
from aegis.model import Model
from aegis.sources import Source
from aegis_knowledge.source.hazards import family_of, groups_of, hazards_in
from aegis_knowledge.source.programs import Program

SPEED = "goal:speed"
MAX_WORDS = 40
# Whole words and short numbers only, so that what the scrubber cannot know for a name or a key is still left out.
_WORD = re.compile(r"(?<![^\s(\"'])(?:[A-Za-z]{3,16}|[0-9]{1,5})(?![^\s,;:)\"'.])(?![.:]\w)")


@dataclass(frozen=True)
class Sighting:
    """A situation in the log, and what it teaches."""

    evidence: Evidence
    healthy: bool  # nothing was wrong, so no lesson should have fired
    lessons: tuple[Lesson, ...]

    @classmethod
    def at(
        cls, record: Record, facts: Iterable[str], lessons: Iterable[Lesson] = (), *, healthy: bool = False
    ) -> "Sighting":
        evidence = Evidence(run=record.run, event=record.id, digest=record.digest, facts=tuple(facts))
        return cls(evidence, healthy, tuple(lessons))

    @property
    def facts(self) -> frozenset[str]:
        return frozenset(self.evidence.facts)


@dataclass(frozen=True)
class Target:
    substrate: str
    hazards: tuple[str, ...]
    family: str

    @classmethod
    async def read(cls, source: Source, gpu: Gpu, contract: Contract, blobs: BlobReader) -> "Target":
        program = Program(source.target, await source.read(blobs), contract)
        return cls(gpu.arch.removesuffix("a"), tuple(hazards_in(program)), family_of(program))

    @property
    def facts(self) -> frozenset[str]:
        names = (self.family, *self.hazards, *groups_of(*self.hazards))
        return frozenset((f"on:{self.substrate}", *(f"source:{name}" for name in names)))


def fault_facts(finding: Finding) -> frozenset[str]:
    witness = finding.witness
    needs = {"layout": witness.layout != "contiguous", "values": witness.values != "as-given", "trials": witness.trials}
    needed = [name for name, holds in needs.items() if holds] or ["sizes"]
    fault = (f"fault:{finding.symptom.kind}", f"mechanism:{finding.symptom.mechanism}")
    return frozenset((*fault, *(f"needs:{name}" for name in needed)))


class _NamedGpu(Model):
    name: str | None = None


class Node(Model):
    """The little of the fleet's facts that lessons depend on."""

    hostname: str | None = None
    fabric: str | None = None
    gpus: tuple[_NamedGpu, ...] | None = None

    @property
    def gpu(self) -> str | None:
        name = next((gpu.name for gpu in self.gpus or () if gpu.name), "")
        return "-".join(re.findall("[a-z0-9]+", name.lower().removeprefix("nvidia")))[:64] or None

    def facts(self, result: CheckResult, names: Iterable[str]) -> frozenset[str]:
        from aegis_knowledge.scrubbing import scrub  # A kernel's run has no use for its many patterns.

        words = list(dict.fromkeys(word.lower() for word in _WORD.findall(scrub(result.evidence, names))))
        on = (f"on:{substrate}" for substrate in (self.fabric, self.gpu) if substrate)
        says = (f"says:{word}" for word in words[:MAX_WORDS])
        return frozenset((*on, f"check:{result.check}", f"status:{result.status}", *says))
