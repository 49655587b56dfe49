"""The questions that the read models answer. Each catches up with the log first, so no answer is stale."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from aegis.cases import Case
from aegis.events import RunRequested, Verdict
from aegis.log import Record
from aegis.model import Model, sha256
from aegis.views.following import ReadModel
from aegis.views.projection import matters, project
from aegis.views.tables import OPERATOR_MODES, PROGRESS, RUNS, WITNESSES, WORKLOAD_MODE

UNFINISHED = "unfinished"


class RunRow(Model):
    run: str
    sequence: int
    at: str
    mode: str
    target: str
    verdict: Verdict | None  # None until the run ends


class RunList(Model):
    total: int  # of those that match
    offset: int
    head: int  # the log's last sequence
    rows: tuple[RunRow, ...]


class Views(ReadModel[Record]):
    async def runs(self, *, prefix: str = "", after: int = 0, limit: int, unfinished: bool = False) -> list[RunRow]:
        """Oldest first."""
        query = RUNS.select().where(RUNS.c.sequence > after, RUNS.c.run.startswith(prefix, autoescape=True))
        query = query.where(RUNS.c.verdict.is_(None)) if unfinished else query
        return [RunRow(**row) for row in await self._ask(query.order_by(RUNS.c.sequence).limit(limit))]

    async def newest(
        self, *, words: str = "", mode: str = "", verdict: str = "", starts: Sequence[str] = (), offset: int, limit: int
    ) -> RunList:
        """Each word must start a run's id or be in its target. With `starts`, the target begins with one of those."""
        wanted: list[sa.ColumnElement[bool]] = [
            RUNS.c.run.startswith(word, autoescape=True) | RUNS.c.target.icontains(word, autoescape=True)
            for word in words.replace("\0", " ").split()
        ]
        wanted += [RUNS.c.mode.in_((mode, WORKLOAD_MODE) if mode == "tune" else (mode,))] if mode else []
        wanted += [sa.func.coalesce(RUNS.c.verdict, UNFINISHED) == verdict] if verdict else []
        wanted += [sa.or_(*(RUNS.c.target.startswith(start, autoescape=True) for start in starts))] if starts else []
        page = RUNS.select().where(*wanted).order_by(RUNS.c.sequence.desc()).offset(offset).limit(limit)

        def ask(connection: sa.Connection) -> RunList:
            total = connection.execute(sa.select(sa.func.count()).select_from(RUNS).where(*wanted)).scalar_one()
            rows = tuple(RunRow(**row) for row in connection.execute(page).mappings())
            head = connection.execute(sa.select(PROGRESS.c.sequence)).scalar_one()
            return RunList(total=total, offset=offset, head=head, rows=rows)

        return await self._answer(ask)

    async def queue_depth(self) -> int:
        waiting = RUNS.c.verdict.is_(None) & RUNS.c.mode.not_in(OPERATOR_MODES)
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

    async def _read(self, record: Record) -> Record | None:
        return record if matters(record) else None

    def _project(self, connection: sa.Connection, batch: Sequence[Record]) -> None:
        project(connection, batch)

    async def _ask(self, query: sa.Select[*tuple[Any, ...]]) -> list[dict[str, Any]]:
        return await self._answer(lambda connection: [dict(row) for row in connection.execute(query).mappings()])
