"""The zygote's record of one living worker, and the limits that it holds the worker to."""

import os
import signal
import socket
from dataclasses import dataclass

from aegis import processes
from aegis_sandbox.jail import wire
from aegis_sandbox.jail.child import OUT_OF_MEMORY_CODE
from aegis_sandbox.jail.output import Recorder
from aegis_sandbox.jail.values import Cause

MAX_OUTPUT_BYTES = 64 * 1024**2
# A compile runs a handful of programs, but LLVM starts a thread for each core.
MAX_PROCESSES = 64
MAX_THREADS = 1024


@dataclass
class Ward:
    pid: int
    request: wire.Spawn
    lifeline: socket.socket
    output: Recorder
    killed_for: Cause | None = None
    note: str = ""
    was_over_memory: bool = False

    def kill(self, cause: Cause) -> None:
        self.killed_for = self.killed_for or cause
        processes.kill_group(self.pid)

    def record_output(self) -> bool:
        """False once there is no more to record."""
        moved = self.output.record()
        if self.output.total_bytes > MAX_OUTPUT_BYTES:
            self.kill("output")
            return False
        return moved

    def police(self, family: list[processes.Process]) -> None:
        if len(family) > MAX_PROCESSES or sum(member.threads for member in family) > MAX_THREADS:
            self.note = f"Stopped for running more than {MAX_PROCESSES} processes or {MAX_THREADS} threads.\n"
            self.kill("killed")
            return
        sizes = [processes.resident_bytes(member.pid) for member in family]
        over = sum(sizes) > self.request.memory_bytes
        # Between fork and exec a child counts its parent's pages again, so the sum must be over twice running.
        if max(sizes) > self.request.memory_bytes or (over and self.was_over_memory):
            self.kill("memory")
        self.was_over_memory = over

    def report(self, status: int) -> None:
        """Tell the caller how the worker ended. Its whole family must be dead, or the pipe might never run dry."""
        while self.output.record():
            pass
        returncode = os.waitstatus_to_exitcode(status)
        wire.send(self.lifeline, wire.Ended(returncode, self._cause(returncode), self.note))
        self.lifeline.close()
        self.output.close()

    def _cause(self, returncode: int) -> Cause:
        if self.killed_for and returncode == -signal.SIGKILL:  # otherwise it was dead before the signal came
            return self.killed_for
        return "memory" if returncode == OUT_OF_MEMORY_CODE else "exited"
