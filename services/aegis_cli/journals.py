"""Joins the fleet's journal to the attestor, which seals its runs as it does all others."""

from collections.abc import Iterator
from contextlib import contextmanager

from aegis.events import CancelRequested, Curated, FleetFinished, RunEnded
from aegis.log.ids import new_run_id
from aegis.runtime import Service
from aegis.runtime.driver import Driver
from aegis.settings import Settings, load_settings
from aegis.store import Store
from aegis_attestor.keys import Keyring
from aegis_attestor.service import Attestor
from aegis_fleet.journal import Journal, open_journal


@contextmanager
def recording(command: str, subject: str) -> Iterator[Journal]:
    settings = load_settings()

    async def close(store: Store, run: str) -> None:
        if not settings.nats_url:  # There the served attestor hears of it.
            await seal(store, settings, run)

    with open_journal(settings, new_run_id(), command, subject, close) as journal:
        if not settings.nats_url:
            Keyring(settings).current()  # Nothing is changed by a run that could not be sealed.
        yield journal


async def seal(store: Store, settings: Settings, run: str) -> None:
    """Ends a run that no service carried out, if it has finished or was cancelled."""
    handlers = Attestor(settings).service().handlers
    ends = (FleetFinished, Curated, CancelRequested, RunEnded)
    closer = Service("attestor", {kind: handler for kind, handler in handlers.items() if issubclass(kind, ends)})
    if any(type(record.event) in closer.handlers for record in await store.log.read(run)):
        await Driver(store.log, store.blobs, [closer], lambda _: None).conclude(run)
