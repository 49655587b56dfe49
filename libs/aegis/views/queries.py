"""The questions that the read models answer. Each catches up with the log first, so no answer is stale."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

import sqlalchemy as sa

from aegis.cases import Case
from aegis.errors import Unavailable
from aegis.events import RunRequested, Verdict
from aegis.log import EventLog, Record
from aegis.model import Model, sha256
from aegis.views.database import Database, MissingTable
from aegis.views.projection import matters, project
from aegis.views.tables import FLEET_MODE, PROGRESS, RUNS, WITNESSES

BATCH_EVENTS = 1000


class RunRow(Model):
    run: str
    sequence: int
    at: str
    mode: str
    target: str
    verdict: Verdict | None  # None until the run ends


class Views:
    def __init__(self, log: EventLog, database: Database) -> None:
        self._log = log
        self._database = database
        self._lock = asyncio.Lock()
        self._migrated = False
        self._outage: Unavailable | None = None

    async def runs(self, *, prefix: str = "", after: int = 0, limit: int, unfinished: bool = False) -> list[RunRow]:
        """Oldest first."""
        query = RUNS.select().where(RUNS.c.sequence > after, RUNS.c.run.startswith(prefix, autoescape=True))
        query = query.where(RUNS.c.verdict.is_(None)) if unfinished else query
        return [RunRow(**row) for row in await self._ask(query.order_by(RUNS.c.sequence).limit(limit))]

    async def queue_depth(self) -> int:
        waiting = RUNS.c.verdict.is_(None) & (RUNS.c.mode != FLEET_MODE)  # The fleet's runs wait for no sandbox.
        (row,) = await self._ask(sa.select(sa.func.count().label("runs")).where(waiting))
        return int(row["runs"])

    async def interrupted(self, request: RunRequested) -> list[str]:
        """The unfinished runs of this very request."""
        same = RUNS.c.request_digest == sha256(request.model_dump_json())
        query = sa.select(RUNS.c.run).where(RUNS.c.verdict.is_(None), same).order_by(RUNS.c.sequence)
        return [row["run"] for row in await self._ask(query)]

    async def witnesses(self, request: RunRequested, limit: int) -> list[Case]:
        """Newest first. A target is the same one if it has the same path, or the same source anywhere."""
        same = (RUNS.c.path_digest == sha256(request.path)) | (RUNS.c.source_digest == request.source.digest)
        query = (
            sa.select(WITNESSES.c.witness)
            .join(RUNS, RUNS.c.run == WITNESSES.c.run)
            .where(same)
            .group_by(WITNESSES.c.witness)
            .order_by(sa.func.max(WITNESSES.c.sequence).desc(), sa.func.min(WITNESSES.c.position))
        )
        return [Case.model_validate_json(row["witness"]) for row in await self._ask(query.limit(limit))]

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
            sequence, digest = await self._progress()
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
        batch: list[Record] = []
        last: Record | None = None
        async with aclosing(self._log.replay(after=start)) as entries:
            async for entry in entries:
                if isinstance(entry, Record):
                    last = entry
                    batch += [entry] * matters(entry)
                if last and last.sequence >= start + BATCH_EVENTS:
                    if not await asyncio.to_thread(self._commit, start, last, batch):
                        return None
                    start, last, batch = last.sequence, None, []
        if last is None:
            return start
        return last.sequence if await asyncio.to_thread(self._commit, start, last, batch) else None

    def _commit(self, start: int, last: Record, batch: Sequence[Record]) -> bool:
        claim = PROGRESS.update().where(PROGRESS.c.sequence == start).values(sequence=last.sequence, digest=last.digest)
        with self._database.transaction() as connection:
            if won := connection.execute(claim).rowcount == 1:
                project(connection, batch)
        return won

    async def _progress(self) -> tuple[int, str]:
        (row,) = await asyncio.to_thread(self._fetch, PROGRESS.select())
        return row["sequence"], row["digest"]

    async def _ask(self, query: sa.Select[*tuple[Any, ...]]) -> list[dict[str, Any]]:
        await self.catch_up()
        return await asyncio.to_thread(self._fetch, query)

    def _fetch(self, query: sa.Select[*tuple[Any, ...]]) -> list[dict[str, Any]]:
        with self._database.transaction() as connection:
            return [dict(row) for row in connection.execute(query).mappings()]
