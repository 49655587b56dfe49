"""The knowledge store. It is a projection of the log, so a new revision starts empty and mines the log again."""

import sqlalchemy as sa

from aegis.views.database import Schema

# Raise it when a table changes, or what a miner finds.
REVISION = "0002"
METADATA = sa.MetaData()
VERSIONS = sa.Table("aegis_lesson_version", sa.MetaData(), sa.Column("version_num", sa.Text))

PROGRESS = sa.Table(
    "aegis_lesson_progress",
    METADATA,
    sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("digest", sa.Text, nullable=False),
)

# One row.
POLICY = sa.Table(
    "aegis_lesson_policy",
    METADATA,
    sa.Column("controls", sa.Text, nullable=False),  # the name of the control set in use
    sa.Column("floor", sa.Integer, nullable=False),
)
ALL_HEALTHY = "all"

LESSONS = sa.Table(
    "aegis_lessons",
    METADATA,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("path", sa.Text, nullable=False),  # its conditions, in order
    sa.Column("kind", sa.Text, nullable=False),  # of its action
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("rank", sa.BigInteger, nullable=False),
    sa.Column("waiting", sa.Boolean, nullable=False),  # for a first healthy run to be held to
    sa.Column("layer", sa.Text, nullable=False),
    sa.Column("substrate", sa.Text, nullable=False),
    sa.Column("framework", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("words", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("aegis_lessons_by_path", "path", "status", "kind", "rank", "id"),
    sa.Index("aegis_lessons_waiting", "waiting", "substrate"),
)

# A trie of the lessons' conditions. Recall walks only the branches whose facts all hold.
BRANCHES = sa.Table(
    "aegis_lesson_branches",
    METADATA,
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("fact", sa.Text, primary_key=True),
)

# Each distinct healthy situation, and the runs that it was seen in.
HEALTHY_FACTS = sa.Table(
    "aegis_lesson_healthy_facts",
    METADATA,
    sa.Column("fact", sa.Text, primary_key=True),
    sa.Column("situation", sa.Text, primary_key=True),
)
HEALTHY_RUNS = sa.Table(
    "aegis_lesson_healthy_runs",
    METADATA,
    sa.Column("situation", sa.Text, primary_key=True),
    sa.Column("run", sa.Text, primary_key=True, index=True),
)
CONTROLS = sa.Table(
    "aegis_lesson_controls",
    METADATA,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("run", sa.Text, primary_key=True),
)

_FULL_TEXT = {
    "postgresql": ("CREATE INDEX aegis_lessons_words ON aegis_lessons USING gin (to_tsvector('english', words))",),
    "sqlite": (
        "DROP TABLE IF EXISTS aegis_lesson_words",
        "CREATE VIRTUAL TABLE aegis_lesson_words USING fts5(words, tokenize = porter)",
        """CREATE TRIGGER aegis_lesson_added AFTER INSERT ON aegis_lessons BEGIN
            INSERT INTO aegis_lesson_words (rowid, words) VALUES (new.number, new.words); END""",
        """CREATE TRIGGER aegis_lesson_changed AFTER UPDATE ON aegis_lessons WHEN old.words != new.words BEGIN
            UPDATE aegis_lesson_words SET words = new.words WHERE rowid = new.number; END""",
    ),
}


def _create(connection: sa.Connection) -> None:
    for metadata in (METADATA, VERSIONS.metadata):
        metadata.drop_all(connection)
        metadata.create_all(connection)
    for statement in _FULL_TEXT[connection.dialect.name]:
        connection.exec_driver_sql(statement)
    connection.execute(VERSIONS.insert().values(version_num=REVISION))
    connection.execute(PROGRESS.insert().values(sequence=0, digest=""))
    connection.execute(POLICY.insert().values(controls=ALL_HEALTHY, floor=0))


SCHEMA = Schema(METADATA, PROGRESS, VERSIONS, REVISION, _create)
