"""What a call can ask for, by annotating a parameter."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from fastapi import Depends, Path, Query, Request

from aegis.blobs import BlobReader
from aegis.lessons import Reviewer
from aegis.log import Record
from aegis.log.ids import RUN
from aegis_gateway.desk import Desk
from aegis_gateway.web.transcripts import Transcripts

MAX_SEQUENCE = 2**53 - 1  # the last integer that JavaScript holds exactly

RunId = Annotated[str, Path(pattern=f"^{RUN.pattern}$")]
Until = Annotated[int | None, Query(ge=0, le=MAX_SEQUENCE)]


@dataclass(frozen=True)
class Cockpit:
    desk: Desk
    reviewer: Reviewer
    transcripts: Transcripts
    trusted_keys: Callable[[], Sequence[EllipticCurvePublicKey]]
    closing: asyncio.Event  # tells streams to end, so that their pages resume elsewhere


@dataclass(frozen=True)
class Moment:
    """A run, as it stood after one of its events."""

    records: Sequence[Record]
    blobs: BlobReader


async def _cockpit(request: Request) -> Cockpit:
    cockpit: Cockpit = request.app.state.cockpit
    return cockpit


TheCockpit = Annotated[Cockpit, Depends(_cockpit)]


async def _moment(cockpit: TheCockpit, run: RunId, until: Until = None) -> Moment:
    return Moment(await cockpit.transcripts.records(run, until), cockpit.desk.blobs)


TheMoment = Annotated[Moment, Depends(_moment)]
