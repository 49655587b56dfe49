"""A log as JSON Lines. A line is an event, or a blob that an event needs."""

import base64
import codecs
import json
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from aegis.attestation.dsse import json_object
from aegis.blobs import MAX_BLOB_BYTES, BlobReader, Blobs, FileBlobs
from aegis.errors import BadInput, Conflict, Corrupted, OverLimit, Rejected
from aegis.history.audit import Trust, audit, settled
from aegis.history.references import References
from aegis.log import Damage, EventLog, LogReader, Record, entry_of, trusted
from aegis.log.ids import FIRST_IDS
from aegis.log.sqlite import SqliteLog
from aegis.model import sha256

# The largest blob, in base64.
MAX_LINE_BYTES = MAX_BLOB_BYTES * 4 // 3 + 1024


@dataclass(frozen=True)
class Imported:
    runs: int
    events: int
    unfinished: int
    seals_unchecked: int


async def export(log: LogReader, blobs: BlobReader, runs: Sequence[str] = ()) -> AsyncIterator[str]:
    """Yields all that is intact, and only then raises if anything was not."""
    references, first_problem = References(blobs), ""
    for run in runs:  # Only a replay of the whole log shows its gaps.
        try:
            await settled([entry async for entry in log.replay(run)])
        except Corrupted as error:
            first_problem = first_problem or str(error)
    for entries in [log.replay(run) for run in runs] or [log.replay()]:
        async for entry in entries:
            try:
                yield json.dumps({"kind": "event", **(record := trusted(entry)).model_dump()})
                async for digest, data in references.unseen(record):
                    yield json.dumps({"kind": "blob", "digest": digest, "base64": base64.b64encode(data).decode()})
            except Corrupted as error:
                first_problem = first_problem or str(error)
    if first_problem:
        raise Rejected(f"The export is incomplete. {first_problem} `aegis log audit` lists what is damaged.")


async def import_lines(file: IO[bytes], log: EventLog, blobs: Blobs, trust: Trust) -> Imported:
    """Stores nothing unless all of the file passes an audit. An import that was cut short can be run again."""
    with tempfile.TemporaryDirectory(prefix="aegis-import-") as name:
        folder = Path(name)
        staged_blobs = FileBlobs(folder / "blobs")
        with closing(SqliteLog(folder / "events.sqlite", durable=False)) as staged:
            await _stage(file, staged, folder / "blobs")
            found = await audit(staged, staged_blobs, trust)
            if found.problems:
                raise Rejected(found.problems[0].message.replace(f"{folder}/blobs/", "the blob "))
            if not found.events:
                raise BadInput("The file holds no event. Give the output of `aegis log export`.")
            await _check_agreement(staged, log)
            references = References(staged_blobs)
            async for entry in staged.replay():
                async for _, data in references.unseen(record := trusted(entry)):
                    await blobs.put(data)
                if (await log.append(record, historic=True)).digest != record.digest:
                    raise Conflict(f"Run {record.run} gained another event {record.id} during the import.")
    return Imported(found.runs, found.events, found.unfinished, found.seals_unchecked)


async def _stage(file: IO[bytes], staged: EventLog, blob_folder: Path) -> None:
    for number, fields in _objects(file):
        match fields.pop("kind", None), fields:
            case "event", _:
                entry = entry_of(fields, 0)
                if isinstance(entry, Record) and (await staged.append(entry)).digest != entry.digest:
                    entry = entry.damage("is forged: an earlier line has another with its id")
                if isinstance(entry, Damage):
                    raise Rejected(f"Line {number}: {entry.message}")
            case "blob", {"digest": str(digest), "base64": str(encoded)}:
                try:
                    data = base64.b64decode(encoded, validate=True)
                except ValueError:
                    data = None
                if data is None or sha256(data) != digest:
                    raise Rejected(f"Line {number}: the blob {digest:.64} was changed.")
                (blob_folder / digest).write_bytes(data)
            case _:
                raise BadInput(f"Line {number} is neither an event nor a blob. Give a file from `aegis log export`.")


def _objects(file: IO[bytes]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES:
            raise OverLimit(f"Line {number} is over the limit of {MAX_LINE_BYTES >> 20} MiB.")
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise BadInput("The file is saved as UTF-16. Save it as UTF-8.")
        if text := line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                yield number, json_object(text)
            except ValueError as error:
                raise BadInput(f"Line {number} is not a JSON object: {error}.") from None


async def _check_agreement(staged: EventLog, log: EventLog) -> None:
    """Of a run that both have, one must hold the start of the other's."""
    async for entry in staged.replay():
        if entry.id in FIRST_IDS and (held := await log.read(entry.run)):
            for ours, theirs in zip(held, await staged.read(entry.run), strict=False):
                if ours.digest != theirs.digest:
                    raise Conflict(f"This log has a different run {entry.run}: they part at event {theirs.id}.")
