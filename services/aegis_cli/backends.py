"""Where a command's runs are: behind a gateway, on NATS, or in this home."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Protocol, TypeVar

from aegis.addresses import Address
from aegis.blobs import BlobReader
from aegis.errors import BadInput
from aegis.log import Entry, LogReader
from aegis.log.ids import RUN
from aegis.settings import Settings, load_settings
from aegis.store import open_store
from aegis.submission import Submission
from aegis.views import RunRow
from aegis_gateway.desk import Desk

T = TypeVar("T")


class Backend(Protocol):
    @property
    def log(self) -> LogReader: ...

    @property
    def blobs(self) -> BlobReader: ...

    async def submit(self, submission: Submission, request_id: str = "") -> str: ...

    def watch(self, run: str) -> AsyncGenerator[Entry, None]: ...

    async def cancel(self, run: str) -> bool: ...

    async def runs(self, *, prefix: str = "", after: int = 0, limit: int, unfinished: bool = False) -> list[RunRow]: ...


@asynccontextmanager
async def open_backend(settings: Settings, server: str | None) -> AsyncIterator[Backend]:
    if server is None:
        async with open_store(settings) as store:
            yield Desk(store, settings)
        return
    from aegis_gateway.client import RemoteDesk  # gRPC takes a while to import.

    async with RemoteDesk.open(Address.parse(server, "--server"), settings) as desk:
        yield desk


def with_backend(server: str | None, work: Callable[[Backend], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_backend(load_settings(), server) as backend:
            return await work(backend)

    return asyncio.run(run())


async def find_run(backend: Backend, prefix: str) -> str:
    rows = await backend.runs(prefix=prefix, limit=2) if RUN.fullmatch(prefix) else []
    if len(rows) == 1:
        return rows[0].run
    # A run whose first event is damaged is in no list.
    if RUN.fullmatch(prefix) and [entry async for entry in backend.log.replay(prefix)]:
        return prefix
    advice = "`aegis log list` shows them all."
    advice += " For a gateway's runs, give --server." * (isinstance(backend, Desk) and not rows)
    raise BadInput(f"{'Several' if rows else 'No'} runs start with {prefix!r}. {advice}")
