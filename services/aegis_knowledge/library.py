"""The lessons of one log, always level with it."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

import sqlalchemy as sa
from pydantic import TypeAdapter

from aegis.errors import Unavailable
from aegis.events import ControlsNamed, FloorRaised, LessonPromoted, LessonRejected, LessonsAdded
from aegis.lessons import Hint, Lesson, Query
from aegis.log import Record
from aegis.log.ids import CURATION_ID, END_ID
from aegis.settings import Settings
from aegis.store import Store
from aegis.views.database import Database
from aegis.views.following import ReadModel
from aegis_knowledge import mining
from aegis_knowledge.learning import Learner
from aegis_knowledge.shelf import Shelf
from aegis_knowledge.situations import Sighting
from aegis_knowledge.tables import LESSONS, POLICY, SCHEMA
from aegis_knowledge.verification import Controls, Objection

Change = Callable[[Learner], None]

MAX_RECALLED = 8

logger = logging.getLogger(__name__)


def lesson_list() -> TypeAdapter[list[Lesson]]:
    return TypeAdapter(list[Lesson])


class Library(ReadModel[Change]):
    def __init__(self, store: Store, settings: Settings) -> None:
        """Its file is apart from the other read models', which hold paths and names as they are."""
        url = settings.database_url if settings.nats_url else None
        file = settings.home / ("nats-lessons.sqlite" if settings.nats_url else "lessons.sqlite")
        super().__init__(store.log, Database(url.get_secret_value() if url else file, SCHEMA))
        self.store = store

    def close(self) -> None:
        self._database.close()

    async def recall(self, situations: Iterable[Iterable[str]], kinds: Collection[str]) -> list[tuple[Hint, ...]]:
        """For each situation, the best lessons with such an action."""

        def ask(connection: sa.Connection) -> list[tuple[Hint, ...]]:
            shelf = Shelf(connection)
            return [tuple(map(Lesson.hint, shelf.firing(facts, kinds, MAX_RECALLED))) for facts in situations]

        return await self._answer(ask)

    async def search(self, query: Query) -> list[Lesson]:
        return await self._answer(lambda connection: Shelf(connection).search(query))

    async def with_status(self, statuses: Collection[str]) -> list[Lesson]:
        return await self._answer(lambda connection: Shelf(connection).where(LESSONS.c.status.in_(statuses)))

    async def counts(self) -> dict[str, int]:
        return await self._answer(lambda connection: Shelf(connection).counts())

    async def verify(self, lesson: Lesson) -> Objection | None:
        return await self._answer(lambda connection: Controls(connection).verify(lesson))

    async def controls(self, name: str | None = None) -> tuple[str, list[str]]:
        """A control set's name and runs. By default, the one in use."""

        def ask(connection: sa.Connection) -> tuple[str, list[str]]:
            controls = Controls(connection)
            return name or controls.name, controls.runs_of(name or controls.name)

        return await self._answer(ask)

    async def floor(self) -> int:
        return await self._answer(lambda connection: int(connection.execute(sa.select(POLICY.c.floor)).scalar_one()))

    async def sightings(self, run: str) -> list[Sighting]:
        return await mining.mine(await self._log.read(run), self.store.blobs)

    async def _read(self, record: Record) -> Change | None:
        try:
            if record.id == END_ID:
                sightings = await self.sightings(record.run)
                return partial(Learner.learn, sightings=sightings) if sightings else None
            return await self._decision(record) if record.id == CURATION_ID else None
        except Unavailable:
            raise
        except Exception as error:  # A run that is damaged, or trips a miner, must not stop every later one.
            logger.warning("run %s teaches nothing: %s", record.run, type(error).__name__)
            return None

    async def _decision(self, record: Record) -> Change | None:
        match record.event:
            case LessonsAdded(lessons=digest):
                return partial(Learner.add, lessons=lesson_list().validate_json(await self.store.blobs.get(digest)))
            case LessonPromoted(lesson=lesson):
                return partial(Learner.promote, lesson=lesson)
            case LessonRejected(lesson=lesson, reason=reason):
                return partial(Learner.reject, lesson=lesson, reason=reason)
            case ControlsNamed(name=name, runs=runs):
                return partial(Learner.use_controls, name=name, runs=runs)
            case FloorRaised(floor=floor):
                return partial(Learner.raise_floor, floor=floor)
        return None

    def _project(self, connection: sa.Connection, batch: Sequence[Change]) -> None:
        for change in batch:
            change(Learner(connection))
