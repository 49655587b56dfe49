"""Every call, in one router."""

from fastapi import APIRouter

from aegis_gateway.panels import routes as panels

router = APIRouter(prefix="/api")
router.include_router(panels.router, prefix="/runs/{run}")
