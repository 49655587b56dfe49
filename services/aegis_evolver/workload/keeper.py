"""Runs commands, one for each line of its input, and kills whatever each leaves behind.

It is a process of its own because a caller that is killed clears nothing up. Its input then ends, and so does the work.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, TypedDict

from aegis import processes

MAX_OUTPUT_BYTES = 64 * 2**20
SIZE_CHECK_SECONDS = 0.1
# A launcher such as mpirun or srun needs a moment to stop the ranks that it started on other hosts.
GRACE_SECONDS = 5.0


class Order(TypedDict):
    arguments: list[str]
    env: dict[str, str]
    folder: str
    timeout: float


class Result(TypedDict):
    problem: str
    seconds: float


def run(order: Order, output: int, wakeups: int) -> Result:
    os.ftruncate(output, 0)
    os.lseek(output, 0, os.SEEK_SET)
    start = time.monotonic()
    try:
        child = subprocess.Popen(
            order["arguments"],
            cwd=order["folder"],
            env=order["env"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    except OSError as error:
        return Result(problem=f"{order['arguments'][0][:200]} could not be started: {error.strerror}.", seconds=0.0)
    try:
        problem = _watch(child, order["timeout"], output, wakeups)
        return Result(problem=problem, seconds=time.monotonic() - start)
    finally:
        _stop(child)


def _watch(child: subprocess.Popen[bytes], timeout: float, output: int, wakeups: int) -> str:
    deadline = time.monotonic() + timeout
    while True:
        code = child.poll()
        if os.fstat(output).st_size > MAX_OUTPUT_BYTES:
            return f"it printed over {MAX_OUTPUT_BYTES >> 20} MiB."
        if code is not None:
            return f"it was ended by signal {-code}." if code < 0 else f"it exited with {code}." * bool(code)
        if time.monotonic() > deadline:
            return f"it ran past the `timeout` of {timeout:g} s."
        ready, _, _ = select.select([sys.stdin.fileno(), wakeups], [], [], SIZE_CHECK_SECONDS)
        if sys.stdin.fileno() in ready:
            sys.exit()
        if ready:
            os.read(wakeups, 4096)


def _stop(child: subprocess.Popen[bytes]) -> None:
    try:
        if child.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(child.pid, signal.SIGTERM)
                child.wait(GRACE_SECONDS)
    finally:
        if child.poll() is None:
            processes.kill_group(child.pid)
            child.wait()
        processes.kill_descendants()


def _ignore(*_: Any) -> None:
    """Only a signal that has a handler wakes the watch."""


def main(output: int) -> None:
    processes.adopt_orphans()
    wakeups, bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, _ignore)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(BrokenPipeError):
        for line in sys.stdin:
            os.write(sys.stdout.fileno(), f"{json.dumps(run(json.loads(line), output, wakeups))}\n".encode())


if __name__ == "__main__":
    main(int(sys.argv[1]))
