"""What each event does to the tables."""

from collections.abc import Sequence

import sqlalchemy as sa

from aegis.events import AttackFinished, Curated, FleetRequested, PatchRejected, RunEnded, RunRequested
from aegis.log import Record
from aegis.log.ids import CURATION_ID, END_ID, FLEET_REQUEST_ID, REQUEST_ID
from aegis.model import sha256
from aegis.summaries import summary
from aegis.tuning import WORKLOAD_COMMAND
from aegis.views.tables import FLEET_MODE, LESSONS_MODE, RUNS, WITNESSES, WORKLOAD_MODE

_FIXED_IDS = {RunRequested.__name__: REQUEST_ID, FleetRequested.__name__: FLEET_REQUEST_ID, RunEnded.__name__: END_ID}
_FIXED_IDS |= {kind.__name__: CURATION_ID for kind in Curated.__subclasses__()}
_WITH_FINDINGS = (AttackFinished.__name__, PatchRejected.__name__)


def matters(record: Record) -> bool:
    """What cannot be read is left to `aegis log audit`: one bad event must not stop every other run."""
    wanted = record.id == _FIXED_IDS.get(record.type) or record.type in _WITH_FINDINGS
    return wanted and record.readable() is record


def project(connection: sa.Connection, records: Sequence[Record]) -> None:
    for record in records:
        match record.event:
            case RunRequested() as request:
                _begin(connection, record, request.mode, request.path, sha256(request.path), request.source.digest)
            case FleetRequested(command=command, subject=subject) if command == WORKLOAD_COMMAND:
                _begin(connection, record, WORKLOAD_MODE, subject)
            case FleetRequested(command=command, subject=subject):
                _begin(connection, record, FLEET_MODE, f"{command} {subject}")
            case Curated() as decision:
                _begin(connection, record, LESSONS_MODE, summary(decision))
            case RunEnded(verdict=verdict):
                connection.execute(RUNS.update().where(RUNS.c.run == record.run).values(verdict=verdict))
            case AttackFinished(findings=findings) | PatchRejected(findings=findings) if findings:
                rows = [{"position": n, "witness": found.witness.model_dump_json()} for n, found in enumerate(findings)]
                connection.execute(WITNESSES.insert().values(sequence=record.sequence, run=record.run), rows)


def _begin(
    connection: sa.Connection, record: Record, mode: str, target: str, path_digest: str = "", source_digest: str = ""
) -> None:
    row = RUNS.insert().values(
        run=record.run,
        sequence=record.sequence,
        at=_storable(record.at),
        mode=mode,
        target=_storable(target),
        path_digest=path_digest,
        source_digest=source_digest,
        request_digest=sha256(record.body),
    )
    connection.execute(row)


def _storable(text: str) -> str:
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")  # PostgreSQL has no NUL.
