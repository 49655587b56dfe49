"""Which SM runs which program. The kernel is compiled as usual, and its PTX gets a prologue that reports `%smid`.

The reports go to pinned host memory, where they outlive a trap.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from aegis.closeups import Roll
from aegis.hardware import Gpu
from aegis.observations import Program, Site
from aegis_sandbox import ptx
from aegis_sandbox.adapter import compiler
from aegis_sandbox.adapter.compiler import Specialisation
from aegis_sandbox.adapter.gpu import Hardware
from aegis_sandbox.adapter.launches import Call
from aegis_sandbox.messages import RollCall
from aegis_sandbox.monitor.signals import Unsupported

MAX_PROGRAMS = 2**23


class RollTaker(Hardware):
    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu)
        self.wanted: RollCall | None = None
        self.roll: Roll | None = None
        self._launches = 0
        self._card = torch.cuda.get_device_properties(0)
        self._table = torch.zeros(MAX_PROGRAMS, dtype=torch.int16, pin_memory=True)
        self._reports = self._table.numpy()

    def begin(self, call: Call) -> None:
        super().begin(call)
        self.roll, self._launches = None, 0

    def prepare(self, kernel: Specialisation, compile_for_real: Callable[[], Any]) -> Any:
        def instrumented() -> Any:
            compiled = compile_for_real()  # It is not loaded until it is first launched.
            text = ptx.reporting_sm(compiled.asm["ptx"], self._table.data_ptr(), MAX_PROGRAMS)
            compiled.kernel = compiler.assemble(text, kernel, self.gpu.capability)
            return compiled

        return super().prepare(kernel, instrumented)

    def launch(self, kernel: Specialisation, grid: Program, args: Sequence[Any], go: Callable[[], None]) -> None:
        wanted, number = self.wanted, self._launches
        self._launches += 1
        if wanted is None or number != wanted.launch:
            super().launch(kernel, grid, args, go)
            return
        if (kernel.site.function, grid) != (wanted.kernel, wanted.grid):
            raise Unsupported("the wrapper makes other launches on the GPU than on the interpreter")
        if kernel.options.num_ctas > 1:
            raise Unsupported("each program is a cluster, which spans several SMs")
        if math.prod(grid) > MAX_PROGRAMS:
            raise Unsupported(f"the launch has over {MAX_PROGRAMS:,} programs")
        torch.cuda.synchronize()
        self._reports.fill(0)
        try:
            super().launch(kernel, grid, args, go)
        finally:
            self.roll = self._read(wanted)

    def _check_canary(self, site: Site, name: str, tensor: torch.Tensor) -> None:
        """The kernel is known to be at fault, and must get as far as the launch that is wanted."""

    def _read(self, wanted: RollCall) -> Roll | None:
        sms = self._reports[: math.prod(wanted.grid)].reshape(wanted.grid[::-1]) - 1
        if not (reported := sms[sms >= 0]).size:
            return None
        return Roll(
            gpu=self._card.name,
            sms=tuple(None if (sm := int(sms[z, y, x])) < 0 else sm for x, y, z in wanted.programs),
            programs=tuple(np.bincount(reported, minlength=self._card.multi_processor_count).tolist()),
            trapped=bool(self.signature),
        )
