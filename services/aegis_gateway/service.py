"""Serves the desk over gRPC, with health checks and reflection.

It hears no event. A call may emit RunRequested, CancelRequested, or a person's decision about a lesson.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from aegis.addresses import Address
from aegis.errors import BadInput
from aegis.generated.aegis_pb2_grpc import add_AegisServiceServicer_to_server
from aegis.lessons import Reviewer
from aegis.limits import MAX_SUBMISSION_BYTES
from aegis.settings import Settings
from aegis_gateway.access import tls_pair, token_of
from aegis_gateway.calls import Calls
from aegis_gateway.desk import Desk
from aegis_gateway.guard import SERVICE, Guard

# Long enough for any call but a watch, which resumes elsewhere.
GRACE_SECONDS = 3.0
MAX_CALLS = 4096
_OPTIONS = (
    # gRPC refuses anything larger unread. The extra is for the files' names.
    ("grpc.max_receive_message_length", MAX_SUBMISSION_BYTES + 2**20),
    # By default a second gateway would bind the same port, and take half of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.keepalive_time_ms", 60_000),
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listener:
    address: Address
    token: str | None = field(repr=False)
    tls: grpc.ServerCredentials | None

    @classmethod
    def of(cls, address: Address, settings: Settings) -> Self:
        token = token_of(settings)
        if token is None and not address.is_loopback:
            raise BadInput(
                f"A gateway on {address} can be reached from other machines, so it needs a token. "
                "Set AEGIS_TOKEN, for example to the output of `openssl rand -hex 24`."
            )
        pair = tls_pair(settings)
        return cls(address, token, grpc.ssl_server_credentials([pair]) if pair else None)


@asynccontextmanager
async def serving(
    listener: Listener, desk: Desk, reviewer: Reviewer
) -> AsyncIterator[Callable[[bool], Awaitable[None]]]:
    """Yields the way to set what health checks are told."""
    server = grpc.aio.server(interceptors=[Guard(listener.token)], options=_OPTIONS, maximum_concurrent_rpcs=MAX_CALLS)
    add_AegisServiceServicer_to_server(Calls(desk, reviewer), server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection((SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), server)
    address, tls = listener.address, listener.tls
    try:
        port = server.add_secure_port(str(address), tls) if tls else server.add_insecure_port(str(address))
    except RuntimeError:
        raise BadInput(f"Cannot listen on {address}: {address.why_unusable}. Change --listen.") from None
    await server.start()
    logger.info("listening", extra={"address": str(Address(address.host, port)), "tls": tls is not None})
    if not (tls or address.is_loopback):
        logger.warning("the token travels in the clear: set AEGIS_TLS_CERT and AEGIS_TLS_KEY, or end TLS in a proxy")

    async def set_health(well: bool) -> None:
        for name in ("", SERVICE):
            await checks.set(name, HealthCheckResponse.SERVING if well else HealthCheckResponse.NOT_SERVING)

    try:
        await set_health(True)
        yield set_health
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(GRACE_SECONDS)
