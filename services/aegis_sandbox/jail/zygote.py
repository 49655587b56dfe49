"""The process inside the jail that imports the entry module, then forks and polices the workers.

It has one thread, so that forking is safe. In a jail it is process 1: the kernel drops the signals that workers
send it, and kills them all when it ends.
"""

import gc
import importlib
import os
import selectors
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, cast

from aegis_sandbox.jail import linux, processes, scratch, wire
from aegis_sandbox.jail.child import Child
from aegis_sandbox.jail.output import Recorder
from aegis_sandbox.jail.values import Isolation
from aegis_sandbox.jail.ward import Ward

# At a few GB/s of page faults, a worker overshoots its memory by about 100 MB before it is seen.
WATCH_INTERVAL_S = 0.05


class Zygote:
    def __init__(
        self, control: socket.socket, serve: Callable[[socket.socket, Path], None], root: Path, isolated: bool
    ) -> None:
        self._control = control
        self._serve = serve
        self._folders = scratch.Folders(root)
        self._isolated = isolated
        self._wards: dict[int, Ward] = {}
        self._selector = selectors.PollSelector()
        self._selector.register(control, selectors.EVENT_READ, self._answer)
        # A child's death has only to end the wait; `_reap` runs after every one.
        wakeups, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(wakeups, selectors.EVENT_READ, partial(os.read, wakeups, 4096))

    def run(self) -> NoReturn:
        next_round = 0.0
        while True:
            for key, _ in self._selector.select(WATCH_INTERVAL_S if self._wards else None):
                if self._selector.get_map().get(key.fd) is key:  # an earlier handler may have buried its worker
                    key.data()
            self._reap()
            if self._wards and time.monotonic() >= next_round:
                self._police()
                next_round = time.monotonic() + WATCH_INTERVAL_S

    def _answer(self) -> None:
        match wire.receive(self._control):
            case wire.Spawn() as request, [lifeline_fd, channel_fd, ring_fd]:
                self._spawn(request, socket.socket(fileno=lifeline_fd), channel_fd, ring_fd)
            case wire.Discard(name), [reply_fd]:
                self._discard(name)
                with socket.socket(fileno=reply_fd) as reply:
                    wire.send(reply, wire.Done())
            case None, _:
                os._exit(0)  # the caller has gone, and the keeper clears up
            case _, descriptors:  # some were dropped for want of room; closing the rest tells the caller
                for descriptor in descriptors:
                    os.close(descriptor)

    def _spawn(self, request: wire.Spawn, lifeline: socket.socket, channel_fd: int, ring_fd: int) -> None:
        with ExitStack() as always, ExitStack() as on_failure:
            always.callback(os.close, channel_fd)
            on_failure.enter_context(lifeline)
            on_failure.callback(os.close, ring_fd)
            try:
                pipe_fd, output_fd = os.pipe()
                on_failure.callback(os.close, pipe_fd)
                always.callback(os.close, output_fd)
                folder = self._folders.open(request.scratch)
                pid = os.fork()
            except OSError as error:
                wire.send(lifeline, wire.Failed(str(error)))
                return
            if pid == 0:
                Child(self._serve, request, folder, channel_fd, output_fd, self._isolated).run()
            on_failure.pop_all()
        ward = self._wards[pid] = Ward(pid, request, lifeline, Recorder(pipe_fd, ring_fd, request.output_bytes))
        self._selector.register(lifeline, selectors.EVENT_READ, partial(self._on_hangup, ward))
        self._selector.register(pipe_fd, selectors.EVENT_READ, partial(self._on_output, ward))
        wire.send(lifeline, wire.Done())

    def _discard(self, name: str) -> None:
        for ward in [ward for ward in self._wards.values() if ward.request.scratch == name]:
            ward.kill("killed")
            self._bury(ward)
        self._folders.discard(name)

    def _on_hangup(self, ward: Ward) -> None:
        self._selector.unregister(ward.lifeline)
        ward.kill("killed")

    def _on_output(self, ward: Ward) -> None:
        if not ward.record_output():
            self._selector.unregister(ward.output.pipe_fd)

    def _reap(self) -> None:
        for ward in list(self._wards.values()):
            if os.waitid(os.P_PID, ward.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                self._bury(ward)

    def _bury(self, ward: Ward) -> None:
        processes.kill_group(ward.pid)
        _, status = os.waitpid(ward.pid, 0)
        del self._wards[ward.pid]
        # Its orphans are now this process's children. If they will not die, the error ends the whole jail.
        processes.kill_descendants(sparing=self._wards)
        for descriptor in (ward.lifeline.fileno(), ward.output.pipe_fd):
            with suppress(KeyError):
                self._selector.unregister(descriptor)
        ward.report(status)

    def _police(self) -> None:
        snapshot = processes.Snapshot()
        heads = snapshot.children(os.getpid())
        for head in heads:
            if ward := self._wards.get(head.pid):
                ward.police(snapshot.family(head))
        if any(head.pid not in self._wards for head in heads):  # a worker disowned it, to escape its limits
            processes.kill_descendants(sparing=self._wards)


def main(entry_name: str, isolation: str, root: str, control_fd: str, keeper_fd: str) -> NoReturn:
    linux.forbid_inspection()
    linux.adopt_orphans()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 does receive the signals that it has a handler for
    for descriptor in (control_fd, keeper_fd):
        os.set_inheritable(int(descriptor), False)
    scratch.move_into(Path(tempfile.mkdtemp(prefix="zygote-", dir=root)))
    os.write(int(keeper_fd), b"!")  # the mechanism works: any failure from here on is the entry's

    gc.disable()  # Imports make many objects, and little garbage.
    entry = importlib.import_module(entry_name)
    entry.warm()
    control = socket.socket(fileno=int(control_fd))
    zygote = Zygote(control, entry.serve, Path(root), isolated=isolation != "none")
    gc.freeze()  # or a worker's first collection would copy every page of the heap
    gc.enable()
    wire.send(control, wire.Ready(cast(Isolation, isolation)))
    zygote.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
