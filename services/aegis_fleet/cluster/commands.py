"""plan, apply and status, without their terminal."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from aegis.checks import Gate
from aegis.errors import CannotCheck, Unavailable
from aegis_fleet.cluster import review
from aegis_fleet.cluster.api import Api
from aegis_fleet.cluster.changes import Changer
from aegis_fleet.cluster.inputs import read_inputs
from aegis_fleet.cluster.inventory import find_members
from aegis_fleet.cluster.kubeconfig import choose_context
from aegis_fleet.cluster.objects import Step, new
from aegis_fleet.cluster.plan import Plan, check_offline, make_plan
from aegis_fleet.cluster.preflight import Preflight, preflight
from aegis_fleet.cluster.readiness import Outcome, some
from aegis_fleet.cluster.steps import Look, blocked_after
from aegis_fleet.cluster.survey import Survey
from aegis_fleet.journal import Journal

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 5.0


@dataclass(frozen=True)
class Request:
    file: Path
    kubeconfig: Path | None
    context: str | None
    force: bool = False


@dataclass
class Session:
    """What a command has found so far. Each finding is in the log before it is here."""

    journal: Journal
    announce: Callable[[Step, Outcome], None]
    plan: Plan | None = None
    rehearsal: Preflight | None = None
    steps: dict[Step, Outcome] = field(default_factory=dict)
    survey: Survey | None = None
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)

    @property
    def gate(self) -> Gate:
        if self.problems or any(outcome.status == "fail" for outcome in self.steps.values()):
            return "fail"
        if self.plan and not self.plan.inputs.inventory.verified:  # Such a plan leaves out the jobs.
            return "unknown"
        return "pass" if all(outcome.passed for outcome in self.steps.values()) else "unknown"

    def finish(self) -> int:
        held = [f"{step}: {outcome.detail}" for step, outcome in self.steps.items() if not outcome.passed]
        return self.journal.finish(self.gate, " ".join(self.problems or held[:1]))

    def record(self, steps: Iterable[tuple[Step, Outcome]]) -> None:
        for step, outcome in steps:
            if self.steps.get(step) != outcome:
                self.journal.step(step, *outcome)
                self.steps[step] = outcome
                self.announce(step, outcome)

    def look(self, plan: Plan, api: Api, changer: Changer | None = None) -> None:
        look = Look(plan, api, changer)
        self._record_survey(plan, look.survey())
        self.record(look.steps())
        self._record_survey(plan, look.survey())

    def _record_survey(self, plan: Plan, survey: Survey) -> None:
        if survey != self.survey:
            valid = sum(node.validation == "valid" for node in survey.nodes)
            self.journal.inspected(plan.server, f"{len(survey.nodes)} nodes found, {valid} validated", survey)
            self.survey = survey


@contextmanager
def planned(request: Request, session: Session) -> Iterator[tuple[Plan, Api]]:
    """Reads the files, then the cluster. Nothing is changed."""
    inputs = read_inputs(request.file)
    check_offline(inputs)
    context = choose_context(request.kubeconfig or inputs.kubeconfig, request.context or inputs.spec.context)
    try:
        with closing(Api(context)) as api:
            members, _ = find_members(inputs.inventory, list(api.every("v1", "nodes")))
            plan = session.plan = make_plan(inputs, api, members)
            session.journal.planned(plan.summary, plan.outline)
            session.problems += review.problems(plan)
            session.notes += review.notes(plan)
            yield plan, api
    except CannotCheck as error:
        session.record([("reachable", Outcome("unknown", str(error))), *blocked_after("reachable")])
        raise


def rehearse(request: Request, session: Session, plan: Plan, api: Api) -> Preflight:
    result = session.rehearsal = preflight(plan, api, force=request.force)
    for node in list(api.every("v1", "nodes"))[:1]:  # Finds out now if this user may not label nodes.
        api.merge(new("v1", "Node", node["metadata"]["name"]), {}, dry_run=True)
    session.notes += result.warnings
    if result.untried:
        untried = some(str(each.ref) for each in result.untried)
        session.notes.append(f"The server can try these only after earlier changes: {untried}.")
    return result


def roll_out(session: Session, plan: Plan, api: Api, changer: Changer, wait_seconds: float) -> None:
    """Looks until nothing more can come of waiting. A server that stops answering is waited for too."""
    session.journal.planned(plan.summary, plan.outline, approved=True)
    session.changes = changer.made
    deadline, pause = time.monotonic() + wait_seconds, FIRST_PAUSE_SECONDS
    while True:
        before = dict(session.steps)
        try:
            session.look(plan, api, changer)
            if not any(outcome.status == "waiting" for outcome in session.steps.values()):
                return
        except Unavailable as error:
            session.record([("reachable", Outcome("waiting", str(error))), *blocked_after("reachable")])
        if (left := deadline - time.monotonic()) <= 0:
            return
        pause = min(pause * 1.5, LONGEST_PAUSE_SECONDS) if session.steps == before else FIRST_PAUSE_SECONDS
        time.sleep(min(pause, left))
