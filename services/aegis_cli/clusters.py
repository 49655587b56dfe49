"""The terminal's side of `aegis cluster`: approval, progress and results."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.text import Text

from aegis.errors import BadInput, CannotCheck
from aegis_cli.journals import recording
from aegis_cli.terminal import complain, show, text
from aegis_fleet.cluster.changes import Changer
from aegis_fleet.cluster.commands import Request, Session, planned, rehearse, roll_out
from aegis_fleet.cluster.objects import Step
from aegis_fleet.cluster.plan import Plan
from aegis_fleet.cluster.preflight import Preflight
from aegis_fleet.cluster.readiness import Outcome
from aegis_fleet.cluster.rendering import as_yaml

__all__ = ["Request", "apply", "plan", "status"]

SHORT_DIGEST_CHARS = 12
_STYLES = {"pass": "green", "fail": "bold red", "unknown": "yellow", "waiting": "yellow"}


def plan(request: Request, *, as_json: bool) -> int:
    with _session("plan", request, as_json=as_json) as session, planned(request, session) as (made, api):
        if not session.problems:
            rehearse(request, session, made, api)
        if session.rehearsal and not as_json:
            sys.stdout.write(as_yaml(made))
            _say(f"{_totals(session.rehearsal)}. To apply it, give --approve {made.digest[:SHORT_DIGEST_CHARS]}")
        return session.finish()


def apply(request: Request, approval: str | None, wait_seconds: int, *, as_json: bool) -> int:
    with _session("apply", request, as_json=as_json) as session, planned(request, session) as (made, api):
        if not session.problems:
            rehearsal = rehearse(request, session, made, api)
            _approve(made, rehearsal, session.notes, approval)
            changer = Changer(api, session.journal, made.digest, rehearsal, force=request.force)
            roll_out(session, made, api, changer, wait_seconds)
            _say(f"Changes made: {len(session.changes)}." + " Run it again to resume." * (session.gate == "unknown"))
        return session.finish()


def status(request: Request, *, as_json: bool) -> int:
    with _session("status", request, as_json=as_json) as session, planned(request, session) as (made, api):
        session.look(made, api)
        return session.finish()


def _approve(made: Plan, rehearsal: Preflight, notes: list[str], approval: str | None) -> None:
    if approval is None and sys.stdin is not None and sys.stdin.isatty():
        _say("\n".join([made.outline, *notes, f"{_totals(rehearsal)}."]))
        if not typer.confirm(f"Apply plan {made.digest[:SHORT_DIGEST_CHARS]}?", err=True):
            raise BadInput("The plan was not approved, and nothing was changed.")
    elif approval is None or len(approval) < SHORT_DIGEST_CHARS:
        raise BadInput(
            f"Nothing was changed. Read `aegis cluster plan`, and give --approve the first {SHORT_DIGEST_CHARS} "
            "or more characters of its digest."
        )
    elif not made.digest.startswith(approval.lower()):
        raise BadInput(
            f"Nothing was changed: {approval} is not this plan's digest. The files, the cluster or its nodes' taints "
            "differ from what was approved. Read `aegis cluster plan` again."
        )


@contextmanager
def _session(command: str, request: Request, *, as_json: bool) -> Iterator[Session]:
    def announce(step: Step, outcome: Outcome) -> None:
        if command == "apply" and outcome.status not in ("blocked", "not-applicable"):
            _say(f"{step}: {outcome.status}: {outcome.detail}", "dim")

    with recording(f"cluster {command}", str(request.file)) as journal:
        session = Session(journal, announce)
        try:
            yield session
        except CannotCheck:
            _report(session, as_json=as_json, with_steps=command != "plan")
            raise
        _report(session, as_json=as_json, with_steps=True)


def _report(session: Session, *, as_json: bool, with_steps: bool) -> None:
    for note in session.notes:
        _say(f"note: {note}", "yellow")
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


def _say(words: str, style: str = "") -> None:
    Console(stderr=True, highlight=False).print(text(words, style), soft_wrap=True)
