"""Runs launches on the GPU, between guard pages, and names the kernel that traps."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from triton.runtime.errors import OutOfResources

from aegis.hardware import Gpu
from aegis.observations import Access, Launch, Program, Site, Symptom
from aegis_sandbox.adapter import compiler, sites
from aegis_sandbox.adapter.compiler import Specialisation
from aegis_sandbox.adapter.fences import FencedAllocator
from aegis_sandbox.adapter.launches import MAX_LAUNCHES_KEPT, Call, Declined, Unfit, check_grid, launch_error, tensor_in
from aegis_sandbox.adapter.modes import tensors_in
from aegis_sandbox.monitor.memory import NOWHERE
from aegis_sandbox.monitor.signals import Fatal, Unsupported

_DRIVER_ERROR = re.compile(r"CUDA error|cudaError|CUDA_ERROR|illegal memory access|invalid configuration")


class Hardware:
    call: Call
    used_tf32 = raw_cuda = False

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.allocator = FencedAllocator()
        self.signature = ""  # the driver's words for a fault in the call in hand
        self._tf32: set[int] = set()

    def begin(self, call: Call) -> None:
        self.call, self.used_tf32, self.raw_cuda, self.signature = call, False, False, ""

    def prepare(self, kernel: Specialisation, compile_for_real: Callable[[], Any]) -> Any:
        try:
            compiled = compile_for_real()
        except (MemoryError, OSError):
            raise
        except Exception as error:
            raise (Unfit if compiler.is_droppable(error) else Fatal)(compiler.describe(kernel, error)) from None
        try:
            compiled._init_handles()
        except OutOfResources as error:
            raise Unfit(launch_error(kernel, f"the launch fails: {error}")) from None
        except Exception as error:
            raise Unsupported(f"Triton cannot load kernels on this machine: {error}") from None
        if "inputPrecision = tf32" in compiled.asm["ttir"]:
            self._tf32.add(id(kernel))
        return compiled

    def launch(self, kernel: Specialisation, grid: Program, args: Sequence[Any], go: Callable[[], None]) -> None:
        if self.allocator.exhausted:
            raise MemoryError
        self.used_tf32 |= id(kernel) in self._tf32
        torch.cuda.synchronize()  # An earlier fault belongs to the host code, not to this kernel.
        try:
            go()
            torch.cuda.synchronize()
        except (RuntimeError, ValueError) as error:
            self.signature = str(error).partition("\n")[0]
            check_grid(kernel, grid, self.gpu)
            raise Fatal(self._fault(kernel.site)) from None
        for name, arg in zip(kernel.signature, args, strict=True):
            if (tensor := tensor_in(arg)) is not None:
                self._check_canary(kernel.site, name, tensor)

    def launch_extension(self, name: str, args: Sequence[Any], go: Callable[[], Any]) -> Any:
        """One call of compiled code counts as one launch, at the line that makes it. Its grid is not known."""
        caller = sites.caller()
        site = (caller or NOWHERE).model_copy(update={"function": name})
        self.raw_cuda = True
        torch.cuda.synchronize()
        failure = None
        try:
            returned = go()
            torch.cuda._sleep(1)  # Any launch of torch's reports the error of one that nobody checked.
            torch.cuda.synchronize()
        except (RuntimeError, ValueError) as error:
            failure = str(error).strip().partition("\n")[0]
            if not (self.call.launches or _DRIVER_ERROR.search(failure)):
                raise Declined(f"{site.file}:{site.line}, in {name}: {failure}") from None
        if len(self.call.launches) < MAX_LAUNCHES_KEPT:
            launch = Launch(kernel=site, caller=caller, grid=(0, 0, 0), tensors={}, scalars={}, constants={})
            self.call.launches.append(launch)
        if failure is not None:
            self.signature = failure
            raise Fatal(self._fault(site))
        for number, tensor in enumerate(tensors_in(args)):
            self._check_canary(
                site, self.call.sources.get(tensor.untyped_storage().data_ptr(), f"tensor{number}"), tensor
            )
        for tensor in tensors_in(returned):
            self._check_canary(site, "result", tensor)
        if (byte := self.allocator.any_overwritten()) is not None:  # Code that is handed addresses names no tensor.
            self.signature = "a canary was overwritten"
            message = f"the kernel writes byte {byte} of a tensor, which is outside it"
            raise Fatal(Symptom(kind="oob-write", mechanism="trap", site=site, message=message, kernel=name))
        return returned

    def _fault(self, kernel: Site) -> Symptom:
        if "illegal memory access" not in self.signature:
            site, message = sites.caller() or kernel, f"the launch fails: {self.signature}"
            return Symptom(kind="crash", mechanism="launch-error", site=site, message=message, kernel=kernel.function)
        message = "the kernel reads or writes a guard page beside one of its tensors"
        return Symptom(kind="oob-read", mechanism="trap", site=kernel, message=message, kernel=kernel.function)

    def _check_canary(self, site: Site, name: str, tensor: torch.Tensor) -> None:
        storage, width = tensor.untyped_storage(), tensor.element_size()
        if (byte := self.allocator.overwritten(storage.data_ptr())) is not None:
            self.signature = "a canary was overwritten"
            offset = byte // width - int(tensor.storage_offset())
            access = Access(site=site, argument=name, offset=offset, size=storage.nbytes() // width, program=None)
            message = f"the kernel writes {name}[{offset}], and that tensor spans {access.size} elements"
            raise Fatal(
                Symptom(
                    kind="oob-write", mechanism="trap", site=site, message=message, kernel=site.function, access=access
                )
            )
