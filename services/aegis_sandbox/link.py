"""The supervisor's end of one worker. A worker that dies, hangs or talks nonsense is replaced."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from aegis.hardware import Gpu
from aegis.observations import OUT_OF_TIME, Device
from aegis.settings import Settings
from aegis.sources import Installed
from aegis_sandbox import wire
from aegis_sandbox.jail import Exit, ForkServer, Limits, Worker
from aegis_sandbox.messages import GPU_ROLES, Failed, Load, Loaded, Message, Role

M = TypeVar("M", bound=Message)

# Importing a large library, or compiling for a GPU, takes longer than a step on a CPU. An import that builds a CUDA
# extension does both.
IMPORT_PATIENCE = 2
GPU_PATIENCE = 4
# CUDA's libraries alone take gigabytes of host memory.
GPU_EXTRA_BYTES = 6 * 2**30


class Trouble(Exception):
    """A worker gave no usable reply. The message says why."""

    def __init__(self, reason: str, *, out_of_memory: bool = False, exit: Exit | None = None, slow: bool = False):
        super().__init__(reason)
        self.out_of_memory = out_of_memory
        self.exit = exit  # None if the worker lives on
        self.slow = slow


@dataclass
class Jail:
    """What every worker of one run shares."""

    server: ForkServer
    gpu: Gpu
    step_seconds: float
    memory_bytes: int
    deadline: float  # the run's, on the monotonic clock
    device: Device = "cpu"  # the best that the run may use
    gpu_lock: Path | None = None  # held while timing, by all that share the GPU

    @classmethod
    def of(cls, server: ForkServer, gpu: Gpu, settings: Settings, deadline: float = math.inf) -> Self:
        return cls(server, gpu, settings.step_seconds, settings.worker_memory_mib * 2**20, deadline)


class Link:
    def __init__(
        self,
        jail: Jail,
        role: Role,
        target: str,
        files: Mapping[str, bytes],
        scratch: str,
        installed: Mapping[str, Installed] | None = None,
    ) -> None:
        self._jail = jail
        load = Load(role=role, target=target, files=tuple(files), gpu=jail.gpu, installed=dict(installed or {}))
        self._load = load, list(files.values())
        self._scratch = scratch
        self._on_gpu = role in GPU_ROLES
        self._worker: Worker | None = None
        self._loaded: Loaded | None = None
        self._closed = False
        self._unloadable: Trouble | None = None

    @property
    def running(self) -> bool:
        return self._worker is not None

    def start(self) -> Worker:
        """Has a worker import the target, without waiting for it."""
        if self._closed:
            raise Trouble("the run was stopped")
        if self._worker is None:
            memory = self._jail.memory_bytes + GPU_EXTRA_BYTES * self._on_gpu
            self._worker = self._jail.server.spawn(Limits(memory, cap_data=not self._on_gpu), self._scratch)
            wire.send(self._worker.channel, *self._load)
        return self._worker

    def loaded(self) -> Loaded:
        if self._unloadable:
            raise self._unloadable
        self.start()
        if self._loaded is None:
            try:
                self._loaded = self._exchange("importing the target", None, (), Loaded, IMPORT_PATIENCE)[0]
            except Trouble as trouble:
                # An import that raised will raise again, and may spend a minute in a compiler first.
                self._unloadable = None if trouble.exit or trouble.out_of_memory else trouble
                self.stop()
                raise
        return self._loaded

    def ask(
        self, what: str, request: Message, reply: type[M], buffers: Sequence[wire.Buffer] = (), patience: int = 1
    ) -> tuple[M, list[bytearray]]:
        """`what` names the target code that the request runs, for messages."""
        self.loaded()
        return self._exchange(what, request, buffers, reply, patience)

    def stop(self) -> Exit | None:
        worker, self._worker, self._loaded = self._worker, None, None
        return worker.stop() if worker else None

    def close(self) -> None:
        self._closed = True
        self.stop()

    def _exchange(
        self, what: str, request: Message | None, buffers: Sequence[wire.Buffer], reply: type[M], patience: int
    ) -> tuple[M, list[bytearray]]:
        channel = self.start().channel
        seconds = self._jail.step_seconds * patience * (GPU_PATIENCE if self._on_gpu else 1)
        deadline = min(time.monotonic() + seconds, self._jail.deadline)
        try:
            if request:
                channel.settimeout(seconds)
                wire.send(channel, request, buffers)
            answer, arrays = wire.receive(channel, deadline)
            if not isinstance(answer, reply | Failed):
                raise ValueError(type(answer).__name__)
        except TimeoutError:
            reason = f"{what} did not finish in {seconds:g} s. Is there an endless loop? (see AEGIS_STEP_SECONDS)"
            late = f"{OUT_OF_TIME} during {what} (see --budget)"
            raise Trouble(late if deadline == self._jail.deadline else reason, exit=self.stop(), slow=True) from None
        except (EOFError, OSError):
            exit = self.stop()
            raise Trouble(
                _obituary(what, exit), out_of_memory=bool(exit and exit.cause == "memory"), exit=exit
            ) from None
        except ValueError as error:
            raise Trouble(f"{what} disturbed the worker's channel: {str(error)[:200]}", exit=self.stop()) from None
        if isinstance(answer, Failed):
            raise Trouble(answer.reason, out_of_memory=answer.out_of_memory)
        return answer, arrays


def _obituary(what: str, exit: Exit | None) -> str:
    if exit is None:
        return "the run was stopped"
    if exit.cause == "memory":
        return f"{what} ran out of memory (see AEGIS_WORKER_MEMORY_MIB)"
    if exit.cause == "output":
        return f"{what} printed more than the limit"
    last = exit.output.strip().rpartition("\n")[2][:200]
    return f"{what} ended the process with {signature(exit)}" + (f": {last}" if last else "")


def signature(exit: Exit) -> str:
    return f"{exit.signal} (exit {exit.code})" if exit.signal else f"exit {exit.code}"
