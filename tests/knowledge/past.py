"""Runs written straight into a log, as the services would have left them."""

from aegis.cases import LAYOUTS, VALUES, Argument, Axis, Contract
from aegis.checks import CheckResult
from aegis.coverage import Coverage
from aegis.events import (
    AttackFinished,
    Briefed,
    FleetChanged,
    FleetChecked,
    FleetInspected,
    FleetRequested,
    PatchProposed,
    PatchRejected,
    PatchVerified,
    RunEnded,
    RunRequested,
    SearchFinished,
)
from aegis.findings import Finding
from aegis.hardware import gpu_for
from aegis.lessons import Evidence, Lesson, Probe
from aegis.log import Record
from aegis.log.ids import END_ID, FLEET_REQUEST_ID, REQUEST_ID, new_run_id
from aegis.observations import Outcome, Site, Symptom
from aegis.sources import Source
from aegis.tuning import Budget, Gain, Spent, Step, Tuning
from aegis_fleet.facts import Facts
from targets import DOUBLE, UNMASKED_STORE, edited

UNMASKED = edited(DOUBLE, UNMASKED_STORE)
CONTRACT = Contract(
    axes=(Axis(name="n", default=64, span=(1, 1025, 1)),),
    arguments=(Argument(name="x", layouts=LAYOUTS, values=VALUES),),
)
FINDING = Finding.of(
    Outcome(
        case=CONTRACT.smallest(),
        symptoms=(
            Symptom(
                kind="oob-write", mechanism="outside-tensor", site=Site(file="t.py", function="k", line=1), message=""
            ),
        ),
    )
)
FAULT = {"fault:oob-write", "mechanism:outside-tensor", "needs:sizes"}


def by_hand(*trigger, facts=None, **fields):
    """A lesson whose evidence has these facts, or else just those that it needs."""
    seen = Evidence(
        run="elsewhere", event="red.result.1", digest="0" * 64, facts=facts or ("on:sm_90", *trigger), imported=True
    )
    usual = {"title": "Try small sizes", "layer": "L0", "substrate": "sm_90", "framework": "triton", "subject": "race"}
    return Lesson(**usual | {"trigger": trigger, "action": Probe(size="smallest"), "evidence": (seen,)} | fields)


class Past:
    def __init__(self, store):
        self.store = store

    async def check(self, text, *findings, arch="sm_90", doubts=()):
        return await self._write(await self._attack(text, findings, arch, doubts))

    async def heal(self, arch="sm_90", accepted="masks", refused=None):
        events, nothing = await self._attack(UNMASKED, [FINDING], arch), await self.store.blobs.put(b"")
        proposal = PatchProposed(round=1, source=await self._source(DOUBLE), repairs=(), rules=(accepted,))
        if refused:
            tried = proposal.model_copy(update={"rules": (refused,)})
            events.append(PatchRejected(proposal=tried, stage="witness", reason=""))
        covered = Coverage(properties={})
        events.append(
            PatchVerified(proposal=proposal, patch=nothing, evidence=nothing, coverage=covered, fresh_cases=1)
        )
        return await self._write(events)

    async def tune(self, generator=None, value=1.5):
        gain = Gain(value=value, low=value - 0.1, high=value + 0.1, confidence=0.95, rounds=9) if generator else None
        steps = (
            [Step(trial=1, generator=generator, layer="launch", change="", gain=gain, confirmed=True)] if gain else []
        )
        spending = {"budget": Budget(seconds=1, trials=9), "spent": Spent(), "stopped": "exhausted"}
        tuning = Tuning(subject="t.py", floor=1.01, lineage=steps, gain=gain, **spending)
        return await self._write(
            [*await self._attack(DOUBLE, [], "sm_90", device="cuda"), SearchFinished(tuning=tuning)]
        )

    async def node(self, fabric, *steps, name="node"):
        """Each step is a check's status and evidence, or the text of a change."""
        facts = await self.store.blobs.put(Facts(hostname=name, fabric=fabric).model_dump_json().encode())
        events = [FleetRequested(command="node check", subject=name)]
        events.append(FleetInspected(subject=name, summary="", kind="Facts", facts=facts))
        for step in steps:
            if isinstance(step, str):
                events.append(FleetChanged(subject=name, summary=step, plan=facts))
            else:
                result = CheckResult(check="hugepages", status=step[0], evidence=step[1])
                events.append(FleetChecked(subject=name, results=(result,)))
        return await self._write(events, FLEET_REQUEST_ID)

    async def _source(self, text):
        return await Source.store("t.py", {"t.py": text.encode()}, self.store.blobs)

    async def _attack(self, text, findings, arch, doubts=(), device="cpu"):
        coverage, outcomes = Coverage(properties={}, doubts=doubts), await self.store.blobs.put(b"")
        return [
            RunRequested(mode="heal", path="/t.py", source=await self._source(text), budget_seconds=1),
            Briefed(gpu=gpu_for(arch), device=device, contract=CONTRACT, environment={}),
            AttackFinished(findings=tuple(findings), coverage=coverage, outcomes=outcomes),
        ]

    async def _write(self, events, first=REQUEST_ID):
        run, last = new_run_id(), None
        for number, event in enumerate(events):
            event_id = f"{event.authors[0]}.{event.topic}.{number}" if last else first
            last = await self.store.log.append(Record.of(run, event_id, event, last))
        await self.store.log.append(Record.of(run, END_ID, RunEnded(verdict="clean", seal=""), last))
        return run
