"""One child process that can be killed and started again."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

from local.host import LocalError, tool

# Generous, for a loaded machine. Waiting ends as soon as the process is ready or has exited.
START_SECONDS = 120.0
# Services promise to stop within 20 s.
STOP_SECONDS = 25.0
TAIL_LINES = 30

# Everything else is withheld, since the caller's environment may hold credentials.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
# Linux sends the parent-death signal when the forking *thread* ends, so all forks are made by one that stays.
_forker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="forker")


class Process:
    """Runs `command` with its output appended to `log`. With `ready`, starting waits until that returns true."""

    stop_signal = signal.SIGTERM
    orphan_signal = signal.SIGKILL

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        env: Mapping[str, str] | None = None,
        ready: Callable[[], bool] | None = None,
    ) -> None:
        self.command = [str(part) for part in command]
        self.log = log
        self.env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | dict(env or {})
        self._ready = ready
        self._log_start = 0
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        stop_all([self])

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self) -> None:
        if self.running:
            raise LocalError(f"{self.log.stem} is already running, as process {self.pid}.")
        self.log.parent.mkdir(parents=True, exist_ok=True)
        command = [tool("setpriv"), "--pdeathsig", self.orphan_signal.name, *self.command]
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            # In a session of its own, Ctrl-C reaches only the caller, which then stops things in order.
            self._child = _forker.submit(
                lambda: subprocess.Popen(
                    command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
                )
            ).result()
        if self._ready is not None:
            try:
                self.wait_until(self._ready)
            except BaseException:
                self.stop()
                raise

    def kill(self) -> None:
        child = self._started()
        child.kill()
        child.wait()

    def stop(self) -> int:
        """The exit code, negative for a signal. A process that has not stopped in time is killed."""
        stop_all([self])
        return self._started().wait()

    def wait_until(self, ready: Callable[[], bool], seconds: float = START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while True:
            self.check()
            if ready():
                return
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {seconds:g} s")
            time.sleep(0.05)

    def check(self) -> None:
        """Raises, with the end of the log, if the process has exited."""
        if (code := self._started().poll()) is not None:
            raise self._failure(f"exited with code {code}")

    def _failure(self, what: str) -> LocalError:
        said = self.log.read_bytes()[self._log_start :]  # An earlier start may have failed for another reason.
        tail = "\n".join(said.decode(errors="replace").splitlines()[-TAIL_LINES:])
        return LocalError(f"{self.log.stem} {what}. The end of {self.log}:\n{tail}")

    def _started(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            raise LocalError(f"{self.log.stem} has not been started.")
        return self._child


def stop_all(processes: Iterable[Process]) -> None:
    """Stops those that are running, all at once, so that their grace periods overlap."""
    children = [(process._started(), process.stop_signal) for process in processes if process.running]
    deadline = time.monotonic() + STOP_SECONDS
    try:
        for child, stop_signal in children:
            child.send_signal(stop_signal)
        for child, _ in children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(0, deadline - time.monotonic()))
    finally:
        for child, _ in children:
            child.kill()
            child.wait()
