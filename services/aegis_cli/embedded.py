"""The embedded mode: every service in this process, over a SQLite log."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from aegis.events import RunRequested
from aegis.locks import exclusive
from aegis.log import Record
from aegis.log.ids import new_run_id
from aegis.runtime import Service
from aegis.runtime.driver import Driver
from aegis.settings import Settings
from aegis.store import Store
from aegis.submission import Submission
from aegis_attestor.service import Attestor
from aegis_cli.endings import lock_of
from aegis_knowledge import service as knowledge
from aegis_knowledge.library import Library
from aegis_models import Provider
from aegis_oracle import service as oracle
from aegis_oracle.librarian import Librarian
from aegis_red import service as red
from aegis_sandbox.jail import ForkServer
from aegis_sandbox.service import Sandbox


class Embedded:
    def __init__(self, store: Store, server: ForkServer, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._sandbox = Sandbox(server, settings)
        self._attestor = Attestor(settings)
        self._library = Library(store, settings)
        self._provider = Provider.configured()
        self._librarian = Librarian.configured(settings.home)

    async def run(self, submission: Submission, observe: Callable[[Record], None]) -> list[Record]:
        request = submission.request()
        await submission.store(self._store.blobs)
        with ExitStack() as stack:
            return await self.drive(await self._claim(request, stack), request, observe)

    async def drive(self, run: str, request: RunRequested, observe: Callable[[Record], None]) -> list[Record]:
        """The caller holds the run's lock."""
        store = self._store
        with ExitStack() as stack:
            stack.callback(self._sandbox.release, run)
            stack.callback(self._library.close)
            records = await Driver(store.log, store.blobs, self.services(request), observe).drive(run, request)
            lock_of(self._settings, run).unlink(missing_ok=True)
            return records

    def services(self, request: RunRequested) -> Sequence[Service]:
        services = [
            oracle.service(self._librarian),
            knowledge.service(self._library),
            red.service(self._provider),
            self._sandbox.service(),
        ]
        if request.mode == "heal":
            # LibCST takes a while to import, and a check has no use for it.
            from aegis_blue import service as blue
            from aegis_verifier import service as verifier

            services += [blue.service(self._provider), verifier.service()]
        if request.mode == "tune":
            from aegis_evolver import service as evolver
            from aegis_verifier import service as verifier

            services += [evolver.service(self._provider), verifier.service()]
        return [*services, self._attestor.service()]

    async def _claim(self, request: RunRequested, stack: ExitStack) -> str:
        """The same request's interrupted run, if no live process holds it; or else a new one.

        A run with no lock file was imported, and nothing vouches for its events.
        """
        interrupted = await self._store.views.interrupted(request)
        for run in [*(run for run in interrupted if lock_of(self._settings, run).exists()), new_run_id()]:
            if stack.enter_context(exclusive(lock_of(self._settings, run), wait=False)):
                break
        return run
