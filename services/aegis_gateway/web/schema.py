"""Prints the calls as OpenAPI, from which the page's TypeScript types are made."""

import json

from fastapi import FastAPI

from aegis_gateway.web.api import router

if __name__ == "__main__":
    app = FastAPI()
    app.include_router(router)
    print(json.dumps(app.openapi()))
