"""The panels' calls, each under `/api/runs/{run}`."""

from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import NonNegativeInt

from aegis_gateway.panels.die import DiePanel, die_panel
from aegis_gateway.panels.fault import FaultPanel, fault_panel
from aegis_gateway.panels.past import Past
from aegis_gateway.panels.patch import PatchPanel, patch_panel
from aegis_gateway.panels.speed import SpeedPanel, speed_panel
from aegis_gateway.web.context import TheMoment

router = APIRouter()


async def _past(moment: TheMoment) -> Past:
    return Past(moment.records, moment.blobs)


ThePast = Annotated[Past, Depends(_past)]


@router.get("/fault")
async def fault(past: ThePast, finding: NonNegativeInt = 0, case: NonNegativeInt | None = None) -> FaultPanel:
    return await fault_panel(past, finding, case)


@router.get("/die")
async def die(past: ThePast, finding: NonNegativeInt = 0, case: NonNegativeInt | None = None) -> DiePanel:
    return await die_panel(past, finding, case)


@router.get("/patch")
async def patch(past: ThePast, kernel: str | None = None, arch: str | None = None) -> PatchPanel:
    return await patch_panel(past, kernel, arch)


@router.get("/speed")
async def speed(past: ThePast) -> SpeedPanel:
    return await speed_panel(past)
