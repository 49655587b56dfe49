"""The calls and the page together, and how Aegis's errors become statuses."""

from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from aegis import errors
from aegis_gateway.web.api import router
from aegis_gateway.web.context import Cockpit
from aegis_gateway.web.guard import API, refusal

BUNDLE = Path(__file__).parents[1] / "static"

# The first that fits.
_STATUSES: tuple[tuple[type[Exception], HTTPStatus], ...] = (
    (errors.Busy, HTTPStatus.TOO_MANY_REQUESTS),
    (errors.OverLimit, HTTPStatus.REQUEST_ENTITY_TOO_LARGE),
    (errors.NotFound, HTTPStatus.NOT_FOUND),
    (errors.BadInput, HTTPStatus.BAD_REQUEST),
    (errors.Unavailable, HTTPStatus.SERVICE_UNAVAILABLE),
    (errors.Corrupted, HTTPStatus.INTERNAL_SERVER_ERROR),
    (errors.AegisError, HTTPStatus.CONFLICT),
)


def make_app(cockpit: Cockpit) -> FastAPI:
    # FastAPI's own pages would load scripts from other hosts.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.cockpit = cockpit
    for kind in (errors.AegisError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    app.include_router(router)
    app.mount("/", GZipMiddleware(_Page(directory=BUNDLE), compresslevel=5))
    return app


class _Page(StaticFiles):
    def get_path(self, scope: Scope) -> str:
        """The page does its own routing, so any address that names no file is the page."""
        is_file = scope["path"].startswith((API, "/assets/", "/licenses.md"))
        return super().get_path(scope) if is_file else "index.html"


async def _explain(_: Request, error: Exception) -> Response:
    match error:
        case errors.AegisError():
            return refusal(next(status for kind, status in _STATUSES if isinstance(error, kind)), str(error))
        case RequestValidationError():
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"][1:] or problem["loc"]))
            return refusal(HTTPStatus.BAD_REQUEST, f"Cannot use that {where:.100}. {problem['msg']}.")
        case HTTPException():
            return refusal(error.status_code, f"{error.detail}.")
    problem = f"The gateway failed with {type(error).__name__}. Its log has more."
    return refusal(HTTPStatus.INTERNAL_SERVER_ERROR, problem)
