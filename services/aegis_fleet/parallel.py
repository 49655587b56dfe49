"""Works on many hosts at once, and stops on all of them at Ctrl-C."""

import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

from aegis.errors import Unavailable

T = TypeVar("T")

PARALLEL_HOSTS = 32
PAUSE_SECONDS = 0.05

_children: set[int] = set()


@contextmanager
def interruptible(pid: int) -> Iterator[None]:
    """For a process that a host's thread waits on. One that starts just after Ctrl-C does not get the terminal's."""
    _children.add(pid)
    try:
        yield
    finally:
        _children.discard(pid)


def on_each(
    names: Iterable[str], work: Callable[[str], T], at_once: int = PARALLEL_HOSTS
) -> dict[str, T | Unavailable]:
    """One host's failure does not cost the others' answers."""

    def attempt(name: str) -> T | Unavailable:
        try:
            return work(name)
        except Unavailable as error:
            return error

    return in_parallel(names, attempt, at_once)


def in_parallel(names: Iterable[str], work: Callable[[str], T], at_once: int = PARALLEL_HOSTS) -> dict[str, T]:
    pool, futures = ThreadPoolExecutor(at_once), dict[str, Future[T]]()
    try:
        for name in names:
            futures[name] = pool.submit(work, name)
        return {name: future.result() for name, future in futures.items()}
    except KeyboardInterrupt:
        pool.shutdown(wait=False, cancel_futures=True)
        _interrupt(list(futures.values()))
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _interrupt(futures: Sequence[Future[T]]) -> None:
    while not all(future.done() for future in futures):
        time.sleep(PAUSE_SECONDS)
        for pid in _children.copy():
            _children.discard(pid)  # A second signal would cut its clean-up short.
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGINT)
