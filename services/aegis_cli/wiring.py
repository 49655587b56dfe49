"""What each service needs in a process of its own. A service that is not served is not imported."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Self

from aegis import metrics
from aegis.addresses import Address
from aegis.errors import BadInput, CannotCheck, Unavailable
from aegis.events import SERVICES
from aegis.jetstream.connection import Connection
from aegis.jetstream.consumer import Consumer, Subscription
from aegis.jetstream.host import Host
from aegis.jetstream.log import JetStreamLog
from aegis.jetstream.roster import StreamRoster
from aegis.runtime.feed import Feeds
from aegis.settings import Settings
from aegis.store import Store

if TYPE_CHECKING:
    from aegis_gateway.service import Listener
    from aegis_gateway.web.server import Site
    from aegis_models import Provider
    from aegis_oracle.librarian import Librarian

# A part runs until it is cancelled, and says through this whether it can work.
Ready = Callable[[bool], None]
Part = Callable[[Ready], Awaitable[None]]

LOOK_SECONDS = 2.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    services: Sequence[str]
    listener: "Listener | None"
    monitor: Address | None
    device: str
    no_isolation: bool
    # Each is read only in a process that serves those who use it.
    provider: "Provider | None" = None
    librarian: "Librarian | None" = None
    site: "Site | None" = None

    @classmethod
    def of(
        cls,
        services: Sequence[str],
        settings: Settings,
        listen: str,
        monitor: str | None,
        device: str,
        unisolated: bool,
        cockpit: str | None = None,
    ) -> Self:
        """Refuses what is wrong before anything waits for NATS."""
        if unknown := [name for name in services if name not in SERVICES]:
            raise BadInput(f"No service is called {unknown[0]!r}. There are: {', '.join(SERVICES)}.")
        listener, provider, librarian, site = None, None, None, None
        if "gateway" in services:
            from aegis_gateway.service import Listener

            listener = Listener.of(Address.parse(listen, "--listen"), settings)
        if cockpit is not None:
            from aegis_gateway.web.server import Site

            if not (listener and listener.token):
                raise BadInput("--cockpit is for the gateway, and needs AEGIS_TOKEN even on loopback.")
            site = Site.of(Address.parse(cockpit, "--cockpit"), listener.token, settings)
        if {"red", "blue", "evolver"} & set(services):
            from aegis_models import Provider

            provider = Provider.configured()
        if "oracle" in services:
            from aegis_oracle.librarian import Librarian

            librarian = Librarian.configured(settings.home)
        if not settings.nats_url:
            raise BadInput("Services meet on NATS, so set AEGIS_NATS_URL. `make up` starts NATS and every service.")
        address = Address.parse(monitor, "--monitor") if monitor else None
        unisolated = unisolated or settings.no_isolation
        return cls(list(dict.fromkeys(services)), listener, address, device, unisolated, provider, librarian, site)


class Wiring:
    def __init__(self, plan: Plan, settings: Settings, connection: Connection, store: Store) -> None:
        assert isinstance(store.log, JetStreamLog)
        self._plan, self._settings, self._connection, self._store = plan, settings, connection, store
        self._roster = StreamRoster(connection, settings.sandbox_wait_seconds)
        self._host = Host(store.log, store.blobs, self._roster, Feeds(store.log))

    def parts(self) -> dict[str, Part]:
        special: dict[str, Part] = {
            "gateway": self._gateway,
            "oracle": partial(self._plain, "oracle", librarian=self._plan.librarian),
            "red": partial(self._plain, "red", provider=self._plan.provider),
            "blue": partial(self._plain, "blue", provider=self._plan.provider),
            "evolver": partial(self._plain, "evolver", provider=self._plan.provider),
            "knowledge": self._knowledge,
            "sandbox": self._sandbox,
            "attestor": self._attestor,
        }
        parts = {name: special.get(name) or partial(self._plain, name) for name in self._plan.services}
        if "attestor" in parts:
            parts["deadlines"] = partial(self._consume, self._host.deadlines(self._settings.queue_seconds))
        return parts

    async def _plain(self, name: str, ready: Ready, **needs: object) -> None:
        await self._consume(self._host.subscription(import_module(f"aegis_{name}.service").service(**needs)), ready)

    async def _knowledge(self, ready: Ready) -> None:
        from aegis_knowledge.library import Library
        from aegis_knowledge.service import service

        with closing(Library(self._store, self._settings)) as library:
            await self._store.views.catch_up()
            await library.catch_up()
            await self._consume(self._host.subscription(service(library)), ready)

    async def _attestor(self, ready: Ready) -> None:
        from aegis.attestation import key_id
        from aegis_attestor.service import Attestor

        attestor = Attestor(self._settings)
        logger.info("signing", extra={"keyid": key_id(attestor.key.public_key())})
        await self._consume(self._host.subscription(attestor.service()), ready)

    async def _gateway(self, ready: Ready) -> None:
        from aegis_gateway.desk import Desk
        from aegis_gateway.service import serving
        from aegis_knowledge.curator import Curator
        from aegis_knowledge.library import Library

        assert self._plan.listener
        await self._store.views.catch_up()
        desk, reviewer = Desk(self._store, self._settings), Curator(Library(self._store, self._settings))
        cockpit = self._plan.site.serving(desk, reviewer) if self._plan.site else nullcontext()
        async with serving(self._plan.listener, desk, reviewer) as set_health, cockpit:
            while True:
                try:
                    metrics.QUEUE_DEPTH.labels("gateway").set(await self._store.views.queue_depth())
                    well = True
                except Unavailable as error:
                    logger.warning("waiting", extra={"reason": str(error)})
                    well = False
                await set_health(well)
                ready(well)
                await asyncio.sleep(LOOK_SECONDS)

    async def _sandbox(self, ready: Ready) -> None:
        from aegis_sandbox.pool import pool_of
        from aegis_sandbox.service import Sandbox
        from aegis_sandbox.start import start_server

        plan, want_gpu = self._plan, self._plan.device != "cpu"
        with start_server(self._settings.home, want_gpu=want_gpu, allow_unisolated=plan.no_isolation) as server:
            sandbox = Sandbox(server, self._settings)
            survey = await sandbox.survey(look_for_gpu=want_gpu)
            if plan.device == "cuda" and survey.capability is None:
                raise CannotCheck(f"--device cuda needs a GPU, and {survey.problem}.")
            pool = pool_of(survey)
            logger.info("joining a pool", extra={"pool": pool, "environment": survey.environment})
            # The consumer comes first: a job sent to a pool without one would reach nobody.
            async with self._consumer(self._host.subscription(sandbox.service(), pool)).running():
                async with self._roster.membership(pool, survey):
                    ready(True)
                    while server.alive:
                        await asyncio.sleep(LOOK_SECONDS)
                raise CannotCheck("The sandbox stopped unexpectedly. Check that the machine has free memory.")

    async def _consume(self, subscription: Subscription, ready: Ready) -> None:
        async with self._consumer(subscription).running():
            ready(True)
            await asyncio.Event().wait()

    def _consumer(self, subscription: Subscription) -> Consumer:
        return Consumer(self._connection, subscription, self._settings.ack_seconds)
