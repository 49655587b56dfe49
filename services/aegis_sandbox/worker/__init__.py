"""What runs inside the jail. The fork server calls `warm` once, and `serve` in each child."""

import importlib
import os
import socket
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import torch

from aegis_sandbox import wire
from aegis_sandbox.adapter import compiler, extension_builds, extensions
from aegis_sandbox.adapter.stand_in import pretend
from aegis_sandbox.messages import GPU_ROLES, MESSAGES, Failed, Load, Loaded, Locate, Located, Message, Probe
from aegis_sandbox.monitor.signals import Unsupported
from aegis_sandbox.worker import libraries
from aegis_sandbox.worker.failures import explain, is_out_of_memory
from aegis_sandbox.worker.inspector import Inspector
from aegis_sandbox.worker.on_cpu import InterpretedCandidate
from aegis_sandbox.worker.on_gpu import GpuCandidate, RollCandidate, probe
from aegis_sandbox.worker.reader import Reader
from aegis_sandbox.worker.reference import Reference
from aegis_sandbox.worker.target import Target
from aegis_sandbox.worker.timer import Timer


class Role(Protocol):
    def answer(self, request: Message, buffers: list[bytearray]) -> tuple[Message, Sequence[wire.Buffer]]: ...


def warm() -> None:
    """Pays once for what every child would otherwise import or build. It must not touch CUDA or start a thread."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    importlib.import_module("triton.language.extra.cuda.libdevice")
    torch.randn(1, device="meta")
    if Path("/dev/nvidiactl").exists():  # The jail shows it only to a sandbox that wants a GPU.
        compiler.prime()
    for message in MESSAGES.values():
        message.model_rebuild()


def serve(channel: socket.socket, scratch: Path) -> None:
    os.environ["TRITON_CACHE_DIR"] = str(scratch / "triton-cache")
    role: Role | None = None
    while True:
        try:
            request, buffers = wire.receive(channel)
        except EOFError:
            return
        arrays: Sequence[wire.Buffer] = ()
        reply: Message
        try:
            if isinstance(request, Probe):
                reply = probe(request.look_for_gpu)
            elif isinstance(request, Load):
                role, reply = _load(request, buffers, scratch)
            elif isinstance(request, Locate):
                installed, arrays = libraries.read(request.paths)
                reply = Located(installed=installed)
            else:
                assert role is not None
                reply, arrays = role.answer(request, buffers)
        except (Exception, SystemExit, KeyboardInterrupt, Unsupported) as error:
            reply = Failed(reason=explain(error), out_of_memory=is_out_of_memory(error))
        wire.send(channel, reply, arrays)


def _load(request: Load, buffers: list[bytearray], scratch: Path) -> tuple[Role, Loaded]:
    def target() -> Target:
        return Target.load(request.target, dict(zip(request.files, buffers, strict=True)), scratch, request.installed)

    if request.role in GPU_ROLES:
        extension_builds.share_builds(scratch)
    else:
        pretend(request.gpu)
        extension_builds.skip_builds()
        extensions.watch(extensions.refuse)
    match request.role:
        case "reference":
            reference = Reference(target)
            return reference, Loaded(contract=reference.contract)
        case "cpu":
            return InterpretedCandidate(target, request.gpu), Loaded()
        case "prover":
            from aegis_sandbox.worker.prover import Reasoner  # No other worker needs Z3.

            return Reasoner(target, request.gpu), Loaded()
        case "cuda":
            return GpuCandidate(target, request.gpu), Loaded()
        case "roll":
            return RollCandidate(target, request.gpu), Loaded()
        case "timer":
            return Timer(target(), request.gpu), Loaded()
        case "inspector":
            return Inspector(target, request.gpu), Loaded()
        case "profiler":
            from aegis_sandbox.worker.profiler import Profiler  # It is also run as a program.

            return Profiler(request, buffers, scratch), Loaded()
        case "reader":
            return Reader(request, buffers, scratch), Loaded()
