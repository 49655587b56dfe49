"""How a lesson's status changes.

candidate ⇄ verified ─a person→ canonical          a person can reject any, and it stays so
                 └──a counter-example──┴→ review   which only a person ends
"""

from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sa

from aegis.lessons import ANY_SUBSTRATE, MAX_EVIDENCE, MAX_SUPPORT, Evidence, Lesson, Repair
from aegis_knowledge.shelf import RECALLED, Shelf
from aegis_knowledge.situations import Sighting
from aegis_knowledge.tables import LESSONS, POLICY
from aegis_knowledge.verification import Controls


class Learner:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._shelf, self._controls = Shelf(connection), Controls(connection)

    def learn(self, sightings: Sequence[Sighting]) -> None:
        """From one run. What was healthy in it comes first, so that its own lessons are held to that too."""
        for run, facts in dict.fromkeys((each.evidence.run, each.facts) for each in sightings if each.healthy):
            self._healthy(run, facts)
        once = {lesson.id: (lesson, each) for each in reversed(sightings) for lesson in each.lessons}
        for lesson, sighting in reversed(once.values()):
            self._mined(lesson, sighting.evidence)

    def add(self, lessons: Iterable[Lesson]) -> None:
        """Adding never undoes a decision made here. New wording replaces the old, unless only the old was promoted."""
        for lesson in lessons:
            held = self._shelf.get(lesson.id) or lesson
            decided = held if held.status in ("canonical", "review", "rejected") else lesson
            worded = held if held.status == "canonical" != lesson.status else lesson
            evidence = _together(held, lesson.evidence)
            merged = worded.but(support=max(held.support, lesson.support), gain=held.gain or lesson.gain)
            self._settle(merged.but(status=decided.status, reason=decided.reason, evidence=evidence))

    def promote(self, lesson: Lesson) -> None:
        """The event holds the whole lesson, so it stands even if a later Aegis no longer mines it."""
        self._settle((self._shelf.get(lesson.id) or lesson).but(status="canonical", reason=""))

    def reject(self, lesson: Lesson, reason: str) -> None:
        self._shelf.put((self._shelf.get(lesson.id) or lesson).but(status="rejected", reason=reason))

    def use_controls(self, name: str, runs: Collection[str]) -> None:
        self._controls.use(name, runs)
        for lesson in self._shelf.where(LESSONS.c.status.in_(("candidate", *RECALLED))):
            self._settle(lesson)

    def raise_floor(self, floor: int) -> None:
        self._connection.execute(POLICY.update().where(POLICY.c.floor < floor).values(floor=floor))

    def _healthy(self, run: str, facts: frozenset[str]) -> None:
        self._controls.remember(run, facts)
        for lesson in self._shelf.firing(facts):
            self._shelf.put(lesson.but(status="review", reason=f"It later fired on run {run}, which was healthy."))
        substrates = [ANY_SUBSTRATE, *(fact.removeprefix("on:") for fact in facts if fact.startswith("on:"))]
        for lesson in self._shelf.where(LESSONS.c.waiting == sa.true(), LESSONS.c.substrate.in_(substrates)):
            self._settle(lesson)

    def _mined(self, lesson: Lesson, evidence: Evidence) -> None:
        held = self._shelf.get(lesson.id) or lesson
        if held.gain and lesson.gain:
            held = held.but(gain=(held.gain * held.support + lesson.gain) / (held.support + 1))
        held = held.but(support=min(held.support + 1, MAX_SUPPORT), evidence=_together(held, [evidence]))
        if isinstance(action := lesson.action, Repair):
            opposite = self._shelf.get(lesson.but(action=action.model_copy(update={"avoid": not action.avoid})).id)
            if opposite and opposite.status in RECALLED:
                reason = f"In run {evidence.run} the gate {'refused' if action.avoid else 'accepted'} this repair."
                self._shelf.put(opposite.but(status="review", reason=reason))
                if held.status != "rejected":
                    held = held.but(status="review", reason=f"It contradicts lesson {opposite.id}.")
        self._settle(held)

    def _settle(self, lesson: Lesson) -> None:
        if lesson.status in ("review", "rejected"):
            self._shelf.put(lesson)
        elif (objection := self._controls.verify(lesson)) is None:
            self._shelf.put(lesson.but(status="canonical" if lesson.status == "canonical" else "verified", reason=""))
        elif lesson.status != "canonical":
            self._shelf.put(lesson.but(status="candidate", reason=objection.reason), waiting=objection.waiting)
        else:  # It was verified where it was promoted, so only a contradiction takes that away.
            self._shelf.put(lesson if objection.waiting else lesson.but(status="review", reason=objection.reason))


def _together(held: Lesson, new: Iterable[Evidence]) -> tuple[Evidence, ...]:
    """Evidence that does not fire is kept only while there is no other, to say what it lacks."""
    offered = (*held.evidence, *new)
    first: dict[str, Evidence] = {}
    for evidence in [each for each in offered if held.fires_on(each.facts)] or offered:
        first.setdefault(evidence.digest, evidence)
    return tuple(first.values())[:MAX_EVIDENCE]
