"""One connection to NATS. Calls ride out restarts and elections, and a refusal is told from an outage."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.js.api import RawStreamMsg, StreamConfig
from nats.js.errors import APIError, NotFoundError

from aegis.errors import BadInput, CannotCheck, Unavailable
from aegis.jetstream import streams
from aegis.runtime.run import unless
from aegis.settings import Settings

T = TypeVar("T")

# Earlier servers can lose a stream in a crash, or ignore a consumer's filters.
OLDEST_SERVER = (2, 10, 23)
REQUEST_SECONDS = 3.0
# Longer than a restart or an election takes.
PATIENCE_SECONDS = 20.0
MAX_PAUSE_SECONDS = 1.0
CLUSTER_REPLICAS = 3
# Errors with these statuses mean a bad request, except for these codes: no peers yet, and no room.
_REFUSALS, _PASSING = (400, 403), (10005, 10023)
_DENIAL = re.compile(r'permissions violation for publish to "(.*?)"', re.IGNORECASE)

logger = logging.getLogger(__name__)


class Denied(CannotCheck):
    """This user may not publish to that subject."""


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.client = Client()
        self.js = self.client.jetstream(timeout=REQUEST_SECONDS)
        self.servers = [url.strip() for url in (settings.nats_url or "").split(",")]
        self.user, self.password = settings.nats_user, settings.nats_password
        self.tls = _trust(settings)
        self.name = "NATS at " + ",".join(url.rpartition("@")[2].removeprefix("nats://") for url in self.servers)
        self._replicas = settings.nats_replicas
        self._trouble = "it does not answer"
        self._denied: set[str] = set()
        self._unauthorized = asyncio.Event()
        self._given_up = False

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator["Connection"]:
        connection = cls(settings)
        try:
            await connection._connect()
            connection._check_version()
            for config in streams.configs(connection._replicas or connection._default_replicas()):
                await connection._ensure(config)
            yield connection
        finally:
            with suppress(nats.errors.Error, OSError, AssertionError):
                await connection.client.close()

    @property
    def options(self) -> dict[str, Any]:
        """For any client of these servers. A ping finds a peer that vanished without closing its socket."""
        timing = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.25, "ping_interval": 10}
        return {"servers": self.servers, "error_cb": self._note, **timing}

    async def call(self, request: Callable[[], Awaitable[T]], subject: str = "") -> T:
        """Repeats a request, which must be safe to repeat, until the servers answer it."""
        give_up, pause = time.monotonic() + PATIENCE_SECONDS, 0.05
        while True:
            try:
                return await request()
            except NotFoundError:
                raise
            except (nats.errors.Error, Unavailable, TimeoutError, OSError) as error:
                if subject.lower() in self._denied:  # The server says so beside the request, which just times out.
                    self._denied.discard(subject.lower())
                    refusal = f"{self.name} does not let {self.user or 'this user'} publish to {subject}."
                    raise Denied(f"{refusal} Check AEGIS_NATS_USER: each service has its own.") from None
                reason = getattr(error, "description", None) or str(error) or "it does not answer"
                if isinstance(error, APIError) and error.code in _REFUSALS and error.err_code not in _PASSING:
                    raise CannotCheck(f"{self.name} refused a request: {reason}.") from None
                if self.client.is_closed or time.monotonic() > give_up:
                    raise Unavailable(f"Cannot use {self.name}: {reason}. Is JetStream on?") from None
                if pause == MAX_PAUSE_SECONDS:
                    logger.warning("waiting for NATS", extra={"reason": reason})
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_PAUSE_SECONDS)

    async def message(self, stream: str, sequence: int, subject: str | None = None) -> RawStreamMsg | None:
        """The message at a sequence or, given a subject, the first to match from there on."""
        try:
            return await self.call(lambda: self.js.get_msg(stream, sequence, subject, next=subject is not None))
        except NotFoundError as error:
            if error.err_code == 10037:
                return None
            raise Unavailable(f"{self.name} has lost the stream {stream}: {error.description}.") from None

    async def messages(self, stream: str, subject: str, after: int = 0) -> AsyncIterator[RawStreamMsg]:
        """Asks the leader for each in turn. Unlike a consumer, this leaves nothing on a server to lose."""
        while message := await self.message(stream, after + 1, subject):
            after = message.seq or 0
            yield message

    async def _connect(self) -> None:
        async def refusal() -> None:
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._unauthorized.wait(), PATIENCE_SECONDS)
            finally:
                self._given_up = not self.client.is_connected

        password = self.password.get_secret_value() if self.password else None
        try:
            await unless(
                refusal(), self.client.connect(user=self.user, password=password, tls=self.tls, **self.options)
            )
        except (nats.errors.Error, ValueError):
            raise BadInput("AEGIS_NATS_URL must look like nats://host:port, with commas between several.") from None
        if self._unauthorized.is_set():
            raise BadInput(f"{self.name} refused the login. Check AEGIS_NATS_USER and AEGIS_NATS_PASSWORD.")
        if not self.client.is_connected:
            raise Unavailable(f"Cannot reach {self.name}: {self._trouble}. Check AEGIS_NATS_URL.")

    def _check_version(self) -> None:
        version = self.client.connected_server_version
        if (found := (version.major, version.minor, version.patch)) < OLDEST_SERVER:
            have, need = (".".join(map(str, numbers)) for numbers in (found, OLDEST_SERVER))
            raise CannotCheck(f"{self.name} is version {have}. Aegis needs nats-server {need} or later.")

    def _default_replicas(self) -> int:
        return CLUSTER_REPLICAS if self.client._server_info.get("cluster") else 1

    async def _ensure(self, wanted: StreamConfig) -> None:
        """Creates a missing stream. One that exists is checked and never updated: an update can erase history."""
        name = wanted.name or ""

        async def find() -> StreamConfig:
            try:
                return (await self.js.stream_info(name)).config
            except NotFoundError:
                pass
            try:
                return (await self.js.add_stream(wanted)).config
            except APIError as error:
                if error.err_code == 10058:
                    raise Unavailable(f"another process is creating the stream {name}") from None
                raise

        if problems := streams.differences(await self.call(find), wanted):
            raise CannotCheck(f"The stream {name} on {self.name} cannot be trusted: {'; '.join(problems)}.")

    async def _note(self, error: Exception) -> None:
        if self._given_up:  # The client loses a cancellation that meets a failing attempt, and would try for ever.
            raise asyncio.CancelledError
        trouble = str(error) or type(error).__name__
        if trouble != self._trouble:
            outage = {"waiting_for": self.name} if isinstance(error, OSError) else {}
            logger.warning("NATS reported an error", extra={"reason": trouble, **outage})
        self._trouble = trouble
        if denial := _DENIAL.search(trouble):
            self._denied.add(denial[1].lower().removeprefix("via."))  # as deploy/nats/users.conf diverts it
        if "authorization violation" in trouble.lower():
            self._unauthorized.set()


def _trust(settings: Settings) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=settings.nats_ca) if settings.nats_ca else None
    except OSError as error:
        raise BadInput(f"AEGIS_NATS_CA is {settings.nats_ca}, which cannot be loaded: {error.strerror}.") from None
