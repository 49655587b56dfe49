"""The cockpit's desk where no services are listening: it carries out its own runs, one at a time."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

from aegis.errors import AegisError
from aegis.events import RunRequested
from aegis.locks import exclusive
from aegis.log import Record, trusted
from aegis.log.ids import END_ID, result_id
from aegis.runtime.handling import failure
from aegis.settings import Settings
from aegis.store import Store
from aegis.submission import Submission
from aegis_cli.embedded import Embedded
from aegis_cli.endings import close_if_abandoned, lock_of
from aegis_gateway.desk import Desk
from aegis_sandbox.jail import ForkServer
from aegis_sandbox.start import start_server

# The runs of other commands ring no bell in this process.
POLL_SECONDS = 0.2

logger = logging.getLogger(__name__)


class HomeDesk(Desk):
    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__(store, settings)
        self.log.poll_seconds = POLL_SECONDS
        self._store, self._settings = store, settings
        # A file for each run that a cockpit began and has not finished. Those of other commands are theirs to resume.
        self._owed = settings.home / "cockpit" / "runs"
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._jail: ForkServer | None = None

    @asynccontextmanager
    async def working(self) -> AsyncIterator[Self]:
        """Takes up what an earlier cockpit left unfinished. What this one leaves, the next does."""
        self._owed.mkdir(parents=True, exist_ok=True)
        for note in sorted(self._owed.iterdir(), key=lambda note: note.stat().st_mtime_ns):
            self._queue.put_nowait(note.name)
        worker = asyncio.create_task(self._work())
        try:
            yield self
        finally:
            worker.cancel()
            with suppress(asyncio.CancelledError):
                await worker
            if self._jail:
                self._jail.close()

    async def submit(self, submission: Submission, request_id: str = "") -> str:
        run = await super().submit(submission, request_id)
        (self._owed / run).touch()
        self._queue.put_nowait(run)
        return run

    async def cancel(self, run: str) -> bool:
        if cancelled := await super().cancel(run):
            await close_if_abandoned(self._store, self._settings, run)
        return cancelled

    async def _work(self) -> None:
        while run := await self._queue.get():
            try:
                await self._carry_out(run)
            except (AegisError, OSError) as error:  # One run's trouble must not cost the others their turn.
                logger.warning("Run %s cannot be finished. %s", run, error)

    async def _carry_out(self, run: str) -> None:
        first = trusted(await self.require(run))
        with exclusive(lock := lock_of(self._settings, run), wait=False) as held:
            if not held:  # Another cockpit has it.
                return
            ended = END_ID in [entry.id async for entry in self.log.replay(run)] or await self._drive(first)
        if not ended:
            await close_if_abandoned(self._store, self._settings, run)
        lock.unlink(missing_ok=True)
        (self._owed / run).unlink(missing_ok=True)

    async def _drive(self, first: Record) -> bool:
        """False if the run broke off. Then the log says why, since the page cannot see this terminal."""
        assert isinstance(first.event, RunRequested)
        try:
            await Embedded(self._store, self._live_jail(), self._settings).drive(first.run, first.event, lambda _: None)
        except Exception as error:
            event_id = result_id("gateway", first.id)
            await self.log.append(Record.of(first.run, event_id, failure("gateway", error), first))
            return False
        return True

    def _live_jail(self) -> ForkServer:
        """Only looking at runs costs no sandbox, and one that has died is replaced."""
        if self._jail and not self._jail.alive:
            self._jail.close()
            self._jail = None
        settings = self._settings
        self._jail = self._jail or start_server(settings.home, want_gpu=True, allow_unisolated=settings.no_isolation)
        return self._jail
