"""What a service is, and what its handlers can do."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, TypeVar, cast

from pydantic import JsonValue

from aegis.blobs import Blobs
from aegis.errors import AegisError, CannotCheck, Corrupted
from aegis.events import RESULT, Briefed, EffectRecorded, Event, JobFinished, JobRequested, StepFailed
from aegis.jobs import Answer, Job, Surveyed
from aegis.log import E, Record, latest
from aegis.log.ids import step_id
from aegis.runtime.feed import Transcript

Handler = Callable[["Run", Any], Awaitable[Event | None]]
A = TypeVar("A", bound=Answer)
J = TypeVar("J", bound=JsonValue)
T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    name: str
    handlers: Mapping[type[Event], Handler]


class Roster(Protocol):
    """The sandboxes that are running elsewhere. Those that are alike in every way form a pool."""

    async def find(self, choose: Callable[[Mapping[str, Surveyed]], str]) -> str:
        """The pool that `choose` picks. If it raises CannotCheck, sandboxes get a while to start."""

    async def wait_until_gone(self, pool: str) -> None: ...


class Relayed(AegisError):
    """Another service failed at a request. That failure is in the log already, and ends the run."""


class PoolGone(CannotCheck):
    """No sandbox is left that could do a job."""


class Run:
    """A handler's view of its run."""

    def __init__(
        self, feed: Transcript, blobs: Blobs, service: str, cause: Record, deadline: float, roster: Roster | None = None
    ) -> None:
        self.id = cause.run
        self.service = service
        self.cause = cause
        # Nothing later than the cause, so that a handler decides the same however late it runs.
        self.records = feed.up_to(cause)
        self.feed = feed
        self.blobs = blobs
        self.deadline = deadline  # for target code, on the monotonic clock
        self.roster = roster  # None where the sandbox is in this process
        self.job_seconds = 0.0  # what sandboxes have spent on this handler's jobs
        self._taken: set[str] = set()  # the ids of this handler's steps so far

    def latest(self, kind: type[E]) -> E:
        """The run's newest event of a type that the main flow has already passed."""
        event = latest(self.records, kind)
        if event is None:
            raise Corrupted(f"Run {self.id} has no {kind.__name__} before {self.cause.type}.")
        return event

    async def ask(self, step: str, request: Event, reply: type[E]) -> E:
        """Appends the request once, and waits for the event that answers it."""
        record = await self.feed.append(self._step_id(request.route(), step), request, self.cause)
        if record.body != request.model_dump_json():
            raise CannotCheck(f"Run {self.id} asked something else at step {step} before it was interrupted.")
        return await self._answer(step, record, reply)

    async def note(self, step: str, event: Event) -> None:
        """Appends, once, an event that nobody answers."""
        await self.feed.append(self._step_id(event.route(), step), event, self.cause)

    async def job(self, step: str, summary: str, job: Job, answer: type[A], pool: str | None = None) -> A:
        """Has a sandbox of the run's pool do a job."""
        pool = pool or self.latest(Briefed).pool
        request = JobRequested(job=await self.blobs.put(job.model_dump_json().encode()), summary=summary, pool=pool)
        asking = self.ask(step, request, JobFinished)
        finished = await (unless(self.roster.wait_until_gone(pool), asking) if self.roster else asking)
        if finished is None:
            raise PoolGone(f"Every sandbox of this run's pool, {pool}, has stopped. Start one, and submit it again.")
        self.job_seconds += finished.seconds
        return cast(A, answer.model_validate_json(await self.blobs.get(finished.answer)))

    async def once(self, step: str, effect: Callable[[], Awaitable[J]]) -> J:
        """Records an effect's result, or reads it back if this step ran before."""
        event_id = self._step_id(EffectRecorded.topic, step)
        record = self.feed.records.get(event_id)
        if record is None:
            record = await self.feed.append(event_id, EffectRecorded(value=await effect()), self.cause)
        return cast(J, cast(EffectRecorded, record.event).value)

    async def optional(self, step: str, effect: Callable[[], Awaitable[J]] | None) -> J | None:
        """As `once`, for an effect that only some settings allow. The log decides, so those may change meanwhile."""
        if self._step_id(EffectRecorded.topic, step) not in self.feed.records and (not effect or self._is_retracing()):
            return None
        return await self.once(step, effect or _recorded)

    def earlier(self, step: str) -> list[JsonValue]:
        """What this service recorded at such a step, while it handled the run's earlier events."""
        return [
            record.event.value
            for record in self.records
            if isinstance(record.event, EffectRecorded)
            and record.id == step_id(self.service, EffectRecorded.topic, record.cause or "", step)
        ]

    def _is_retracing(self) -> bool:
        """Whether this handler got further before it was interrupted."""
        own = (r.id for r in self.feed.records.values() if (r.author, r.cause) == (self.service, self.cause.id))
        return not self._taken.issuperset(own)

    async def _answer(self, step: str, request: Record, reply: type[E]) -> E:
        answer = (await self.feed.until(lambda: self._reply_to(request))).event
        if isinstance(answer, StepFailed):
            raise Relayed(answer.message)
        if not isinstance(answer, reply):
            raise Corrupted(f"Step {step} of run {self.id} was answered with {type(answer).__name__}.")
        return answer

    def _step_id(self, topic: str, step: str) -> str:
        self._taken.add(event_id := step_id(self.service, topic, self.cause.id, step))
        return event_id

    def _reply_to(self, request: Record) -> Record | None:
        if self.feed.damage:
            raise Corrupted(self.feed.damage[0].message)
        return next((r for r in self.feed.records.values() if r.cause == request.id and r.topic == RESULT), None)


async def _recorded() -> NoReturn:
    raise AssertionError("A recorded effect is read back, and never done again.")


async def unless(interruption: Coroutine[Any, Any, object], work: Coroutine[Any, Any, T]) -> T | None:
    """The work's result, or None if the interruption comes first. Neither outlives the call."""
    working, waiting = asyncio.create_task(work), asyncio.create_task(interruption)
    try:
        done, _ = await asyncio.wait((working, waiting), return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        waiting.cancel()
        await asyncio.gather(working, waiting, return_exceptions=True)
    if working in done:
        return working.result()
    waiting.result()
    return None
