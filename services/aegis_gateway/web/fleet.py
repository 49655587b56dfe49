"""Nodes by checks, and a cluster's bring-up: of one run, or the latest word on each."""

import re
from collections.abc import Sequence
from contextlib import suppress

from fastapi import APIRouter

from aegis.blobs import BlobReader
from aegis.checks import CheckResult, Gate, gate
from aegis.errors import Corrupted
from aegis.events import FleetChanged, FleetChecked, FleetInspected, FleetPlanned, FleetStepFinished, StepStatus
from aegis.log import Record, latest
from aegis.model import Model
from aegis.summaries import summary
from aegis_gateway.web.context import Cockpit, TheCockpit, TheMoment

RECENT_RUNS = 100
_UNREACHED = "reach "
# A step of a cluster plan's outline, and the indented actions under it.
_PLANNED_STEP = re.compile(r"^\d+\. (\w+)\n((?: {3}.*\n)*)", re.MULTILINE)

router = APIRouter()


class FleetNode(Model):
    name: str
    about: str
    run: str
    at: str
    gate: Gate | None  # None if it was inspected, and not checked
    results: tuple[CheckResult, ...]


class FleetStep(Model):
    name: str
    status: StepStatus | None  # None until it is tried
    detail: str
    blocked_by: str | None
    actions: tuple[str, ...]


class ClusterNode(Model):
    name: str
    validation: str
    allocatable: dict[str, str]
    taints: tuple[str, ...]


class _Survey(Model):
    nodes: tuple[ClusterNode, ...]


class BringUp(Model):
    run: str
    at: str
    title: str
    steps: tuple[FleetStep, ...]
    nodes: tuple[ClusterNode, ...]


class FleetView(Model):
    nodes: tuple[FleetNode, ...]
    bring_up: BringUp | None
    changes: tuple[str, ...] = ()


@router.get("/fleet")
async def fleet(cockpit: TheCockpit) -> FleetView:
    nodes: dict[str, FleetNode] = {}
    for records in await _newest(cockpit, ("node check", "node configure --apply"), RECENT_RUNS):
        nodes = {node.name: node for node in _nodes(records) if node.results} | nodes
    # A plan tries no step, and so says less than an older apply or status.
    runs = await _newest(cockpit, ("cluster apply", "cluster status"), 1) or await _newest(cockpit, ("cluster",), 1)
    bring_up = await _bring_up(runs[0], cockpit.desk.blobs) if runs else None
    return FleetView(nodes=tuple(nodes[name] for name in sorted(nodes)), bring_up=bring_up)


@router.get("/runs/{run}/fleet")
async def fleet_run(moment: TheMoment) -> FleetView:
    records = moment.records
    changes = tuple(summary(record.event) for record in records if isinstance(record.event, FleetChanged))
    if summary(records[0].event).startswith("cluster "):
        return FleetView(nodes=(), bring_up=await _bring_up(records, moment.blobs), changes=changes)
    return FleetView(nodes=tuple(_nodes(records)), bring_up=None, changes=changes)


async def _newest(cockpit: Cockpit, commands: Sequence[str], limit: int) -> list[list[Record]]:
    listed, runs = await cockpit.desk.views.newest(mode="fleet", starts=commands, offset=0, limit=limit), []
    for row in listed.rows:
        with suppress(Corrupted):  # Its own page says what is wrong with it.
            runs.append(await cockpit.transcripts.records(row.run))
    return runs


def _nodes(records: Sequence[Record]) -> list[FleetNode]:
    about: dict[str, str] = {}
    results: dict[str, dict[str, CheckResult]] = {}
    for record in records:
        match record.event:
            case FleetInspected(subject=name, summary=words):
                about[name] = words
            case FleetChecked(subject=name, results=found):
                results.setdefault(name, {}).update({result.check: result for result in found})
            case FleetStepFinished(step=step, detail=why) if step.startswith(_UNREACHED):
                unreached = CheckResult(check="reach", status="unknown", evidence=why)
                results[step.removeprefix(_UNREACHED)] = {unreached.check: unreached}
    return [
        FleetNode(
            name=name,
            about=about.get(name, ""),
            run=records[0].run,
            at=records[0].at,
            gate=gate(results[name].values()) if name in results else None,
            results=tuple(results.get(name, {}).values()),
        )
        for name in results or about
    ]


async def _bring_up(records: Sequence[Record], blobs: BlobReader) -> BringUp:
    planned, surveyed = latest(records, FleetPlanned), latest(records, FleetInspected)
    outline = (await blobs.get(planned.plan)).decode(errors="replace") if planned else ""
    actions = {name: tuple(map(str.strip, lines.splitlines())) for name, lines in _PLANNED_STEP.findall(outline)}
    tried = {r.event.step: r.event for r in records if isinstance(r.event, FleetStepFinished)}
    survey = _Survey.model_validate_json(await blobs.get(surveyed.facts)) if surveyed else _Survey(nodes=())
    return BringUp(
        run=records[0].run,
        at=records[0].at,
        title=summary(records[0].event),
        steps=tuple(_step(name, tried.get(name), actions.get(name, ())) for name in {**actions, **tried}),
        nodes=survey.nodes,
    )


def _step(name: str, last: FleetStepFinished | None, actions: tuple[str, ...]) -> FleetStep:
    status, detail = (last.status, last.detail) if last else (None, "")
    blocker = detail.removeprefix("by ") if status == "blocked" else None
    return FleetStep(name=name, status=status, detail="" if blocker else detail, blocked_by=blocker, actions=actions)
