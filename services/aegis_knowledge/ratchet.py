"""Holds lessons to three things: retrievable, actionable and attributed. The count that passes may never fall."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from aegis.lessons import Evidence, Lesson, Prior, Query, Remedy, Repair
from aegis.log import Record
from aegis.model import Model
from aegis_knowledge.library import Library
from aegis_knowledge.verification import misdirected, unattributed


@dataclass(frozen=True)
class Abilities:
    """The names that the other services answer to."""

    rules: Collection[str]
    generators: Collection[str]
    checks: Collection[str]


class Fault(Model):
    lesson: str
    title: str
    problem: str


class Ratchet(Model):
    checked: int
    sound: int  # the canonical lessons with no fault
    floor: int
    faults: tuple[Fault, ...]

    @property
    def holds(self) -> bool:
        return not self.faults and self.sound >= self.floor


async def ratchet(library: Library, lessons: Sequence[Lesson], floor: int, abilities: Abilities) -> Ratchet:
    faults, sound = [], 0
    for lesson in lessons:
        problem = (
            _not_actionable(lesson, abilities)
            or await _not_attributed(library, lesson)
            or await _not_retrievable(library, lesson)
        )
        faults += [Fault(lesson=lesson.id, title=lesson.title, problem=problem)] if problem else []
        sound += not problem and lesson.status == "canonical"
    return Ratchet(checked=len(lessons), sound=sound, floor=floor, faults=tuple(faults))


def _not_actionable(lesson: Lesson, abilities: Abilities) -> str | None:
    checks = [fact.removeprefix("check:") for fact in lesson.trigger if fact.startswith("check:")]
    match lesson.action:
        case Repair(rule=rule) if rule not in abilities.rules:
            return f"Not actionable. No repair rule that a lesson can move is called {rule!r}."
        case Prior(generator=generator) if generator not in abilities.generators:
            return f"Not actionable. There is no generator called {generator!r}."
        case Remedy() if unknown := [check for check in checks if check not in abilities.checks]:
            return f"Not actionable. There is no node check called {unknown[0]!r}."
    return None


async def _not_attributed(library: Library, lesson: Lesson) -> str | None:
    if reason := unattributed(lesson):
        return f"Not attributed. {reason}"
    for evidence in lesson.evidence:
        if not (evidence.imported or await _is_in_log(library, evidence)):
            return f"Not attributed. The log no longer holds event {evidence.event} of run {evidence.run}."
    return None


async def _is_in_log(library: Library, evidence: Evidence) -> bool:
    entries = library.store.log.replay(evidence.run)
    return evidence.digest in [entry.digest async for entry in entries if isinstance(entry, Record)]


async def _not_retrievable(library: Library, lesson: Lesson) -> str | None:
    if reason := misdirected(lesson):
        return f"Not retrievable. {reason}"
    if not await library.search(Query.of(words=lesson.title[:200].rpartition(" ")[0], id_prefix=lesson.id)):
        return "Not retrievable. A search for its title does not find it."
    if lesson.status == "canonical":
        (hints,) = await library.recall([lesson.evidence[0].facts], [lesson.action.kind])
        if lesson.id not in (hint.id for hint in hints):
            return f"Not retrievable. On its own evidence, {len(hints)} other lessons are recalled, and it is not."
    return None
