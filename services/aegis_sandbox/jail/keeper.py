"""The process outside the jail that builds it, and tears it down when the caller or the zygote goes.

It is a process of its own because a caller that is killed clears nothing up, and a zygote that is still importing
notices nothing.
"""

import os
import select
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from aegis import processes
from aegis_sandbox.jail import bubblewrap, linux, namespaces, output, scratch, view, wire
from aegis_sandbox.jail.launch import Launch
from aegis_sandbox.jail.values import Isolation

# The control socket outlives a caller whose own forks hold it, so the keeper also checks who its parent is.
PARENT_CHECK_INTERVAL_MS = 500
MAX_REASON_CHARACTERS = 1000


def _unisolated(_: Sequence[view.Mount], command: Sequence[str]) -> NoReturn:
    os.execv(command[0], list(command))


_ENTER: dict[Isolation, Callable[[Sequence[view.Mount], Sequence[str]], NoReturn]] = {
    "bubblewrap": bubblewrap.enter,
    "namespaces": namespaces.enter,
    "none": _unisolated,
}


class Keeper:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._mounts = view.plan(launch)

    def run(self) -> wire.Message:
        """Try each mechanism in turn, and say why there is no jail, or no longer one."""
        reasons = []
        for mechanism in self._launch.mechanisms:
            entered, last_words = self._attempt(mechanism)
            if entered or mechanism == "none":
                return wire.Failed(last_words)
            reasons.append(f"{mechanism}: {last_words}")
        return wire.Unavailable(reasons)

    def _attempt(self, mechanism: Isolation) -> tuple[bool, str]:
        """Run a zygote to its end. The real start is the probe: nothing less shows that a mechanism works."""
        with output.new_file() as log:
            with ExitStack() as cleanup:
                root = view.SCRATCH
                if mechanism == "none":
                    root = Path(tempfile.mkdtemp(prefix="aegis-scratch-"))
                    cleanup.callback(scratch.delete, root)
                cleanup.callback(processes.kill_descendants)
                ours, theirs = os.pipe()
                cleanup.callback(os.close, ours)
                if os.fork() == 0:
                    self._become_zygote(mechanism, root, theirs, log.fileno())
                os.close(theirs)
                entered = bool(self._read(ours))
                if entered:
                    self._read(ours)  # returns when the zygote ends
            lines = output.read_tail(log).strip().splitlines()
        return entered, lines[-1][:MAX_REASON_CHARACTERS] if lines else "the process ended without a message"

    def _become_zygote(self, mechanism: Isolation, root: Path, keeper_fd: int, log_fd: int) -> NoReturn:
        try:
            os.dup2(log_fd, 1)
            os.dup2(log_fd, 2)
            os.set_inheritable(keeper_fd, True)
            linux.die_with_parent()
            linux.leave_session_keyring()
            arguments = [self._launch.entry, mechanism, str(root), str(self._launch.control_fd), str(keeper_fd)]
            # Unbuffered, so that a worker which crashes has said all that it printed.
            python = [sys.executable, "-u", "-P", "-m", "aegis_sandbox.jail.zygote"]
            _ENTER[mechanism](self._mounts, [*python, *arguments])
        except Exception as error:
            print(error, file=sys.stderr, flush=True)
        finally:
            os._exit(1)

    def _read(self, descriptor: int) -> bytes:
        """One byte from the zygote, or none at its end. Exits if the caller goes first."""
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        poll.register(self._launch.control_fd, select.POLLHUP)
        while True:
            ready = dict(poll.poll(PARENT_CHECK_INTERVAL_MS))
            if self._launch.control_fd in ready or os.getppid() != self._launch.caller_pid:
                sys.exit()
            if ready:
                return os.read(descriptor, 1)


def main(orders: str) -> None:
    launch = Launch.from_json(orders)
    processes.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a caller that ignores it passes that on, and waiting would fail
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with socket.socket(fileno=launch.control_fd) as control:
        try:
            wire.send(control, Keeper(launch).run())
        except OSError as error:
            wire.send(control, wire.Failed(str(error)))
