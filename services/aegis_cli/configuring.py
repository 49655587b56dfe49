"""`aegis node configure`. Each function returns its exit code."""

import json

from aegis.checks import Gate, gate
from aegis.errors import BadInput
from aegis.summaries import plural
from aegis_cli import approval, node_rendering
from aegis_cli.journals import recording
from aegis_cli.nodes import Scope
from aegis_cli.remedies import with_lessons
from aegis_cli.terminal import note, show, text, waiting
from aegis_fleet.checks import Criteria, judge
from aegis_fleet.configure.plans import Outcome, Plan, apply_plan, make_plan
from aegis_fleet.nodes import Survey, check_nodes
from aegis_fleet.reports import NodeReport


def show_plan(scope: Scope, *, as_json: bool) -> int:
    with recording("node configure", scope.subject) as journal:
        plan = _planned(scope, scope.survey(journal))
        journal.planned(plan.summary, plan.text)
        refusals = {name: host.refusal for name, host in plan.hosts.items() if host.refusal}
        for name, reason in refusals.items():
            journal.step(f"enable the rails of {name}", "blocked", reason)
        if as_json:
            for name, host in plan.hosts.items():
                changes = [{"title": step.title, **step.model_dump()} for step in host.changes]
                about = {"run": journal.run, "node": name, "digest": plan.digest}
                print(json.dumps({**about, "changes": changes, "refusal": host.refusal}))
        else:
            _print(plan)
            if plan.size:
                show(text(f"{plan.summary}. To make them, add --apply --approve {approval.short(plan.digest)}"))
        if refusals:
            return journal.finish("fail", f"the rails of {plural(len(refusals), 'host')} are refused")
        return journal.finish("unknown" if plan.size else "pass", f"{plan.summary}, not applied", exit_code=0)


def apply(scope: Scope, given: str | None, *, all_reduce: bool, as_json: bool) -> int:
    with recording("node configure --apply", scope.subject) as journal:
        inventory, survey = scope.inventory, scope.survey(journal)
        plan = _planned(scope, survey)
        if plan.size:
            _approve(plan, given, as_json=as_json)
        journal.planned(plan.summary, plan.text, approved=True)
        if plan.size:  # So that the log shows what the changes mended.
            criteria = Criteria(profile=inventory.profile, nodes=tuple(survey.names))
            for name, results in judge(survey.facts, criteria).items():
                journal.checked(name, results)
        with waiting(f"Making {plan.summary}"):
            survey, outcomes = apply_plan(plan, survey, journal)
        done = scope.all_reduce(survey, journal) if all_reduce else None
        reports = with_lessons(check_nodes(survey, inventory.profile, done, journal), journal)
        for report in reports:
            outcome = outcomes[report.node]
            if as_json:
                print(json.dumps({**report.model_dump(mode="json"), "digest": plan.digest, **outcome.model_dump()}))
            else:
                _tell(report, outcome)
        note(node_rendering.summary_of(reports, journal.run))
        stopped = any(outcome.failure or outcome.refusal for outcome in outcomes.values())
        verdict: Gate = "fail" if stopped else gate(result for report in reports for result in report.checks)
        return journal.finish(verdict, f"made {plural(sum(len(o.changed) for o in outcomes.values()), 'change')}")


def _planned(scope: Scope, survey: Survey) -> Plan:
    with waiting("Finding what each host lacks"):
        return make_plan(scope.inventory, survey)


def _approve(plan: Plan, given: str | None, *, as_json: bool) -> None:
    if given is not None:
        approval.check(plan.digest, given, "aegis node configure")
        return
    if not as_json:
        _print(plan)
    if as_json or not approval.can_ask():
        flag = f"--approve {approval.short(plan.digest)}"
        raise BadInput(f"Nothing was changed, since there is no terminal to ask. To approve the plan, add {flag}")
    approval.ask(plan.digest, plan.summary)


def _print(plan: Plan) -> None:
    show(text(plan.text.rstrip()))
    for name, host in plan.hosts.items():
        if host.refusal:
            show(text(f"{name}: as things stand, its rails are REFUSED: {host.refusal}.", "bold red"))


def _tell(report: NodeReport, outcome: Outcome) -> None:
    name = report.node
    for title in outcome.changed or ["nothing changed"]:
        show(text(f"{name}: {title}"))
    if outcome.failure:
        show(text(f"{name}: FAILED: {outcome.failure}", "bold red"))
    if outcome.refusal:
        show(text(f"{name}: its rails are REFUSED: {outcome.refusal}.", "bold red"))
    if outcome.reboot:
        show(text(f"{name}: a REBOOT is due: {'; '.join(outcome.reboot)}.", "bold yellow"))
    show(node_rendering.report_of(report, brief=True))
