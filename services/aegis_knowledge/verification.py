"""A lesson must fire on its own evidence, and on no healthy run of the control set."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from aegis.lessons import ANY_SUBSTRATE, Lesson
from aegis.model import sha256
from aegis_knowledge.shelf import insert_new
from aegis_knowledge.tables import ALL_HEALTHY, CONTROLS, HEALTHY_FACTS, HEALTHY_RUNS, POLICY

# For each action, the kinds of fact that hold when a service asks for it, and the one that its trigger must have.
# A healthy run has no fault and no failed check, so the control set alone would pass a remedy for everything.
_ASKED_WITH = {
    "probe": (("source",), "source"),
    "prior": (("source", "goal"), "goal"),
    "repair": (("source", "fault", "mechanism", "needs"), "fault"),
    "remedy": (("check", "status", "says"), "check"),
}


@dataclass(frozen=True)
class Objection:
    reason: str
    waiting: bool = False  # nothing speaks against it, but nothing could have


def unattributed(lesson: Lesson) -> str | None:
    if not lesson.evidence:
        return "It has no evidence."
    for evidence in lesson.evidence:
        if not lesson.fires_on(evidence.facts):
            missing = set(lesson.conditions) - {*evidence.facts, f"on:{ANY_SUBSTRATE}"}
            return f"It does not fire on its own evidence: run {evidence.run} lacks {', '.join(sorted(missing))}."
    return None


def misdirected(lesson: Lesson) -> str | None:
    action = lesson.action.kind
    (known, needed), kinds = _ASKED_WITH[action], {fact.partition(":")[0] for fact in lesson.trigger}
    if never := sorted(kinds - {"on", *known}):
        return f"It could never be recalled: no `{never[0]}:` fact is known when a {action} is asked for."
    return None if needed in kinds else f"It is too broad: the trigger of a {action} needs a `{needed}:` fact."


class Controls:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self.name: str = connection.execute(sa.select(POLICY.c.controls)).scalar_one()

    def verify(self, lesson: Lesson) -> Objection | None:
        if reason := unattributed(lesson) or misdirected(lesson):
            return Objection(reason)
        if run := self._run_with(lesson.conditions):
            return Objection(f"It is too broad: it fires on run {run}, a healthy one in the control set {self.name!r}.")
        if not self._run_with(lesson.conditions[:1]):
            return Objection(f"The control set {self.name!r} has no run on {lesson.substrate} yet.", waiting=True)
        return None

    def remember(self, run: str, facts: Iterable[str]) -> None:
        holding = sorted({*facts, f"on:{ANY_SUBSTRATE}"})
        situation = sha256(" ".join(holding))[:20]
        if insert_new(self._connection, HEALTHY_RUNS, [{"situation": situation, "run": run}]):
            insert_new(self._connection, HEALTHY_FACTS, [{"fact": fact, "situation": situation} for fact in holding])

    def use(self, name: str, runs: Collection[str]) -> None:
        """With no runs, the set stays as it was last named."""
        if runs:
            self._connection.execute(CONTROLS.delete().where(CONTROLS.c.name == name))
            insert_new(self._connection, CONTROLS, [{"name": name, "run": run} for run in runs])
        self._connection.execute(POLICY.update().values(controls=name))
        self.name = name

    def runs_of(self, name: str) -> list[str]:
        every = sa.select(HEALTHY_RUNS.c.run).distinct()
        named = sa.select(CONTROLS.c.run).where(CONTROLS.c.name == name)
        return sorted(self._connection.scalars(every if name == ALL_HEALTHY else named))

    def _run_with(self, facts: Collection[str]) -> str | None:
        situations = sa.select(HEALTHY_FACTS.c.situation).where(HEALTHY_FACTS.c.fact.in_(facts))
        situations = situations.group_by(HEALTHY_FACTS.c.situation).having(sa.func.count() == len(set(facts)))
        runs = sa.select(sa.func.min(HEALTHY_RUNS.c.run)).where(HEALTHY_RUNS.c.situation.in_(situations))
        if self.name != ALL_HEALTHY:
            runs = runs.where(HEALTHY_RUNS.c.run.in_(sa.select(CONTROLS.c.run).where(CONTROLS.c.name == self.name)))
        found: str | None = self._connection.scalar(runs)
        return found
