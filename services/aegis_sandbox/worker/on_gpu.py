"""The worker that checks on a real GPU."""

import importlib
import importlib.util
import platform
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from aegis.cases import Case
from aegis.hardware import Gpu
from aegis.observations import GPU_TOO_SMALL
from aegis_sandbox.adapter import extensions, launches
from aegis_sandbox.adapter.modes import tensors_in
from aegis_sandbox.messages import Call, Called, Probed
from aegis_sandbox.monitor.memory import INT32_ELEMENTS
from aegis_sandbox.worker import tensors
from aegis_sandbox.worker.candidate import Candidate
from aegis_sandbox.worker.target import Target

if TYPE_CHECKING:
    from aegis_sandbox.adapter.gpu import Hardware


def probe(look_for_gpu: bool) -> Probed:
    versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
    versions["triton"] = importlib.import_module("triton").__version__
    if not look_for_gpu or not torch.cuda.is_available():
        return Probed(capability=None, problem=f"torch {torch.__version__} finds no CUDA device", versions=versions)
    if not importlib.util.find_spec("cuda") or not importlib.util.find_spec("cuda.bindings"):
        return Probed(capability=None, problem="guard pages need `pip install cuda-bindings`", versions=versions)
    major, minor = torch.cuda.get_device_capability()
    return Probed(capability=10 * major + minor, name=torch.cuda.get_device_name(), versions=versions)


def inputs_on_gpu(target: Target, case: Case, *, extremes: bool) -> dict[str, Any]:
    with torch.device("cuda"):
        made = target.inputs(case.dims, case.seed, extremes=extremes)
    # Some factories, such as `from_numpy`, ignore the default device.
    return {name: value.cuda() if isinstance(value, torch.Tensor) else value for name, value in made.items()}


class GpuCandidate(Candidate):
    on_gpu = True

    def __init__(self, load: Callable[[], Target], gpu: Gpu) -> None:
        self._engine = self._hardware(gpu)
        launches.install(self._engine)
        extensions.watch(self._engine.launch_extension)
        self._engine.begin(launches.Call.caseless())
        super().__init__(load())

    def _hardware(self, gpu: Gpu) -> "Hardware":
        from aegis_sandbox.adapter.gpu import Hardware  # It needs the CUDA bindings, which a CPU install lacks.

        return Hardware(gpu)

    def run(self, request: Call, buffers: list[bytearray]) -> None:
        case, allocator = request.case, self._engine.allocator
        self._engine.begin(self.call)
        self._largest = 0
        allocator.poison = request.poison
        allocator.placement = request.guard or ("start" if case.seed % 3 == 2 else "aligned-end")
        if request.arguments is None:
            made = inputs_on_gpu(self.target, case, extremes=True)
        else:
            made = tensors.unpack(request.arguments, buffers, "cuda")
        given, _ = tensors.apply_layouts(request.contract, case, made)
        self.adopt(given)
        self.invoke(request, given)
        self._largest = max((tensor.numel() for tensor in tensors_in((given, self.results))), default=0)
        torch.cuda.synchronize()

    def annotate(self, request: Call, called: Called) -> Called:
        engine = self._engine
        if engine.allocator.exhausted:
            return Called(status="skipped", note=GPU_TOO_SMALL, spent=True)
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            called = called.model_copy(update={"spent": True})
        seen = {"signature": engine.signature, "used_tf32": engine.used_tf32, "raw_cuda": engine.raw_cuda}
        return called.model_copy(update=seen | {"could_wrap": self._largest >= INT32_ELEMENTS})


class RollCandidate(GpuCandidate):
    """Its kernels are instrumented, so nothing that it does is judged."""

    def _hardware(self, gpu: Gpu) -> "Hardware":
        from aegis_sandbox.adapter.roll_call import RollTaker

        self._taker = RollTaker(gpu)
        return self._taker

    def run(self, request: Call, buffers: list[bytearray]) -> None:
        self._taker.wanted = request.roll_call
        super().run(request, buffers)

    def annotate(self, request: Call, called: Called) -> Called:
        return super().annotate(request, called).model_copy(update={"roll": self._taker.roll})
