"""Finding runs, reading their events and files, and cancelling them."""

import json
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from aegis.artifacts import artifacts_of
from aegis.errors import NotFound
from aegis.events import Mode, Verdict
from aegis.history.audit import settled
from aegis.log import trusted
from aegis.model import Model
from aegis.views import RunList
from aegis_gateway.web.context import MAX_SEQUENCE, RunId, TheCockpit

MAX_PAGE = 500
MAX_WORDS_CHARS = 200

router = APIRouter()


class StoredEvent(Model):
    digest: str
    body: str  # indented JSON. As text, since JavaScript would round its large integers


@router.get("/runs")
async def runs(
    cockpit: TheCockpit,
    words: Annotated[str, Query(max_length=MAX_WORDS_CHARS)] = "",
    mode: Literal[Mode, "fleet", "lessons"] | None = None,
    verdict: Literal[Verdict, "unfinished"] | None = None,
    offset: Annotated[int, Query(ge=0, le=MAX_SEQUENCE)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
) -> RunList:
    views = cockpit.desk.views
    return await views.newest(words=words, mode=mode or "", verdict=verdict or "", offset=offset, limit=limit)


@router.post("/runs/{run}/cancel")
async def cancel(cockpit: TheCockpit, run: RunId) -> bool:
    """False if the run had ended."""
    return await cockpit.desk.cancel(run)


@router.get("/runs/{run}/events/{sequence}")
async def event(cockpit: TheCockpit, run: RunId, sequence: int) -> StoredEvent:
    entry = (await cockpit.transcripts.entries(run, sequence))[-1]
    if entry.sequence != sequence:
        raise NotFound(f"Run {run} has no event at sequence {sequence}.")
    record = trusted(entry)
    body = json.dumps(json.loads(record.body), indent=2, ensure_ascii=False)
    return StoredEvent(digest=record.digest, body=body)


@router.get("/runs/{run}/files/{name}", response_class=Response)
async def file(cockpit: TheCockpit, run: RunId, name: str) -> Response:
    files = await artifacts_of(await settled(await cockpit.transcripts.entries(run)), cockpit.desk.blobs)
    if name not in files:
        raise NotFound(f"Run {run} has no file {name!r:.100}. It has: {', '.join(files) or 'none'}.")
    saved = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(files[name], headers=saved, media_type="application/octet-stream")
