"""The terminal's side of `aegis cluster`: approval, progress and results."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.text import Text

from aegis.errors import CannotCheck
from aegis_cli import approval
from aegis_cli.journals import recording
from aegis_cli.terminal import complain, note, show, text
from aegis_fleet.cluster.changes import Changer
from aegis_fleet.cluster.commands import Request, Session, planned, rehearse, roll_out
from aegis_fleet.cluster.objects import Step
from aegis_fleet.cluster.plan import Plan
from aegis_fleet.cluster.preflight import Preflight
from aegis_fleet.cluster.readiness import Outcome
from aegis_fleet.cluster.rendering import as_yaml

__all__ = ["Request", "apply", "plan", "status"]

_STYLES = {"pass": "green", "fail": "bold red", "unknown": "yellow", "waiting": "yellow"}


def plan(request: Request, *, as_json: bool) -> int:
    with _session("plan", request, as_json=as_json) as session, planned(request, session) as (made, api):
        if not session.problems:
            rehearse(request, session, made, api)
        if session.rehearsal and not as_json:
            sys.stdout.write(as_yaml(made))
            note(f"{_totals(session.rehearsal)}. To apply it, give --approve {approval.short(made.digest)}")
        return session.finish()


def apply(request: Request, given: str | None, wait_seconds: int, *, as_json: bool) -> int:
    with _session("apply", request, as_json=as_json) as session, planned(request, session) as (made, api):
        if not session.problems:
            rehearsal = rehearse(request, session, made, api)
            _approve(made, rehearsal, session.notes, given)
            note(f"Applying {made.summary}, for up to {wait_seconds} s. After Ctrl-C, the same command resumes.", "dim")
            changer = Changer(api, session.journal, made.digest, rehearsal, force=request.force)
            roll_out(session, made, api, changer, wait_seconds)
            note(f"Changes made: {len(session.changes)}." + " Run it again to resume." * (session.gate == "unknown"))
        return session.finish()


def status(request: Request, *, as_json: bool) -> int:
    with _session("status", request, as_json=as_json) as session, planned(request, session) as (made, api):
        session.look(made, api)
        return session.finish()


def _approve(made: Plan, rehearsal: Preflight, notes: list[str], given: str | None) -> None:
    if given is None and approval.can_ask():
        note("\n".join([made.outline, *notes, f"{_totals(rehearsal)}."]))
        approval.ask(made.digest, made.summary)
    else:
        approval.check(made.digest, given or "", "aegis cluster plan")


@contextmanager
def _session(command: str, request: Request, *, as_json: bool) -> Iterator[Session]:
    def announce(step: Step, outcome: Outcome) -> None:
        if command == "apply" and outcome.status not in ("blocked", "not-applicable"):
            note(f"{step}: {outcome.status}: {outcome.detail}", "dim")

    with recording(f"cluster {command}", str(request.file)) as journal:
        session = Session(journal, announce)
        try:
            yield session
        except CannotCheck:
            _report(session, as_json=as_json, with_steps=command != "plan")
            raise
        _report(session, as_json=as_json, with_steps=True)


def _report(session: Session, *, as_json: bool, with_steps: bool) -> None:
    for words in session.notes:
        note(f"note: {words}", "yellow")
    if as_json:
        print(json.dumps(_as_json(session)))
    elif with_steps:
        for step, (verdict, detail) in session.steps.items():
            show(Text.assemble(f"{step:<11}", (f"{verdict:<16}", _STYLES.get(verdict, "dim")), text(detail)))
    for problem in session.problems:
        complain(problem)


def _as_json(session: Session) -> dict[str, object]:
    made, changes = session.plan, session.rehearsal.changes if session.rehearsal else {}
    held = next((step for step, outcome in session.steps.items() if not outcome.passed), None)
    return {
        "run": session.journal.run,
        "verdict": session.gate,
        "digest": made and made.digest,
        "steps": [
            {"step": step, "status": verdict, "detail": detail, "blocked_by": held if verdict == "blocked" else None}
            for step, (verdict, detail) in session.steps.items()
        ],
        "objects": [
            {"step": item.step, **item.manifest.ref._asdict(), "change": changes.get(item.manifest)}
            for item in (made.items if made else ())
        ],
        "nodes": [node.model_dump() for node in session.survey.nodes] if session.survey else [],
        "changes": session.changes,
        "problems": session.problems,
        "notes": session.notes,
    }


def _totals(rehearsal: Preflight) -> str:
    counts = Counter(rehearsal.changes.values())
    return f"Objects: {counts['create']} to create, {counts['update']} to update, {counts['none']} unchanged"
