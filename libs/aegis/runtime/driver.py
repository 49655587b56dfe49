"""The embedded host: drives one run to its end, with every service in this process."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence

from aegis.blobs import Blobs
from aegis.errors import Corrupted
from aegis.events import RunRequested, StepFailed
from aegis.log import EventLog, Record
from aegis.log.ids import DEADLINE_ID, END_ID, REQUEST_ID
from aegis.runtime.feed import Feed
from aegis.runtime.handling import handle
from aegis.runtime.run import Run, Service

# Past the deadline the sandbox answers at once, so services need only this long to report what they have.
GRACE_SECONDS = 20.0


class Driver:
    def __init__(
        self, log: EventLog, blobs: Blobs, services: Sequence[Service], observe: Callable[[Record], None]
    ) -> None:
        self._log = log
        self._blobs = blobs
        self._services = services
        self._observe = observe

    async def drive(self, run: str, request: RunRequested) -> list[Record]:
        """Starts the run, or takes it up where it stopped, and returns its records."""
        await self._log.append(Record.of(run, REQUEST_ID, request, None))
        return await self.conclude(run, request.budget_seconds)

    async def conclude(self, run: str, budget_seconds: float = math.inf) -> list[Record]:
        """Drives a run that has begun."""
        deadline = time.monotonic() + budget_seconds
        try:
            async with Feed(self._log, run).live() as feed, asyncio.TaskGroup() as tasks:
                expiry = tasks.create_task(_expire(feed, budget_seconds))
                await self._deliver(feed, tasks, deadline)
                expiry.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        return list(feed.records.values())

    async def _deliver(self, feed: Feed, tasks: asyncio.TaskGroup, deadline: float) -> None:
        delivered = 0

        def fresh() -> list[Record]:
            if feed.damage:
                raise Corrupted(feed.damage[0].message)
            return list(feed.records.values())[delivered:]

        while True:
            for record in await feed.until(fresh):
                delivered += 1
                self._observe(record)
                for service in self._services:
                    if handler := service.handlers.get(type(record.event)):
                        tasks.create_task(handle(handler, Run(feed, self._blobs, service.name, record, deadline)))
                if record.id == END_ID:
                    return


async def _expire(feed: Feed, budget_seconds: float) -> None:
    await asyncio.sleep(budget_seconds + GRACE_SECONDS)
    failure = StepFailed(service="attestor", message=f"The budget of {budget_seconds:g} s ran out. Raise --budget.")
    await feed.append(DEADLINE_ID, failure, feed.records[REQUEST_ID])
