"""A worker's life, from the fork to its exit."""

import fcntl
import os
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from aegis import processes
from aegis_sandbox.jail import landlock, scratch, wire

OUT_OF_MEMORY_CODE = 251
"""The exit code for an uncaught MemoryError, which is how RLIMIT_DATA shows itself."""

# For the whole jail, between two rounds of the watchdog. The kernel exempts root.
MAX_JAIL_THREADS = 4096

_CHANNEL_FD = 3


@dataclass(frozen=True)
class Child:
    serve: Callable[[socket.socket, Path], None]
    request: wire.Spawn
    folder: Path
    channel_fd: int
    output_fd: int
    isolated: bool

    def run(self) -> NoReturn:
        """Never returns, whatever is raised: the frames above belong to the zygote."""
        code = 1
        try:
            code = self._serve()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code)

    def _serve(self) -> int:
        try:
            self._leave_zygote()
            self._confine()
            channel = socket.socket(fileno=_CHANNEL_FD)
            channel.setblocking(True)
            self.serve(channel, self.folder)
        except SystemExit as request:
            if isinstance(request.code, int | None):
                return (request.code or 0) & 0xFF
            print(request.code, file=sys.stderr)
            return 1
        except BaseException as error:
            with suppress(MemoryError):
                traceback.print_exc()
            return OUT_OF_MEMORY_CODE if isinstance(error, MemoryError) else 1
        return 0

    def _leave_zygote(self) -> None:
        os.setsid()
        processes.adopt_orphans()  # so that a daemon which it starts still counts against its limits
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(self.output_fd, 1)
        os.dup2(self.output_fd, 2)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(self.channel_fd, _CHANNEL_FD)
        fcntl.fcntl(_CHANNEL_FD, fcntl.F_SETFD, fcntl.FD_CLOEXEC)
        highest = max(int(entry.name) for entry in os.scandir("/proc/self/fd"))
        os.closerange(_CHANNEL_FD + 1, highest + 1)

    def _confine(self) -> None:
        scratch.move_into(self.folder)
        _lower(resource.RLIMIT_CORE, 0)
        if self.isolated:
            _lower(resource.RLIMIT_NPROC, MAX_JAIL_THREADS)
            landlock.confine_to(self.folder)
        if self.request.cap_data:
            _lower(resource.RLIMIT_DATA, self.request.memory_bytes)


def _lower(limit: int, value: int) -> None:
    _, hard = resource.getrlimit(limit)
    if hard != resource.RLIM_INFINITY:
        value = min(value, hard)
    resource.setrlimit(limit, (value, value))
