"""Prints the calls as OpenAPI, from which the page's TypeScript types are made."""

import json
from typing import Any

from fastapi import FastAPI

from aegis_gateway.web.api import router


def openapi() -> dict[str, Any]:
    app = FastAPI(title="The Aegis cockpit")
    app.include_router(router)
    return app.openapi()


if __name__ == "__main__":
    print(json.dumps(openapi()))
