"""The read models' database, SQLite or PostgreSQL: connecting, and keeping its schema current."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from aegis.errors import BadInput, Corrupted, Unavailable
from aegis.locks import exclusive
from aegis.views.tables import METADATA, PROGRESS, REVISION

VERSIONS = sa.Table("aegis_version", sa.MetaData(), sa.Column("version_num", sa.Text))
MIGRATIONS = Path(__file__).with_name("migrations")
BUSY_SECONDS = 60
CONNECT_SECONDS = 10
_UNDEFINED_TABLE = "42P01"
_MIGRATION_LOCK = int.from_bytes(b"aegis")


class MissingTable(Unavailable):
    """The next query makes the tables anew."""


@dataclass(frozen=True)
class Schema:
    metadata: sa.MetaData
    progress: sa.Table  # one row: how far into the log the other tables reach
    versions: sa.Table
    revision: str
    upgrade: Callable[[sa.Connection], None]


def _upgrade(connection: sa.Connection) -> None:
    from alembic import command  # Slow to import, and seldom needed.
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


VIEWS = Schema(METADATA, PROGRESS, VERSIONS, REVISION, _upgrade)


class Database:
    def __init__(self, location: str | Path, schema: Schema = VIEWS) -> None:
        self.schema = schema
        url = sa.URL.create("sqlite", database=str(location)) if isinstance(location, Path) else _parse(location)
        self._file = Path(url.database or "") if url.drivername == "sqlite" else None
        self._name = self._file or url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        timeout = {"timeout": BUSY_SECONDS} if self._file else {"connect_timeout": CONNECT_SECONDS}
        self._engine = sa.create_engine(url, connect_args=timeout, pool_pre_ping=not self._file)
        if self._file:
            sa.event.listen(self._engine, "connect", _relax)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            reason = f"Cannot use the read models in {self._name}: {str(error.orig).strip().splitlines()[0]}."
            if getattr(error.orig, "sqlstate", "") == _UNDEFINED_TABLE or "no such table" in reason:
                raise MissingTable(reason) from None
            if isinstance(error, OperationalError) and not self._file:
                raise Unavailable(reason) from None
            raise Corrupted(f"{reason} `aegis log rebuild` makes them anew.") from None

    def migrate(self, *, from_scratch: bool = False) -> None:
        schema = self.schema
        with self._alone(from_scratch) as connection:
            if from_scratch:
                schema.metadata.drop_all(connection)
                schema.versions.drop(connection, checkfirst=True)
            known = sa.inspect(connection).has_table(schema.versions.name)
            found = connection.scalar(schema.versions.select()) if known else None
            if found and found > schema.revision:
                knows = f"this Aegis knows {schema.revision}"
                raise Corrupted(f"{self._name} has schema {found}, and {knows}. Upgrade Aegis.")
            if found != schema.revision:
                schema.upgrade(connection)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _alone(self, from_scratch: bool) -> Iterator[sa.Connection]:
        """A transaction that no other migration overlaps. Replicas all start at once."""
        if self._file is None:
            with self.transaction() as connection:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                yield connection
            return
        with exclusive(self._file.with_suffix(".lock")):
            if from_scratch and not self._is_sound():
                self.close()
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{self._file}{suffix}").unlink(missing_ok=True)
            with self.transaction() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver would commit each CREATE by itself.
                yield connection

    def _is_sound(self) -> bool:
        try:
            with self.transaction() as connection:
                return bool(connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() == "ok")
        except Corrupted:
            return False


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url and url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url and url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise BadInput("AEGIS_DATABASE_URL must look like postgresql://user:password@host/database or sqlite:///file.")


def _relax(connection: sqlite3.Connection, _: object) -> None:
    # What a power cut takes from here is read from the log again.
    connection.execute("PRAGMA synchronous = NORMAL")
