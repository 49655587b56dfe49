"""Every call, in one router."""

from fastapi import APIRouter

from aegis_gateway.panels import routes as panels
from aegis_gateway.web import fleet, lessons, orders, overview, runs, streams, trust, tuning

router = APIRouter(prefix="/api")
for calls in (runs, orders, streams, overview, trust, tuning, lessons, fleet):
    router.include_router(calls.router)
router.include_router(panels.router, prefix="/runs/{run}")
