"""What the gateway does, whatever carried the call. It emits RunRequested and CancelRequested, and hears nothing."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime

from aegis.errors import BadInput, Busy, CannotCheck, Conflict, NotFound
from aegis.events import CancelRequested, RunRequested
from aegis.log import Entry, Record, trusted
from aegis.log.ids import CANCEL_ID, END_ID, REQUEST_ID, RUN_ID_BYTES, new_run_id
from aegis.model import sha256
from aegis.settings import Settings
from aegis.store import Store
from aegis.submission import Submission
from aegis.views import RunRow

MAX_REQUEST_ID_CHARS = 200
# Longer than an outage takes to be reported as one.
OVERDUE_SECONDS = 30.0


class Desk:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.log, self.blobs, self.views = store.log, store.blobs, store.views
        self._queue_depth, self._queue_seconds = settings.queue_depth, settings.queue_seconds
        self._admitting = asyncio.Lock()

    async def submit(self, submission: Submission, request_id: str = "") -> str:
        if len(request_id) > MAX_REQUEST_ID_CHARS:
            raise BadInput(f"The request_id is over the limit of {MAX_REQUEST_ID_CHARS} characters.")
        run = sha256(request_id)[: 2 * RUN_ID_BYTES] if request_id else new_run_id()
        request = submission.request()
        record = Record.of(run, REQUEST_ID, request, None)
        stored = await self._first(run)
        if stored is None:
            await self._check_queue()  # Before the blobs too, so that a refusal is prompt and leaves nothing.
            await submission.store(self.blobs)
            async with self._admitting:
                await self._check_queue()
                stored = await self.log.append(record)
        if trusted(stored).event != request:
            raise Conflict(f"This request_id already started run {run}, with a different submission.")
        return run

    async def watch(self, run: str) -> AsyncGenerator[Entry, None]:
        """From the run's first entry to its end."""
        first, due = await self.require(run), time.time()
        if isinstance(first, Record) and isinstance(first.event, RunRequested):
            due = datetime.fromisoformat(first.at).timestamp() + first.event.budget_seconds + self._queue_seconds
        async with aclosing(self.log.follow(run)) as entries:
            while True:
                try:
                    async with asyncio.timeout(max(due - time.time(), 0) + OVERDUE_SECONDS):
                        entry = await anext(entries)
                except TimeoutError:
                    advice = "Is the attestor running? If it is, `aegis log audit` shows whether the end was lost."
                    raise CannotCheck(f"Run {run} is past its deadline and has not ended. {advice}") from None
                yield entry
                if entry.id == END_ID:
                    return

    async def cancel(self, run: str) -> bool:
        """False if the run had ended."""
        request = trusted(await self.require(run))
        if END_ID in [entry.id async for entry in self.log.replay(run)]:
            return False
        await self.log.append(Record.of(run, CANCEL_ID, CancelRequested(), request))
        return True

    async def runs(self, *, prefix: str = "", after: int = 0, limit: int, unfinished: bool = False) -> list[RunRow]:
        return await self.views.runs(prefix=prefix, after=after, limit=limit, unfinished=unfinished)

    async def require(self, run: str) -> Entry:
        if (first := await self._first(run)) is None:
            raise NotFound(f"There is no run {run!r:.100}.")
        return first

    async def _first(self, run: str) -> Entry | None:
        async with aclosing(self.log.replay(run)) as entries:
            return await anext(entries, None)

    async def _check_queue(self) -> None:
        if (depth := await self.views.queue_depth()) >= self._queue_depth:
            raise Busy(f"{depth} runs are unfinished, and AEGIS_QUEUE_DEPTH is {self._queue_depth}. Try again later.")
