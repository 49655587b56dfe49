"""Ending a run in the embedded mode, where no served attestor would hear of it."""

from pathlib import Path

from aegis.events import CancelRequested, Curated, Event, FleetFinished, RunEnded, RunRequested, StepFailed
from aegis.locks import exclusive
from aegis.log import latest
from aegis.runtime import Service
from aegis.runtime.driver import Driver
from aegis.settings import Settings
from aegis.store import Store
from aegis_attestor.service import Attestor


def lock_of(settings: Settings, run: str) -> Path:
    return settings.home / "locks" / run


async def close_if_abandoned(store: Store, settings: Settings, run: str) -> None:
    """Ends a cancelled or failed run that no live process holds. One that does ends it itself."""
    if (request := latest(await store.log.read(run), RunRequested)) is None:
        await seal(store, settings, run)
        return
    with exclusive(lock_of(settings, run), wait=False) as held:
        if held:
            closer = _attestor_hearing(settings, CancelRequested, StepFailed, RunEnded)
            await Driver(store.log, store.blobs, [closer], lambda _: None).drive(run, request)
            lock_of(settings, run).unlink(missing_ok=True)


async def seal(store: Store, settings: Settings, run: str) -> None:
    """Ends a run that no service carried out, if it has finished or was cancelled."""
    closer = _attestor_hearing(settings, FleetFinished, Curated, CancelRequested, RunEnded)
    if any(type(record.event) in closer.handlers for record in await store.log.read(run)):
        await Driver(store.log, store.blobs, [closer], lambda _: None).conclude(run)


def _attestor_hearing(settings: Settings, *kinds: type[Event]) -> Service:
    handlers = Attestor(settings).service().handlers
    return Service("attestor", {kind: handler for kind, handler in handlers.items() if issubclass(kind, kinds)})
