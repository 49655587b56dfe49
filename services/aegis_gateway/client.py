"""A gateway's desk, from the other end of a connection. Calls and streams ride out a gateway's restart."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeVar, cast

import grpc
from grpc import StatusCode
from grpc.aio import AioRpcError

from aegis.addresses import Address
from aegis.blobs import check_size
from aegis.errors import AegisError, BadInput, CannotCheck, Corrupted, MissingBlob, NotFound, Unavailable
from aegis.generated import aegis_pb2 as pb
from aegis.generated import aegis_pb2_grpc
from aegis.lessons import Lesson, Query
from aegis.log import Entry
from aegis.model import sha256
from aegis.settings import Settings
from aegis.submission import Submission
from aegis.views import RunRow
from aegis_gateway import messages
from aegis_gateway.access import read_pem, token_of

T = TypeVar("T")

CALL_SECONDS = 120.0
# A gateway that has never answered is probably not there. One that has is probably restarting.
FIRST_PATIENCE_SECONDS = 5.0
PATIENCE_SECONDS = 120.0
PAUSE_SECONDS = 0.25
# Longer than a gateway takes to report that NATS is down.
QUIET_SECONDS = 45.0
_OPTIONS = (
    ("grpc.initial_reconnect_backoff_ms", 250),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A watch can be silent for minutes, and must still notice a peer that vanished.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
)
_PLAINLY = {
    "Connection refused": ("nothing listens there", "Check --server, and that the gateway is running."),
    "http1.x server": ("that is a web server, such as the cockpit", "Give --server the gateway's --listen address."),
}
# A gateway that stops cancels its streams.
_PASSING = (StatusCode.UNAVAILABLE, StatusCode.CANCELLED)

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())


class RemoteDesk:
    def __init__(self, channel: grpc.aio.Channel, address: Address, token: str | None) -> None:
        self.log = self.blobs = self
        self._stub = cast("aegis_pb2_grpc.AegisServiceAsyncStub", aegis_pb2_grpc.AegisServiceStub(channel))
        self._address = address
        self._metadata = grpc.aio.Metadata(*[("authorization", f"Bearer {token}")] * bool(token))
        self._patience = FIRST_PATIENCE_SECONDS

    @classmethod
    @asynccontextmanager
    async def open(cls, address: Address, settings: Settings) -> AsyncIterator[Self]:
        """With TLS, unless the gateway is on this machine or AEGIS_PLAINTEXT says otherwise."""
        token, options = token_of(settings), (*_OPTIONS, ("grpc.enable_http_proxy", int(not address.is_loopback)))
        if settings.plaintext or (address.is_loopback and not settings.tls_ca):
            channel = grpc.aio.insecure_channel(f"dns:///{address}", options)
        else:
            roots = read_pem(settings.tls_ca, "AEGIS_TLS_CA") if settings.tls_ca else None
            channel = grpc.aio.secure_channel(f"dns:///{address}", grpc.ssl_channel_credentials(roots), options)
        async with channel:
            yield cls(channel, address, token)

    async def submit(self, submission: Submission, request_id: str = "") -> str:
        request = messages.submission_to(submission, request_id or secrets.token_hex(16))
        return (await self._call(self._stub.SubmitRun, request)).run_id

    def watch(self, run: str) -> AsyncGenerator[Entry, None]:
        return self._entries(self._stub.WatchRun, pb.WatchRunRequest(run_id=run))

    async def cancel(self, run: str) -> bool:
        return not (await self._call(self._stub.CancelRun, pb.CancelRunRequest(run_id=run))).already_ended

    async def runs(self, *, prefix: str = "", after: int = 0, limit: int, unfinished: bool = False) -> list[RunRow]:
        request = pb.ListRunsRequest(
            id_prefix=prefix, page_token=str(after), page_size=limit, unfinished_only=unfinished
        )
        return list(map(messages.row_from, (await self._call(self._stub.ListRuns, request)).runs))

    async def replay(self, run: str | None = None, after: int = 0) -> AsyncGenerator[Entry, None]:
        request = pb.ReadEventsRequest(run_id=run or "", after_sequence=after)
        with suppress(NotFound):
            async for entry in self._entries(self._stub.ReadEvents, request):
                yield entry

    async def search(self, query: Query) -> list[Lesson]:
        request = pb.SearchLessonsRequest(**query.model_dump(exclude_none=True))
        return list(map(messages.lesson_from, (await self._call(self._stub.SearchLessons, request)).lessons))

    async def promote(self, lesson_id: str) -> Lesson:
        request = pb.PromoteLessonRequest(id=lesson_id)
        return messages.lesson_from((await self._call(self._stub.PromoteLesson, request)).lesson)

    async def reject(self, lesson_id: str, reason: str) -> Lesson:
        request = pb.RejectLessonRequest(id=lesson_id, reason=reason)
        return messages.lesson_from((await self._call(self._stub.RejectLesson, request)).lesson)

    async def faults(self) -> list[str]:
        return []  # All that NATS loses shows as damaged entries.

    async def get(self, digest: str) -> bytes:
        async def fetch() -> bytes:
            data, request = bytearray(), pb.FetchArtifactRequest(digest=digest)
            async for response in self._stub.FetchArtifact(request, metadata=self._metadata, timeout=CALL_SECONDS):
                data += response.chunk
                check_size(data)
            return bytes(data)

        try:
            data = await self._patiently(fetch)
        except NotFound as error:
            raise MissingBlob(str(error)) from None
        if sha256(data) != digest:
            raise Corrupted(f"The gateway sent something else for the blob {digest}.")
        return data

    async def _call(self, method: "grpc.aio.UnaryUnaryMultiCallable[Any, T]", request: object) -> T:
        return await self._patiently(lambda: method(request, metadata=self._metadata, timeout=CALL_SECONDS))

    async def _entries(
        self, method: Callable[..., Any], request: pb.WatchRunRequest | pb.ReadEventsRequest
    ) -> AsyncGenerator[Entry, None]:
        call = None

        async def read() -> Any:
            nonlocal call
            call = call or method(request, metadata=self._metadata)
            try:
                return await call.read()
            except AioRpcError:
                call = None
                raise

        try:
            while (response := await self._patiently(read)) is not grpc.aio.EOF:
                if response.WhichOneof("entry"):
                    entry = messages.entry_from(response)
                    request.after_sequence = entry.sequence
                    yield entry
        finally:
            if call:
                call.cancel()

    async def _patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        give_up = math.inf
        while True:
            start = time.monotonic()
            try:
                result = await attempt()
            except AioRpcError as error:
                now = time.monotonic()
                # An attempt that lasted was a quiet stream, so this outage is a new one.
                give_up = now + self._patience if now - start > QUIET_SECONDS else min(give_up, now + self._patience)
                if error.code() not in _PASSING or now > give_up:
                    raise self._explain(error) from None
                if self._patience == PATIENCE_SECONDS:
                    logger.warning("waiting", extra={"waiting_for": f"the gateway at {self._address}"})
                await asyncio.sleep(PAUSE_SECONDS)
            else:
                self._patience = PATIENCE_SECONDS
                return result

    def _explain(self, error: AioRpcError) -> AegisError:
        code, details, gateway = error.code(), error.details() or "", f"the gateway at {self._address}"
        if code == StatusCode.UNAUTHENTICATED:
            return BadInput(f"AEGIS_TOKEN is {'wrong' if len(self._metadata) else 'not set'}, and {gateway} needs it.")
        if code in _PASSING:
            advice = "Check --server, and that both ends agree on TLS (AEGIS_TLS_CA, AEGIS_PLAINTEXT)."
            details, advice = next((plain for sign, plain in _PLAINLY.items() if sign in details), (details, advice))
            return Unavailable(f"Cannot use {gateway}: {details.rstrip('. ')}. {advice}")
        kind = next((kind for kind, status in messages.STATUSES if status == code), None)
        return kind(details) if kind else CannotCheck(f"A call to {gateway} failed with {code.name}: {details}")
