"""Running a run's handlers again, offline. Answers and effects come from the log, and decisions must match it."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

from aegis.blobs import BlobReader
from aegis.events import CancelRequested, EffectRecorded, Event, RunEnded, StepFailed
from aegis.log import E, Record
from aegis.log.ids import END_ID, result_id
from aegis.model import sha256
from aegis.runtime.differences import differences
from aegis.runtime.feed import Transcript
from aegis.runtime.handling import failure
from aegis.runtime.run import Handler, J, Relayed, Run, Service


@dataclass(frozen=True)
class Difference:
    service: str
    heard: str  # the id of the event that it was handling
    step: str
    details: Sequence[str]


@dataclass
class Replay:
    decisions: int = 0  # requests and results that came out the same
    cut_short: int = 0  # handlers that the run never let finish, and so were compared only that far
    differences: list[Difference] = field(default_factory=list)


class _Stop(BaseException):
    """No handler may take this for a failure of its own. With no details, the log just goes no further."""

    def __init__(self, step: str, details: Sequence[str] = ()) -> None:
        self.step, self.details = step, details


class _Overlay:
    """Keeps what handlers store out of the real blobs."""

    def __init__(self, recorded: BlobReader) -> None:
        self._recorded = recorded
        self._made: dict[str, bytes] = {}

    async def put(self, data: bytes) -> str:
        self._made[digest := sha256(data)] = data
        return digest

    async def get(self, digest: str) -> bytes:
        return self._made[digest] if digest in self._made else await self._recorded.get(digest)


async def replay(records: Sequence[Record], blobs: BlobReader, services: Sequence[Service]) -> Replay:
    """Each handler starts from the recorded past, so one difference does not cause the next."""
    found, transcript, overlay = Replay(), Transcript(records), _Overlay(blobs)
    for record in records:
        if record.id == END_ID:
            break
        for service in services:
            if handler := service.handlers.get(type(record.event)):
                run = _Rerun(transcript, overlay, service.name, record)
                try:
                    await run.compare(handler)
                except* _Stop as stops:  # A handler may take several steps at once.
                    stop = max(cast(Sequence[_Stop], stops.exceptions), key=lambda stop: bool(stop.details))
                    found.cut_short += not stop.details
                    if stop.details:
                        found.differences.append(Difference(service.name, record.id, stop.step, stop.details))
                found.decisions += run.decisions
    return found


class _Rerun(Run):
    def __init__(self, transcript: Transcript, blobs: _Overlay, service: str, cause: Record) -> None:
        super().__init__(transcript, blobs, service, cause, math.inf)
        self.decisions = 0
        own = (record for record in transcript.records.values() if record.author == service)
        self._unmatched = {record.id: record for record in own if record.cause == cause.id}
        self._result = self._unmatched.pop(END_ID, None) or self._unmatched.pop(result_id(service, cause.id), None)

    async def compare(self, handler: Handler) -> None:
        try:
            result = await handler(self, self.cause.event)
        except Relayed:
            result = None
        except Exception as error:
            result = failure(self.service, error)
        if skipped := [record for record in self._unmatched.values() if not isinstance(record.event, StepFailed)]:
            raise _Stop("result", [f"it no longer makes the {skipped[0].type} of event {skipped[0].id}"])
        lost_race = isinstance(result, RunEnded) and self.feed.ended
        if self._result or (result and not lost_race):
            await self._match("result", self._result, result)

    async def ask(self, step: str, request: Event, reply: type[E]) -> E:
        recorded = await self._match(step, self._unmatched.pop(self._step_id(request.route(), step), None), request)
        answer = self._reply_to(recorded)
        if answer is None or (self._result and answer.sequence > self._result.sequence):
            raise _Stop(step)
        return await self._answer(step, recorded, reply)

    async def note(self, step: str, event: Event) -> None:
        await self._match(step, self._unmatched.pop(self._step_id(event.route(), step), None), event)

    async def once(self, step: str, effect: Callable[[], Awaitable[J]]) -> J:
        if self._unmatched.pop(self._step_id(EffectRecorded.topic, step), None) is None:
            raise self._absent(step, "an effect")
        return await super().once(step, effect)

    async def _match(self, step: str, recorded: Record | None, event: Event | None) -> Record:
        if recorded is None:
            raise self._absent(step, type(event).__name__)
        if details := await differences(recorded.event, event, self.blobs):
            raise _Stop(step, details)
        self.decisions += 1
        return recorded

    def _absent(self, step: str, what: str) -> _Stop:
        end = self.feed.records.get(END_ID)
        last = self.feed.records.get(end.cause or "") if end else None
        stopped = last is None or isinstance(last.event, StepFailed | CancelRequested)
        finished = self._result is not None and not isinstance(self._result.event, StepFailed)
        expected = stopped and not finished and not self._unmatched
        return _Stop(step, () if expected else [f"recorded nothing, and now makes {what}"])
