"""Writes a fleet command's run to the log. Each event is caused by the one before it."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel

from aegis.checks import EXIT_CODES, CheckResult, Gate
from aegis.errors import AegisError, CannotCheck
from aegis.events import (
    Event,
    FleetChanged,
    FleetChecked,
    FleetFinished,
    FleetInspected,
    FleetPlanned,
    FleetRequested,
    FleetStepFinished,
    StepStatus,
    Verdict,
)
from aegis.log import Record
from aegis.log.ids import CANCEL_ID, FLEET_REQUEST_ID
from aegis.settings import Settings
from aegis.store import Store, open_store

T = TypeVar("T")
# Called once the run has finished, to have it sealed.
Closer = Callable[[Store, str], Awaitable[None]]

MAX_TEXT_CHARS = 4000
_VERDICTS: dict[Gate, Verdict] = {"pass": "clean", "fail": "defective", "unknown": "inconclusive"}


class Journal:
    def __init__(self, run: str, store: Store, loop: asyncio.AbstractEventLoop) -> None:
        self.run = run
        self._store, self._loop = store, loop
        self._last: Record | None = None
        self._count = self._read_to = 0
        self._changed = False
        self._lock = threading.Lock()

    @property
    def finished(self) -> bool:
        return self._last is not None and self._last.type == FleetFinished.__name__

    def inspected(self, subject: str, summary: str, facts: BaseModel) -> None:
        digest = self.keep(facts.model_dump_json())
        self.append(
            FleetInspected(subject=_cut(subject), summary=_cut(summary), kind=type(facts).__name__, facts=digest)
        )

    def checked(self, subject: str, results: Iterable[CheckResult], criteria: BaseModel | None = None) -> None:
        digest = self.keep(criteria.model_dump_json()) if criteria else None
        self.append(FleetChecked(subject=_cut(subject), results=tuple(results), criteria=digest))

    def planned(self, summary: str, plan: str, *, approved: bool = False) -> str:
        """Returns the plan's digest, which is the SHA-256 of its text."""
        digest = self.keep(plan)
        self.append(FleetPlanned(summary=_cut(summary), plan=digest, approved=approved))
        return digest

    def changed(self, subject: str, summary: str, plan: str) -> None:
        self._changed = True
        self.append(FleetChanged(subject=subject, summary=_cut(summary), plan=plan))

    def step(self, step: str, status: StepStatus, detail: str = "") -> None:
        self.append(FleetStepFinished(step=step, status=status, detail=_cut(detail)))

    def finish(self, gate: Gate, message: str = "", exit_code: int | None = None) -> int:
        """Returns the exit code."""
        verdict = "healed" if gate == "pass" and self._changed else _VERDICTS[gate]
        exit_code = EXIT_CODES[gate] if exit_code is None else exit_code
        self.append(FleetFinished(verdict=verdict, message=_cut(message), exit_code=exit_code))
        return exit_code

    def keep(self, text: str) -> str:
        return _wait(self._loop, self._store.blobs.put(text.encode()))

    def append(self, event: Event) -> None:
        """Raises once the run has been cancelled, so that the work stops at its next event."""
        with self._lock:
            event_id = f"fleet.{event.topic}.{self._count}" if self._last else FLEET_REQUEST_ID
            self._last = _wait(self._loop, self._store.log.append(Record.of(self.run, event_id, event, self._last)))
            self._count += 1
            if not self.finished and _wait(self._loop, self._cancelled()):
                raise CannotCheck(f"Run {self.run} was cancelled.")

    async def _cancelled(self) -> bool:
        async for entry in self._store.log.replay(self.run, self._read_to):
            if entry.id == CANCEL_ID:
                return True
            self._read_to = entry.sequence
        return False


@contextmanager
def open_journal(settings: Settings, run: str, command: str, subject: str, close: Closer) -> Iterator[Journal]:
    """A block that does not call `finish`, or that raises, ends the run as inconclusive."""
    with _background_loop() as loop:
        stack = AsyncExitStack()
        store = _wait(loop, stack.enter_async_context(open_store(settings)))
        stack.push_async_callback(close, store, run)
        try:
            journal = Journal(run, store, loop)
            journal.append(FleetRequested(command=command, subject=_cut(subject)))
            message, exit_code = "", None
            try:
                yield journal
            except AegisError as error:
                message, exit_code = str(error), error.exit_code
                raise
            except BaseException as error:  # Its text is left out: a library's may hold a credential.
                message = f"Stopped by {type(error).__name__}."
                raise
            finally:
                if not journal.finished:
                    journal.finish("unknown", message, exit_code)
        finally:
            _wait(loop, stack.aclose())


@contextmanager
def _background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """The fleet's work blocks for minutes, and a NATS connection must answer pings meanwhile."""
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield loop
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


def _wait(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(work, loop).result()


def _cut(text: str) -> str:
    """Also replaces the surrogates that stand for a file name's undecodable bytes."""
    return text[:MAX_TEXT_CHARS].encode(errors="replace").decode()
