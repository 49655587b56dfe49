"""Hears JobRequested and answers with JobFinished."""

import asyncio
import time
from contextlib import nullcontext
from dataclasses import dataclass, field

from aegis.errors import CannotCheck, Unavailable
from aegis.events import Briefed, JobFinished, JobRequested, RunRequested
from aegis.jobs import (
    Answer,
    Challenge,
    Compile,
    Describe,
    Described,
    Dissect,
    Execute,
    Fetch,
    Fetched,
    Inspect,
    Job,
    Prove,
    Screen,
    Survey,
    Surveyed,
    Time,
    Weigh,
    Work,
    read_job,
    sources_of,
)
from aegis.runtime import Run, Service
from aegis.settings import Settings
from aegis_sandbox import wire
from aegis_sandbox.challenge import challenge
from aegis_sandbox.dissection import dissect
from aegis_sandbox.inspecting import inspect
from aegis_sandbox.jail import ForkServer, Limits
from aegis_sandbox.link import GPU_EXTRA_BYTES, Jail
from aegis_sandbox.messages import Probe, Probed
from aegis_sandbox.proving import prove
from aegis_sandbox.stopwatch import time_arms
from aegis_sandbox.weighing import weigh
from aegis_sandbox.workshop import Workshop

# Runs whose workers stay warm. The one that has waited longest for a job makes room for another.
WARM_RUNS = 4
# A sandbox is not told when a run ends, or when its jobs go to another replica.
IDLE_SECONDS = 60.0
# One starts its workers while another has the GPU. More would only hold its memory.
TIMINGS_AT_ONCE = 2


@dataclass
class _Floor:
    """A run's workshops. A job has one to itself, and there are several only if jobs have come at once."""

    idle: list[Workshop] = field(default_factory=list)
    clocked: list[Workshop] = field(default_factory=list)  # idle too, and kept for timings, which reuse its workers
    busy: list[Workshop] = field(default_factory=list)
    timings: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(TIMINGS_AT_ONCE))

    def idle_for(self, job: Job) -> list[Workshop]:
        return self.clocked if isinstance(job, Time) and job.provisional else self.idle


@dataclass
class Sandbox:
    server: ForkServer
    settings: Settings
    _floors: dict[str, _Floor] = field(default_factory=dict)  # least recently used first
    _timers: dict[str, asyncio.TimerHandle] = field(default_factory=dict)
    _surveys: dict[bool, Surveyed] = field(default_factory=dict)

    def service(self) -> Service:
        return Service("sandbox", {JobRequested: self._work})

    def release(self, run: str) -> None:
        if timer := self._timers.pop(run, None):
            timer.cancel()
        if floor := self._floors.pop(run, None):
            for workshop in (*floor.idle, *floor.clocked, *floor.busy):
                workshop.close()

    async def survey(self, *, look_for_gpu: bool) -> Surveyed:
        if look_for_gpu not in self._surveys:
            self._surveys[look_for_gpu] = await asyncio.to_thread(self._probe, look_for_gpu)
        return self._surveys[look_for_gpu]

    async def _work(self, run: Run, event: JobRequested) -> JobFinished:
        job = read_job(await run.blobs.get(event.job))
        async with self._floor(run.id).timings if isinstance(job, Time) else nullcontext():
            start = time.monotonic()
            work = self.survey(look_for_gpu=job.look_for_gpu) if isinstance(job, Survey) else self._do(run, job)
            answer: Answer = await work
        seconds = round(time.monotonic() - start, 3)
        return JobFinished(answer=await run.blobs.put(answer.model_dump_json().encode()), seconds=seconds)

    async def _do(self, run: Run, job: Work) -> Answer:
        floor = self._floor(run.id)
        if isinstance(job, Time) and not job.provisional:
            for clocked in floor.clocked:
                clocked.timers(())
        floor.busy.append(workshop := self._workshop(run, job, floor))
        try:
            for source in (workshop.original, *sources_of(job)):
                for digest in set(source.files.values()) - workshop.blobs.keys():
                    workshop.blobs[digest] = await run.blobs.get(digest)
            answer = await asyncio.to_thread(_perform, workshop, job)
            for file in answer.installed.values() if isinstance(answer, Fetched) else ():
                await run.blobs.put(workshop.blobs[file.original])
        except BaseException:  # On a cancellation too: without its workers, the job's thread ends at once.
            self.release(run.id)
            raise
        finally:
            if not self.server.alive:  # Whatever the job saw of that is no fact about the target.
                raise Unavailable("The sandbox stopped unexpectedly. Check that the machine has free memory.")
        floor.busy.remove(workshop)
        floor.idle_for(job).append(workshop)
        if not floor.busy:
            self._timers[run.id] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.release, run.id)
        return answer

    def _floor(self, run: str) -> _Floor:
        if timer := self._timers.pop(run, None):
            timer.cancel()
        if run not in self._floors and len(self._floors) >= WARM_RUNS:
            self.release(next(iter(self._floors)))
        floor = self._floors[run] = self._floors.pop(run, _Floor())
        return floor

    def _workshop(self, run: Run, job: Job, floor: _Floor) -> Workshop:
        if idle := floor.idle_for(job):
            workshop = idle.pop()
        else:
            gpu = job.gpu if isinstance(job, Describe) else run.latest(Briefed).gpu
            jail = Jail.of(self.server, gpu, self.settings, run.deadline)
            jail.gpu_lock = self.settings.gpu_lock or self.settings.home / "locks" / "gpu"
            workshop = Workshop(jail, run.id, run.latest(RunRequested).source, {})
        workshop.jail.deadline = run.deadline
        workshop.jail.device = "cpu" if isinstance(job, Describe) else run.latest(Briefed).device
        return workshop

    def _probe(self, look_for_gpu: bool) -> Surveyed:
        isolation = self.server.isolation
        worker = self.server.spawn(Limits(GPU_EXTRA_BYTES, cap_data=False), "survey")
        try:
            wire.send(worker.channel, Probe(look_for_gpu=look_for_gpu))
            probed, _ = wire.receive(worker.channel, time.monotonic() + self.settings.step_seconds)
        except (EOFError, OSError):
            raise CannotCheck(f"The sandbox could not look for a GPU: {worker.stop().output[-300:]}") from None
        finally:
            worker.stop()
        if not isinstance(probed, Probed):
            raise CannotCheck(f"The sandbox could not look for a GPU: {getattr(probed, 'reason', '')}")
        environment = probed.versions | {"isolation": isolation} | ({"gpu": probed.name} if probed.name else {})
        return Surveyed(capability=probed.capability, problem=probed.problem, environment=environment)


def _perform(workshop: Workshop, job: Work) -> Answer:
    match job:
        case Describe():
            return Described(contract=workshop.contract())
        case Fetch():
            return workshop.fetch(job)
        case Execute():
            return workshop.execute(job)
        case Screen():
            return workshop.screen(job)
        case Compile():
            return workshop.compile(job.source or workshop.original, job.cases)
        case Prove():
            return prove(workshop, job)
        case Challenge():
            return challenge(workshop, job)
        case Inspect():
            return inspect(workshop, job)
        case Dissect():
            return dissect(workshop, job)
        case Weigh():
            return weigh(workshop, job)
        case Time():
            return time_arms(workshop, job)
