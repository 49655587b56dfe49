"""Joins the fleet to the lessons: what mended a check before is added to its remedy."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import closing

from aegis.checks import CheckResult
from aegis.errors import AegisError
from aegis.events import LessonsRecalled
from aegis.lessons import Hint, Remedy
from aegis.settings import load_settings
from aegis.store import open_store
from aegis_cli.terminal import complain
from aegis_fleet.journal import Journal
from aegis_fleet.reports import NodeReport
from aegis_knowledge.library import Library
from aegis_knowledge.mining.nodes import checks_in

Recalled = Mapping[tuple[str, str], Sequence[Hint]]  # by node and check


def with_lessons(reports: Sequence[NodeReport], journal: Journal) -> Sequence[NodeReport]:
    if all(report.verdict == "pass" for report in reports):
        return reports
    try:
        recalled = asyncio.run(_recall(journal.run))
    except AegisError as error:  # The verdict does not depend on them.
        complain(f"No lessons were recalled. {error}")
        return reports
    if used := _distinct(*recalled.values()):
        journal.append(LessonsRecalled(hints=used))
    return [_advised(report, recalled) for report in reports]


async def _recall(run: str) -> Recalled:
    settings = load_settings()
    async with open_store(settings) as store:
        checks = await checks_in(await store.log.read(run), store.blobs)
        last = {(each.subject, each.result.check): each for each in checks}
        blocking = {key: each.sighting.facts for key, each in last.items() if each.result.blocks}
        with closing(Library(store, settings)) as library:
            return dict(zip(blocking, await library.recall(blocking.values(), ["remedy"]), strict=True))


def _advised(report: NodeReport, recalled: Recalled) -> NodeReport:
    hints = [recalled.get((report.node, result.check), ()) for result in report.checks]
    return report.model_copy(update={"checks": tuple(map(_added, report.checks, hints)), "lessons": _distinct(*hints)})


def _added(result: CheckResult, hints: Sequence[Hint]) -> CheckResult:
    advice = [f"Lesson {hint.id}: {hint.action.text}" for hint in hints if isinstance(hint.action, Remedy)]
    return result.model_copy(update={"remedy": " ".join([result.remedy, *advice]).strip()})


def _distinct(*groups: Sequence[Hint]) -> tuple[Hint, ...]:
    return tuple({hint.id: hint for hints in groups for hint in hints}.values())
