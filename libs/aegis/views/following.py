"""Keeping a set of tables level with the log."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import Generic, TypeVar

import sqlalchemy as sa

from aegis.errors import Unavailable
from aegis.log import EventLog, Record
from aegis.views.database import Database, MissingTable

Change = TypeVar("Change")
T = TypeVar("T")

BATCH_EVENTS = 1000


class ReadModel(ABC, Generic[Change]):
    def __init__(self, log: EventLog, database: Database) -> None:
        self._log = log
        self._database = database
        self._lock = asyncio.Lock()
        self._migrated = False
        self._outage: Unavailable | None = None

    @abstractmethod
    async def _read(self, record: Record) -> Change | None:
        """What an event means for the tables, if anything."""

    @abstractmethod
    def _project(self, connection: sa.Connection, batch: Sequence[Change]) -> None: ...

    async def rebuild(self) -> int:
        await asyncio.to_thread(self._database.migrate, from_scratch=True)
        return await self.catch_up()

    async def catch_up(self) -> int:
        """Returns the sequence reached. Any number of processes may do this at once, on one database."""
        before = self._outage
        async with self._lock:
            if self._outage and self._outage is not before:  # Those who queued behind it need not each wait it out.
                raise self._outage
            try:
                while (reached := await self._advance(await self._position())) is None:
                    pass
            except Unavailable as error:
                self._outage = error
                raise
            return reached

    async def _position(self) -> int:
        """Under a live process the tables can be dropped, and the log can be restored from a backup."""
        try:
            if not self._migrated:
                await asyncio.to_thread(self._database.migrate)
            self._migrated = True
            sequence, digest = await asyncio.to_thread(self._progress)
        except MissingTable:
            sequence, digest = -1, ""
        if sequence > 0:
            async with aclosing(self._log.replay(after=sequence - 1)) as entries:
                last = await anext(entries, None)
            sequence = sequence if isinstance(last, Record) and last.digest == digest else -1
        if sequence < 0:
            await asyncio.to_thread(self._database.migrate, from_scratch=True)
        return max(sequence, 0)

    async def _advance(self, start: int) -> int | None:
        """None if another process got there first."""
        batch: list[Change] = []
        last: Record | None = None
        async with aclosing(self._log.replay(after=start)) as entries:
            async for entry in entries:
                if isinstance(entry, Record):
                    last = entry
                    batch += filter(None, [await self._read(entry)])
                if last and last.sequence >= start + BATCH_EVENTS:
                    if not await asyncio.to_thread(self._commit, start, last, batch):
                        return None
                    start, last, batch = last.sequence, None, []
        if last is None:
            return start
        return last.sequence if await asyncio.to_thread(self._commit, start, last, batch) else None

    def _commit(self, start: int, last: Record, batch: Sequence[Change]) -> bool:
        progress = self._database.schema.progress
        claim = progress.update().where(progress.c.sequence == start).values(sequence=last.sequence, digest=last.digest)
        with self._database.transaction() as connection:
            if won := connection.execute(claim).rowcount == 1:
                self._project(connection, batch)
        return won

    def _progress(self) -> tuple[int, str]:
        with self._database.transaction() as connection:
            row = connection.execute(self._database.schema.progress.select()).one()
        return row.sequence, row.digest

    async def _answer(self, question: Callable[[sa.Connection], T]) -> T:
        """Catches up with the log first, so that no answer is stale."""

        def ask() -> T:
            with self._database.transaction() as connection:
                return question(connection)

        await self.catch_up()
        return await asyncio.to_thread(ask)
