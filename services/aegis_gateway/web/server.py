"""Listens for browsers, on the event loop of whoever hosts the gateway."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote

import uvicorn
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey

from aegis.addresses import Address
from aegis.attestation import load_public_keys
from aegis.errors import BadInput
from aegis.lessons import Reviewer
from aegis.settings import Settings
from aegis_gateway.access import read_pem, tls_pair
from aegis_gateway.desk import Desk
from aegis_gateway.web.app import make_app
from aegis_gateway.web.context import Cockpit
from aegis_gateway.web.guard import Guard, host_names
from aegis_gateway.web.transcripts import Transcripts

GRACE_SECONDS = 3
MAX_CONNECTIONS = 1024

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Site:
    address: Address
    token: str = field(repr=False)
    names: frozenset[str]
    keys: Sequence[EllipticCurvePublicKey]
    certificate: Path | None
    private_key: Path | None

    @classmethod
    def of(cls, address: Address, token: str, settings: Settings) -> Self:
        """Refuses what is wrong before anything starts."""
        tls_pair(settings)
        pem = read_pem(settings.trusted_keys, "AEGIS_TRUSTED_KEYS") if settings.trusted_keys else None
        try:
            keys = load_public_keys(pem) if pem else []
        except BadInput as error:
            raise BadInput(f"AEGIS_TRUSTED_KEYS cannot be used. {error}") from None
        names = host_names(settings.cockpit_hosts) | {address.host.lower()}
        return cls(address, token, names, keys, settings.tls_cert, settings.tls_key)

    @asynccontextmanager
    async def serving(
        self, desk: Desk, reviewer: Reviewer, own_keys: Callable[[], Sequence[EllipticCurvePublicKey]] = tuple
    ) -> AsyncIterator[str]:
        """Yields the link that lets a browser in."""
        cockpit = Cockpit(desk, reviewer, Transcripts(desk), lambda: [*self.keys, *own_keys()], asyncio.Event())
        config = uvicorn.Config(
            Guard(make_app(cockpit), self.token, self.names),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=GRACE_SECONDS,
            ssl_certfile=self.certificate,
            ssl_keyfile=self.private_key,
        )
        with self._bind() as listener:
            address, server = Address(*listener.getsockname()[:2]), _Guest(config)
            running = asyncio.create_task(server.serve([listener]))
            logger.info("serving the cockpit", extra={"address": str(address), "tls": config.is_ssl})
            if not (config.is_ssl or address.is_loopback):
                logger.warning("the cockpit's token travels in the clear: set AEGIS_TLS_CERT and AEGIS_TLS_KEY")
            host = "localhost" if address.host in ("0.0.0.0", "::") else self.address.host
            try:
                yield f"http{'s' * config.is_ssl}://{Address(host, address.port)}/#token={quote(self.token, safe='')}"
            finally:
                cockpit.closing.set()
                server.should_exit = True
                await running

    def _bind(self) -> socket.socket:
        host, port = self.address.host, self.address.port
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, UnicodeError):
            problem = self.address.why_unusable
            raise BadInput(f"The cockpit cannot listen on {self.address}: {problem}. Give it another.") from None
        # Connections inherit this. Without it, an answer's body waits 40 ms for its head to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return listener


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process is not this server's to stop."""
        yield
