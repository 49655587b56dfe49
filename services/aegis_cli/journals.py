"""Joins the fleet's journal to the attestor, which seals its runs as it does all others."""

from collections.abc import Iterator
from contextlib import contextmanager

from aegis.log.ids import new_run_id
from aegis.settings import load_settings
from aegis.store import Store
from aegis_attestor.keys import Keyring
from aegis_cli.endings import seal
from aegis_cli.terminal import complain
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
        try:
            yield journal
        except KeyboardInterrupt:
            complain(f"Interrupted. `aegis log show {journal.run}` lists what was done.")
            raise
