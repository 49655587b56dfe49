"""Finds, measures and kills trees of processes, through /proc."""

import ctypes
import os
import re
import signal
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Freeing a large address space or a GPU context takes seconds.
KILL_TIMEOUT_S = 20
KILL_PAUSE_S = 0.002

_PR_SET_CHILD_SUBREAPER = 36
_RESIDENT_KIB = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Process:
    pid: int
    threads: int


class Snapshot:
    """Who is whose child, at one moment."""

    def __init__(self) -> None:
        self._children: defaultdict[int, list[Process]] = defaultdict(list)
        for entry in os.scandir("/proc"):
            # The name comes before these fields, and may itself hold spaces and brackets.
            if entry.name.isdigit() and (fields := _read(Path(entry, "stat")).rpartition(b")")[2].split()):
                parent, threads = int(fields[1]), int(fields[17])
                self._children[parent].append(Process(int(entry.name), threads))

    def children(self, pid: int) -> list[Process]:
        return self._children[pid]

    def family(self, head: Process) -> list[Process]:
        members = [head]
        for member in members:
            members += self._children.pop(member.pid, [])  # popped, so that a reused id cannot close a loop
        return members


def resident_bytes(pid: int) -> int:
    """Anonymous and shared memory in use. Address space that was only reserved costs nothing."""
    sizes = _RESIDENT_KIB.findall(_read(Path(f"/proc/{pid}/status")))
    if not sizes:  # the main thread has left, but others may carry on
        with suppress(OSError):
            threads = (_RESIDENT_KIB.findall(_read(task / "status")) for task in Path(f"/proc/{pid}/task").iterdir())
            sizes = next(filter(None, threads), [])
    return 1024 * sum(map(int, sizes))


def adopt_orphans() -> None:
    # A variadic function reads whole registers, and ctypes would pass an int as half of one.
    if ctypes.CDLL(None, use_errno=True).prctl(*map(ctypes.c_long, (_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), f"adopting orphans: {os.strerror(ctypes.get_errno())}")


def kill_group(leader: int) -> None:
    """One signal to a whole group outruns any fork loop in it. The leader must not have been reaped yet."""
    for kill in (os.killpg, os.kill):
        with suppress(ProcessLookupError):
            kill(leader, signal.SIGKILL)


def kill_descendants(*, sparing: Collection[int] = ()) -> None:
    """Kill and reap all that lives below this process, which must adopt orphans, but for some children's families."""
    deadline = time.monotonic() + KILL_TIMEOUT_S
    while time.monotonic() < deadline:
        snapshot = Snapshot()
        heads = [child for child in snapshot.children(os.getpid()) if child.pid not in sparing]
        if not heads:
            return
        for head in heads:
            for member in snapshot.family(head):
                with suppress(ProcessLookupError):
                    os.kill(member.pid, signal.SIGKILL)
            os.waitpid(head.pid, os.WNOHANG)
        time.sleep(KILL_PAUSE_S)
    raise TimeoutError(f"some processes were still alive {KILL_TIMEOUT_S} s after being killed")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""  # the process has just gone
