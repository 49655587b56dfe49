"""What each event does to the tables."""

from collections.abc import Sequence

import sqlalchemy as sa

from aegis.events import AttackFinished, FleetRequested, PatchRejected, RunEnded, RunRequested
from aegis.log import Record
from aegis.log.ids import END_ID, FLEET_REQUEST_ID, REQUEST_ID
from aegis.model import sha256
from aegis.views.tables import FLEET_MODE, RUNS, WITNESSES

_FIXED_IDS = {RunRequested.__name__: REQUEST_ID, FleetRequested.__name__: FLEET_REQUEST_ID, RunEnded.__name__: END_ID}
_WITH_FINDINGS = (AttackFinished.__name__, PatchRejected.__name__)


def matters(record: Record) -> bool:
    """What cannot be read is left to `aegis log audit`: one bad event must not stop every other run."""
    wanted = record.id == _FIXED_IDS.get(record.type) or record.type in _WITH_FINDINGS
    return wanted and record.readable() is record


def project(connection: sa.Connection, records: Sequence[Record]) -> None:
    for record in records:
        match record.event:
            case RunRequested() as request:
                row = RUNS.insert().values(
                    run=record.run,
                    sequence=record.sequence,
                    at=_storable(record.at),
                    mode=request.mode,
                    target=_storable(request.path),
                    path_digest=sha256(request.path),
                    source_digest=request.source.digest,
                    request_digest=sha256(record.body),
                )
                connection.execute(row)
            case FleetRequested(command=command, subject=subject):
                row = RUNS.insert().values(
                    run=record.run,
                    sequence=record.sequence,
                    at=_storable(record.at),
                    mode=FLEET_MODE,
                    target=_storable(f"{command} {subject}"),
                    path_digest="",
                    source_digest="",
                    request_digest=sha256(record.body),
                )
                connection.execute(row)
            case RunEnded(verdict=verdict):
                connection.execute(RUNS.update().where(RUNS.c.run == record.run).values(verdict=verdict))
            case AttackFinished(findings=findings) | PatchRejected(findings=findings) if findings:
                rows = [{"position": n, "witness": found.witness.model_dump_json()} for n, found in enumerate(findings)]
                connection.execute(WITNESSES.insert().values(sequence=record.sequence, run=record.run), rows)


def _storable(text: str) -> str:
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")  # PostgreSQL has no NUL.
