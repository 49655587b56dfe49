"""Server-Sent Events. Each has the log's sequence as its id, so a page resumes on any gateway with `Last-Event-ID`."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Annotated, Self

from fastapi import APIRouter, Depends, Header
from fastapi.sse import EventSourceResponse, ServerSentEvent

from aegis.errors import AegisError
from aegis.log import Damage, Entry, Record
from aegis.log.ids import END_ID
from aegis.model import Model
from aegis.runtime.run import unless
from aegis.summaries import summary
from aegis_gateway.web.context import MAX_SEQUENCE, Cockpit, RunId, TheCockpit

LOOK_SECONDS = 1.0
MAX_SUMMARY_CHARS = 400
BATCH_EVENTS = 1000

router = APIRouter()
logger = logging.getLogger(__name__)


class Beat(Model):
    """An event, in as little as it takes to draw it."""

    sequence: int
    id: str
    type: str  # `Damage` for one that is changed, forged or unreadable
    cause: str | None
    at: str | None
    summary: str

    @classmethod
    def of(cls, entry: Entry) -> Self:
        entry = entry.readable() if isinstance(entry, Record) else entry
        if isinstance(entry, Damage):
            return cls(sequence=entry.sequence, id=entry.id, type="Damage", cause=None, at=None, summary=entry.message)
        words = summary(entry.event)[:MAX_SUMMARY_CHARS]
        return cls(sequence=entry.sequence, id=entry.id, type=entry.type, cause=entry.cause, at=entry.at, summary=words)


async def _so_far(cockpit: TheCockpit, run: RunId) -> list[Entry]:
    """Read before the stream begins, while a failure can still have a status."""
    return await cockpit.transcripts.entries(run)


@router.get("/runs/{run}/events", response_class=EventSourceResponse, responses={200: {"model": Beat}})
async def events(
    cockpit: TheCockpit,
    run: RunId,
    so_far: Annotated[list[Entry], Depends(_so_far)],
    last_event_id: Annotated[int, Header(ge=0, le=MAX_SEQUENCE)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """A run's events, to its end. A message is a list of them, so that a long past arrives in few."""
    past = [entry for entry in so_far if entry.sequence > last_event_id]
    for start in range(0, len(past), BATCH_EVENTS):
        yield _message(past[start : start + BATCH_EVENTS])
    if so_far[-1].id == END_ID:
        return
    coming = _coming(cockpit, run, max(so_far[-1].sequence, last_event_id))
    async with aclosing(_while_open(cockpit, coming)) as messages:
        async for message in messages:
            yield message


@router.get("/changes", response_class=EventSourceResponse)
async def changes(cockpit: TheCockpit) -> AsyncIterator[ServerSentEvent]:
    """The log's last sequence, now and whenever it has moved."""
    async with aclosing(_while_open(cockpit, _heads(cockpit))) as messages:
        async for message in messages:
            yield message


async def _coming(cockpit: Cockpit, run: str, after: int) -> AsyncGenerator[ServerSentEvent, None]:
    async with aclosing(cockpit.desk.log.follow(run, after)) as entries:
        async for entry in entries:
            yield _message([entry])
            if entry.id == END_ID:
                return


async def _heads(cockpit: Cockpit) -> AsyncGenerator[ServerSentEvent, None]:
    told = None
    while True:
        if (head := await cockpit.desk.views.catch_up()) != told:
            yield ServerSentEvent(id=str(told := head), data=head)
        await asyncio.sleep(LOOK_SECONDS)


async def _while_open(
    cockpit: Cockpit, messages: AsyncGenerator[ServerSentEvent, None]
) -> AsyncGenerator[ServerSentEvent, None]:
    """Ends cleanly when the gateway stops or the log cannot be read. The page then asks again."""

    async def following() -> ServerSentEvent | None:
        return await anext(messages, None)

    async with aclosing(messages):
        try:
            while message := await unless(cockpit.closing.wait(), following()):
                yield message
        except AegisError as error:
            logger.warning("a stream ended early: %s", error)


def _message(entries: list[Entry]) -> ServerSentEvent:
    beats = ",".join(Beat.of(entry).model_dump_json() for entry in entries)
    return ServerSentEvent(id=str(entries[-1].sequence), raw_data=f"[{beats}]")
