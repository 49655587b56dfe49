"""Blue between a scripted sandbox and a scripted verifier, over a real log."""

import asyncio
import secrets
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from aegis import events, findings
from aegis.blobs import FileBlobs
from aegis.cases import Axis, Case, Contract
from aegis.coverage import coverage
from aegis.hardware import gpu_for
from aegis.jobs import Executed, Fetch, Fetched, Job, Lap, Screen, Screened, Timed
from aegis.log.sqlite import SqliteLog
from aegis.observations import Outcome
from aegis.runtime import Service
from aegis.runtime.driver import Driver
from aegis.sources import Source
from aegis_blue import service as blue
from blue.scenes import TARGET, Stage, edited, source, tensor

BROKEN = source("""
    @triton.jit
    def kernel(x_ptr, n, BLOCK: tl.constexpr):
        start = tl.program_id(0) * BLOCK
        offs = start + tl.arange(0, BLOCK)
        tl.store(x_ptr + offs, 0.0)

    def candidate(x):
        kernel[(triton.cdiv(n, 64),)](x, n, BLOCK=64)
""")
HEALED = edited(BROKEN, ("0.0)", "0.0, mask=offs < n)"))
CONTRACT = Contract(axes=(Axis(name="n", default=64, span=(1, 2**27, 1)),), arguments=())


@dataclass
class World:
    """Every service but blue. A source passes if its store is masked and its grid rounds up."""

    blobs: FileBlobs
    folder: Path
    text: str = BROKEN
    device: str = "cpu"
    rejections: int = 0
    split_microseconds: float = 50.0
    fault: dict = field(default_factory=dict)  # turns the symptom into one that no edit cures
    proposed: list[str] = field(default_factory=list)
    reason: str = ""
    provider: object = None

    def outcome(self, text, case):
        stage, n, short = Stage(text), case.dims["n"], "//" in text
        symptoms = [stage.symptom("uninitialized", "def kernel")] if short else []
        if not short and ("mask=" not in text or self.fault):
            symptoms = [stage.symptom("oob-write", "tl.store(").model_copy(update=self.fault)]
        launch = stage.launch([n // 64 if short else -(-n // 64)], x_ptr=tensor(n), n=n, BLOCK=64)
        return Outcome(case=case, symptoms=tuple(symptoms), launches=(launch,))

    async def read(self, stored):
        return (await stored.read(self.blobs))[TARGET].decode()

    async def brief(self, run, _):
        return events.Briefed(gpu=gpu_for("sm_90"), device=self.device, contract=CONTRACT, environment={})

    async def recall(self, run, _):
        return events.LessonsRecalled(hints=())

    async def attack(self, run, _):
        outcomes = tuple(self.outcome(self.text, Case(dims={"n": n})) for n in (1, 100))
        stored = await self.blobs.put(Executed(outcomes=outcomes).model_dump_json().encode())
        found = tuple(findings.findings(outcomes))
        return events.AttackFinished(findings=found, coverage=coverage(outcomes), outcomes=stored)

    async def work(self, run, request):
        job = TypeAdapter(Job).validate_json(await self.blobs.get(request.job))
        answer = Timed(laps=(Lap(microseconds=(100.0,) * 5), Lap(microseconds=(self.split_microseconds,) * 5)))
        if isinstance(job, Fetch):
            answer = Fetched(installed={})
        if isinstance(job, Screen):
            rows = []
            for stored in job.sources:
                row = [self.outcome(await self.read(stored), case) for case in job.cases]
                rows.append(tuple(row if job.promising(row[0]) else row[:1]))
                if all(outcome.passed for outcome in row):
                    break
            answer = Screened(outcomes=tuple(rows))
        return events.JobFinished(answer=await self.blobs.put(answer.model_dump_json().encode()))

    async def verify(self, run, proposal):
        self.proposed.append(await self.read(proposal.source))
        if proposal.round <= self.rejections:
            return events.PatchRejected(proposal=proposal, stage="compile", reason="it does not build")
        return events.StepFailed(service="verifier", message="")

    async def close(self, run, event):
        self.reason = getattr(event, "reason", None) or event.message
        return events.RunEnded(verdict="defective", seal="")

    def heal(self, earlier=()):
        services = [
            Service("oracle", {events.RunRequested: self.brief}),
            Service("knowledge", {events.LessonsRequested: self.recall}),
            Service("red", {events.Briefed: self.attack}),
            Service("sandbox", {events.JobRequested: self.work}),
            Service("verifier", {events.PatchProposed: self.verify}),
            Service("attestor", {events.HealAbandoned: self.close, events.StepFailed: self.close}),
            blue.service(self.provider),
        ]

        async def drive():
            stored = await Source.store(TARGET, {TARGET: self.text.encode()}, self.blobs)
            request = events.RunRequested(mode="heal", path=TARGET, source=stored, budget_seconds=30)
            with closing(SqliteLog(self.folder / f"{secrets.token_hex()}.sqlite", durable=False)) as log:
                for record in earlier:
                    await log.append(record)
                return await Driver(log, self.blobs, services, lambda _: None).drive("run", request)

        return asyncio.run(drive())


@pytest.fixture
def world(tmp_path):
    return World(FileBlobs(tmp_path), tmp_path)


def test_a_cpu_run_proposes_the_smallest_patch(world):
    world.heal()
    assert world.proposed == [HEALED]


def test_one_patch_mends_a_defect_and_the_one_that_it_hid(world):
    world.text = edited(BROKEN, ("triton.cdiv(n, 64)", "n // 64"))
    world.heal()
    assert world.proposed == [HEALED]


def test_a_rejected_source_is_never_proposed_again(world):
    world.rejections = 99
    records = world.heal()
    assert 1 < len(world.proposed) == len(set(world.proposed)) <= blue.MAX_ROUNDS
    assert sum(record.type == "JobRequested" for record in records) <= blue.MAX_JOBS
    assert "the last at its compile stage (it does not build)" in world.reason


@pytest.mark.parametrize(("microseconds", "is_split"), [(50.0, True), (98.0, False), (120.0, False)])
def test_the_split_is_proposed_only_if_clearly_faster(world, microseconds, is_split):
    world.device, world.split_microseconds = "cuda", microseconds
    world.heal()
    assert ["if start + BLOCK <= n:" in text for text in world.proposed] == [is_split]


def test_a_rejected_split_gives_way_to_the_plain_form(world):
    world.device, world.rejections = "cuda", 1
    world.heal()
    assert world.proposed[1:] == [HEALED]


def test_a_defect_that_no_rule_mends_is_named(world):
    world.fault = {"kind": "crash", "mechanism": "hang"}
    world.heal()
    assert not world.proposed
    assert world.reason.startswith("No repair rule mends the crash in `kernel` (target.py) at n=1: ")


def test_a_defect_in_an_installed_library_is_left_to_its_maintainers(world):
    world.fault = {"site": Stage(BROKEN).site("tl.store(").model_copy(update={"file": "/site-packages/ops.py"})}
    world.heal()
    assert "is at /site-packages/ops.py:9, in a file that Aegis cannot patch" in world.reason


def test_a_run_resumes_to_the_same_events_from_any_point(world):
    world.device, world.rejections = "cuda", 1
    records = world.heal()
    for cut in range(1, len(records)):
        assert [record.body for record in world.heal(records[:cut])] == [record.body for record in records]
