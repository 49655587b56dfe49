"""Lessons in and out of the tables."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from aegis.lessons import ANY_SUBSTRATE, LAYERS, Lesson, Query, Status
from aegis_knowledge.tables import BRANCHES, LESSONS

RECALLED: tuple[Status, ...] = ("canonical", "verified")
_BEST_FIRST = (LESSONS.c.rank.desc(), LESSONS.c.id)
_WORDS = sa.table("aegis_lesson_words", sa.column("rowid"), sa.column("words"))


def insert_new(connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, str]]) -> int:
    """Leaves out the rows that the table has."""
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    return connection.execute(insert(table).on_conflict_do_nothing(), rows).rowcount if rows else 0


class Shelf:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get(self, lesson_id: str) -> Lesson | None:
        return next(iter(self.where(LESSONS.c.id == lesson_id)), None)

    def where(self, *conditions: sa.ColumnElement[bool]) -> list[Lesson]:
        return self._lessons(sa.select(LESSONS.c.body).where(*conditions).order_by(LESSONS.c.number))

    def put(self, lesson: Lesson, *, waiting: bool = False) -> None:
        conditions = lesson.conditions
        axes = lesson.model_dump(include={"layer", "substrate", "framework", "subject", "status"})
        texts = (lesson.title, LAYERS[lesson.layer], lesson.framework, lesson.subject, *conditions)
        row = axes | {
            "id": lesson.id,
            "path": _path(conditions),
            "kind": lesson.action.kind,
            # A person's word first, then the narrower trigger, then the one seen more often.
            "rank": (lesson.status == "canonical") << 40 | len(conditions) << 32 | lesson.support,
            "waiting": waiting,
            "words": " ".join(_words(" ".join((*texts, *map(str, lesson.action.model_dump().values()))))),
            "body": lesson.model_dump_json(),
        }
        update = LESSONS.update().where(LESSONS.c.id == sa.bindparam("same"))
        if not self._connection.execute(update, row | {"same": row["id"]}).rowcount:
            self._connection.execute(LESSONS.insert(), row)
            branches = [{"path": _path(conditions[:depth]), "fact": fact} for depth, fact in enumerate(conditions)]
            insert_new(self._connection, BRANCHES, branches)

    def firing(self, facts: Iterable[str], kinds: Collection[str] = (), limit: int | None = None) -> list[Lesson]:
        """The verified and canonical lessons that fire, best first."""
        holding = sorted({*facts, f"on:{ANY_SUBSTRATE}"})
        reached = sa.select(sa.cast(sa.literal(""), sa.Text).label("path")).cte("reached", recursive=True)
        onward = sa.select(BRANCHES.c.path + " " + BRANCHES.c.fact).join(reached, reached.c.path == BRANCHES.c.path)
        reached = reached.union_all(onward.where(BRANCHES.c.fact.in_(holding)))
        # The index alone answers this, so only the bodies of the best few are read.
        best = sa.select(LESSONS.c.id).where(LESSONS.c.path.in_(sa.select(reached)), LESSONS.c.status.in_(RECALLED))
        best = (best.where(LESSONS.c.kind.in_(kinds)) if kinds else best).order_by(*_BEST_FIRST).limit(limit)
        bodies = sa.select(LESSONS.c.body).where(LESSONS.c.id.in_(best.correlate(None)))
        return self._lessons(bodies.order_by(*_BEST_FIRST))

    def search(self, query: Query) -> list[Lesson]:
        axes = query.model_dump(include={"layer", "substrate", "framework", "subject", "status"}, exclude_none=True)
        select = sa.select(LESSONS.c.body).filter_by(**axes)
        if query.id_prefix:
            select = select.where(LESSONS.c.id.startswith(query.id_prefix))
        if query.words:
            select = self._matching(select, _words(query.words))
        return self._lessons(select.order_by(*_BEST_FIRST).limit(query.limit).offset(query.offset))

    def counts(self) -> dict[str, int]:
        rows = self._connection.execute(sa.select(LESSONS.c.status, sa.func.count()).group_by(LESSONS.c.status))
        return {row[0]: row[1] for row in sorted(rows)}

    def _matching(self, select: sa.Select[Any], words: Sequence[str]) -> sa.Select[Any]:
        """Only letters and digits reach the engine, so nothing that a user types is its syntax."""
        if not words:
            return select.where(sa.false())
        if self._connection.dialect.name == "sqlite":
            hits = sa.select(_WORDS.c.rowid).where(_WORDS.c.words.match(" ".join(f'"{word}"' for word in words)))
            return select.where(LESSONS.c.number.in_(hits))
        english: sa.ColumnClause[str] = sa.literal_column("'english'")
        wanted = sa.func.plainto_tsquery(english, " ".join(words))
        return select.where(sa.func.to_tsvector(english, LESSONS.c.words).bool_op("@@")(wanted))

    def _lessons(self, select: sa.Select[Any]) -> list[Lesson]:
        return list(map(Lesson.model_validate_json, self._connection.scalars(select)))


def _path(conditions: Iterable[str]) -> str:
    return "".join(f" {fact}" for fact in conditions)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
