"""A tune with scripted generators, on a sandbox that plays a GPU: it runs cases for real, and makes up their times."""

import asyncio
import math
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from aegis.events import JobFinished, JobRequested
from aegis.gathering import gather
from aegis.jobs import Execute, Executed, Lap, Survey, Time, Timed, read_job
from aegis.log import latest
from aegis.report import Report
from aegis.runtime import Service
from aegis.settings import load_settings
from aegis.submission import Submission
from aegis.variants import SearchLimits
from aegis_cli.embedded import Embedded
from aegis_evolver import service as evolver
from aegis_evolver.moves import Change
from aegis_sandbox.service import Sandbox
from targets import DOUBLE, edited

TIMED = 1003
PLAIN = edited(
    DOUBLE,
    ("range(1, 1025)}", 'range(1, 1201)}\nLAYOUTS = ("contiguous",)\nVALUES = ("as-given",)\nBENCH = [{"n": 1003}]'),
    ("(triton.cdiv(n, 64),)](x, y, n, BLOCK=64)", "(triton.cdiv(n, 512),)](x, y, n, BLOCK=512)"),
)


@dataclass(frozen=True)
class Move:
    """It replaces `old` by `new`. A source that holds `new` takes `time` times as long."""

    old: str
    new: str
    time: float = 1.0

    def applied(self, text):
        return text.replace(self.old, self.new)


GAINS = {
    "fewer warps": Move("BLOCK=512)", "BLOCK=512, num_warps=2)", 0.8),
    "streaming loads": Move("x_ptr + offsets, mask=mask", 'x_ptr + offsets, mask=mask, cache_modifier=".cg"', 0.5),
}
BOTH = GAINS["fewer warps"].applied(GAINS["streaming loads"].applied(PLAIN))
# All but the first would be by far the fastest, if they were timed.
SLIPS = {
    "slower": Move("x * 2, mask=mask", 'x * 2, mask=mask, cache_modifier=".cs"', 1.3),
    "no-op": Move("n = x.numel()", "n = 1 * x.numel()", 0.01),
    "renamed": Move("kernel", "doubling", 0.01),
    "edits the reference": Move("return x * 2", "return x + x", 0.01),
    "does not compile": Move("arange(0, BLOCK)", "arange(1, BLOCK)", 0.01),
    "strays": Move("offsets < n", "offsets <= n", 0.01),
    "skips the work": Move("offsets, x * 2", "offsets, x + 0", 0.01),
    "idles when it is timed": Move("offsets, x * 2", f"offsets, x * (2 - (n == {TIMED}))", 0.01),
    "leaves it to PyTorch": Move("return y", "return 2 * x", 0.01),
}


def generator_of(moves):
    """Each move's sentence is its name."""

    def propose(parent):
        text = parent.files[parent.target].decode()
        for name, move in moves.items():
            if move.old in text and move.new not in text:
                yield Change("kernel", name, {parent.target: move.applied(text).encode()})

    return propose


def clock_of(moves):
    return lambda text, case: 100 * math.prod(move.time for move in moves.values() if move.new in text)


class PretendGpu(Sandbox):
    """`known` has the answers to jobs that an earlier run did for real, by the job's digest."""

    def __init__(self, server, clock, known):
        super().__init__(server, load_settings())
        self.clock, self.known = clock, known

    def service(self):
        async def work(run, event):
            job = read_job(await run.blobs.get(event.job))
            if isinstance(job, Time):
                answer = Timed(laps=tuple([await self._lap(run, job, number) for number in range(len(job.arms))]))
            elif event.job in self.known:
                return JobFinished(answer=await run.blobs.put(self.known[event.job]), seconds=1)
            elif isinstance(job, Survey):
                answer = (await self.survey(look_for_gpu=False)).model_copy(update={"capability": 90})
            elif isinstance(job, Execute):
                outcomes = (await self._do(run, job.model_copy(update={"device": "cpu"}))).outcomes
                answer = Executed(outcomes=tuple(each.model_copy(update={"device": job.device}) for each in outcomes))
            else:
                answer = await self._do(run, job)
            return JobFinished(answer=await run.blobs.put(answer.model_dump_json().encode()), seconds=1)

        return Service("sandbox", {JobRequested: work})

    async def _lap(self, run, job, number):
        arm, rng = job.arms[number], Random(job.seed + number)
        text = (await run.blobs.get(arm.source.files[arm.source.target])).decode() if arm.source else PLAIN
        time = 400 if arm.reference else self.clock(text, arm.case)
        if isinstance(time, Lap):
            return time
        times = tuple(time * rng.lognormvariate(0, 0.004) for _ in range(job.rounds))
        return Lap(microseconds=times, bytes_moved=8 * arm.case.dims["n"], agrees=True)


@dataclass
class Tuned:
    records: list
    store: object

    @property
    def report(self):
        return Report.of("double.py", self.records)

    @property
    def statuses(self):
        """Of each change, the first time that it was tried."""
        return {trial.change: trial for trial in reversed(self.report.trials)}

    def event(self, kind):
        return latest(self.records, kind)

    def blob(self, digest):
        return asyncio.run(self.store.blobs.get(digest))

    def jobs(self, kind):
        jobs = (read_job(self.blob(r.event.job)) for r in self.records if isinstance(r.event, JobRequested))
        return [job for job in jobs if isinstance(job, kind)]

    def timed_texts(self):
        arms = {arm.source.files["double.py"] for job in self.jobs(Time) for arm in job.arms if arm.source}
        return {self.blob(digest).decode() for digest in arms}

    def answers(self):
        asked = {record.id: record.event.job for record in self.records if isinstance(record.event, JobRequested)}
        return {asked[r.cause]: self.blob(r.event.answer) for r in self.records if isinstance(r.event, JobFinished)}


@dataclass
class Rig:
    server: object
    store: object
    target: Path
    known: dict = field(default_factory=dict)

    def tune(self, generators, clock, *, observe=lambda record: None, budget=900, others=(), **limits):
        """`others` are services that take the place of their namesakes."""
        rig = self

        class Scripted(Embedded):
            def __init__(self):
                super().__init__(rig.store, rig.server, load_settings())
                self._sandbox = PretendGpu(rig.server, clock, rig.known)

            def services(self, request):
                own = {each.name: each for each in (evolver.service(self._provider, generators), *others)}
                return [own.get(service.name, service) for service in super().services(request)]

        files = gather(self.target)
        submission = Submission(
            "tune", str(self.target), self.target.name, files, budget, limits=SearchLimits(**limits)
        )
        return Tuned(asyncio.run(Scripted().run(submission, observe)), self.store)
