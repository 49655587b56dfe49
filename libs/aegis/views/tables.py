"""The read models' tables, as the newest migration leaves them."""

import sqlalchemy as sa

REVISION = "0001"
# Runs that the operator's own command writes. None needs a sandbox.
OPERATOR_MODES = FLEET_MODE, LESSONS_MODE, WORKLOAD_MODE = "fleet", "lessons", "workload"
METADATA = sa.MetaData()

# One row: how far into the log the other tables reach.
PROGRESS = sa.Table(
    "aegis_progress",
    METADATA,
    sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("digest", sa.Text, nullable=False),  # of the event there, which tells one log from another
)

RUNS = sa.Table(
    "aegis_runs",
    METADATA,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False, index=True),
    sa.Column("at", sa.Text, nullable=False),
    sa.Column("mode", sa.Text, nullable=False),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("verdict", sa.Text, index=True),  # null until the run ends
    sa.Column("path_digest", sa.Text, nullable=False, index=True),
    sa.Column("source_digest", sa.Text, nullable=False, index=True),
    sa.Column("request_digest", sa.Text, nullable=False),
)

# The inputs that broke a run's target, or a patch for it.
WITNESSES = sa.Table(
    "aegis_witnesses",
    METADATA,
    sa.Column("sequence", sa.BigInteger, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("run", sa.Text, nullable=False, index=True),
    sa.Column("witness", sa.Text, nullable=False),
)
