"""What `aegis node` does. Each function returns its exit code."""

import json
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from aegis.checks import CheckResult, gate
from aegis.documents import did_you_mean
from aegis.errors import BadInput
from aegis.summaries import plural
from aegis_cli import node_rendering
from aegis_cli.journals import recording
from aegis_cli.remedies import with_lessons
from aegis_cli.terminal import complain, note, show, waiting
from aegis_fleet import collective, nodes
from aegis_fleet.captures import save_capture
from aegis_fleet.checks import CHECKS
from aegis_fleet.facts import Collective
from aegis_fleet.inventory import NAME, Inventory, read_inventory
from aegis_fleet.journal import Journal
from aegis_fleet.nccl import Diagnosis, diagnose, read_logs
from aegis_fleet.profiles import read_profile
from aegis_fleet.reports import NodeReport
from aegis_fleet.transport import local_host


@dataclass(frozen=True)
class Scope:
    """The nodes that a command is about: captured trees if there are any, and otherwise the inventory's hosts."""

    subject: str
    inventory: Inventory
    roots: Mapping[str, Path]

    @classmethod
    def of(
        cls,
        file: Path | None,
        roots: Sequence[Path] | None,
        profile_file: Path | None,
        name: str | None,
        waive: Sequence[str] | None = None,
    ) -> Self:
        roots = roots or ()
        waive = [check for given in waive or () for check in given.split(",")]
        if file and roots:
            raise BadInput("Give --inventory or --root, not both.")
        if name is not None and (file or len(roots) > 1 or not re.fullmatch(NAME, name)):
            raise BadInput("--name is for one node, and takes letters, digits, dots, dashes and underscores.")
        for check in waive:
            if check not in CHECKS:
                raise BadInput(f"--waive: no check is called {check!r}. {did_you_mean(check, CHECKS)}")
        here = name or socket.gethostname()
        inventory = read_inventory(file) if file else Inventory.model_construct(hosts={here: local_host()})
        profile = read_profile(profile_file) if profile_file else inventory.profile
        profile = profile.model_copy(update={"waive": (*profile.waive, *waive)})
        trees = {name or root.resolve().name or "root": root for root in roots}
        if len(trees) < len(roots):
            raise BadInput("Each --root is named after its folder, and two of these have the same name.")
        return cls(str(file or " ".join(trees) or here), inventory.model_copy(update={"profile": profile}), trees)

    def survey(self, journal: Journal) -> nodes.Survey:
        with waiting(f"Reading {plural(len(self.roots or self.inventory.hosts), 'node')}"):
            if self.roots:
                return nodes.survey_trees(self.roots, self.inventory.profile, journal)
            return nodes.survey_hosts(self.inventory, journal)

    def all_reduce(self, survey: nodes.Survey, journal: Journal) -> Collective:
        with waiting(f"Running the all-reduce, for up to {collective.LAUNCH_SECONDS:g} s"):
            return collective.all_reduce(self.inventory, survey, journal)


def inspect(scope: Scope, save: Path | None, *, as_json: bool) -> int:
    for name in scope.roots or scope.inventory.hosts:
        if save and (save / name).exists():
            raise BadInput(f"{save / name} already exists. Save to a new folder.")
    with recording("node inspect", scope.subject) as journal:
        survey = scope.survey(journal)
        for name, facts in survey.facts.items():
            if save:
                save_capture(survey.captures[name], save / name)
            if as_json:
                rails = None if facts.ports is None else [port.name for port in facts.rails]
                print(json.dumps({"run": journal.run, "node": name, "rails": rails, **facts.model_dump(mode="json")}))
            else:
                show(node_rendering.facts_of(name, facts))
        for problem in survey.unreachable.values():
            complain(problem)
        return journal.finish("unknown" if survey.unreachable else "pass", f"{plural(len(survey.facts), 'node')} read")


def check(scope: Scope, logs: Sequence[Path], *, all_reduce: bool, as_json: bool) -> int:
    if all_reduce and (logs or scope.roots):
        raise BadInput("--all-reduce needs running nodes, and cannot go with --root or --nccl-log.")
    with recording("node check", scope.subject) as journal:
        done = collective.from_log(_diagnosed(logs, journal), scope.inventory.profile) if logs else None
        survey = scope.survey(journal)
        done = scope.all_reduce(survey, journal) if all_reduce else done
        reports = with_lessons(nodes.check_nodes(survey, scope.inventory.profile, done, journal), journal)
        for report in reports:
            if as_json:
                print(report.model_dump_json())
            else:
                show(node_rendering.report_of(report, brief=len(reports) > 1))
        note(node_rendering.summary_of(reports, journal.run))
        return _finish(reports, journal)


def diagnose_logs(jobs: Sequence[Sequence[Path]], *, as_json: bool) -> int:
    """A log that cannot be read does not keep the others from being read."""
    results, unreadable = [], False
    with recording("nccl", " ".join(str(log) for logs in jobs for log in logs)) as journal:
        for logs in jobs:
            name = " ".join(map(str, logs))
            try:
                found = _diagnosed(logs, journal)
            except BadInput as error:
                complain(str(error))
                unreadable = True
                continue
            results.append(CheckResult(check="transport", status=found.gate, evidence=found.cause, remedy=found.fix))
            journal.checked(name, results[-1:])
            if as_json:
                print(json.dumps({"run": journal.run, "log": name, **found.model_dump(mode="json")}))
            else:
                show(node_rendering.diagnosis_of(name, found))
        if unreadable:
            return journal.finish("unknown", "A log could not be read.", BadInput.exit_code)
        return journal.finish(gate(results))


def _diagnosed(logs: Sequence[Path], journal: Journal) -> Diagnosis:
    with waiting(f"Reading {'standard input' if Path('-') in logs else plural(len(logs), 'log')}"):
        found = diagnose(read_logs(logs))
    journal.inspected(" ".join(map(str, logs)), found.cause, found)
    return found


def _finish(reports: Sequence[NodeReport], journal: Journal) -> int:
    passed = sum(report.verdict == "pass" for report in reports)
    results = (result for report in reports for result in report.checks)
    return journal.finish(gate(results), f"{passed} of {plural(len(reports), 'node')} passed")
