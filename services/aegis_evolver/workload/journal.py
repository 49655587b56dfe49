"""A workload's run in the log. Like the fleet's, it is written by the operator's own command."""

from collections.abc import Awaitable, Callable
from typing import cast

from aegis.blobs import Blobs
from aegis.errors import Corrupted
from aegis.events import Event, FleetRequested
from aegis.log import E, Record
from aegis.log.ids import FLEET_REQUEST_ID, step_id
from aegis.runtime.feed import Transcript
from aegis.tuning import WORKLOAD_COMMAND


class Journal:
    def __init__(self, feed: Transcript, blobs: Blobs, request: Record) -> None:
        self.blobs = blobs
        self._feed, self._request = feed, request

    @classmethod
    async def begin(cls, feed: Transcript, blobs: Blobs, subject: str) -> "Journal":
        """Or takes up the run where it stopped."""
        if feed.damage:
            raise Corrupted(feed.damage[0].message)
        request = FleetRequested(command=WORKLOAD_COMMAND, subject=subject)
        return cls(feed, blobs, await feed.append(FLEET_REQUEST_ID, request, None))

    async def append(self, step: str, event: Event) -> None:
        """A step that is replayed appends nothing."""
        await self._feed.append(self._id(step, event.topic), event, self._request)

    async def once(self, step: str, kind: type[E], effect: Callable[[], Awaitable[E]]) -> E:
        """Records an effect's event, or reads it back if this step ran before."""
        event_id = self._id(step, kind.topic)
        record = self._feed.records.get(event_id) or await self._feed.append(event_id, await effect(), self._request)
        return cast(E, record.event)

    def _id(self, step: str, topic: str) -> str:
        return step_id(self._request.author, topic, self._request.id, step)
