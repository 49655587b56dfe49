"""The worker that checks on the interpreter, under the monitor."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from aegis.hardware import Gpu
from aegis.observations import FORWARD_ONLY, Compiled, Deed
from aegis_sandbox.adapter import compiler, launches
from aegis_sandbox.adapter.allocations import Hollowing, Poisoning, keeps_unfinished, region_of
from aegis_sandbox.adapter.cpu import Interpreter
from aegis_sandbox.adapter.deeds import Deeds
from aegis_sandbox.adapter.interpreter.builder import Builder
from aegis_sandbox.adapter.listings import listing
from aegis_sandbox.adapter.modes import tensors_in
from aegis_sandbox.adapter.stand_in import OnCuda
from aegis_sandbox.messages import Blame, Blamed, Call, Called, Listing, Message
from aegis_sandbox.monitor.blame import blame
from aegis_sandbox.monitor.guards import GuardedMemory
from aegis_sandbox.monitor.magnifier import Magnifier
from aegis_sandbox.monitor.memory import INT32_ELEMENTS, Memory, Moment
from aegis_sandbox.monitor.regions import Rows
from aegis_sandbox.wire import Buffer
from aegis_sandbox.worker import tensors
from aegis_sandbox.worker.candidate import Candidate
from aegis_sandbox.worker.closeup import closeup
from aegis_sandbox.worker.target import Target

# Times the case's effort. It covers about a thousand programs of a row kernel.
WORK_LIMIT = 5200
# They stand in for a float that a wrapper reads from a hollow tensor, and lie on either side of most thresholds.
STAND_INS = (0.001, 20000.5)


class InterpretedCandidate(Candidate):
    on_gpu = False

    def __init__(self, load: Callable[[], Target], gpu: Gpu, builder: type[Builder] = Builder) -> None:
        self._engine = Interpreter(gpu, builder)
        launches.install(self._engine)
        self._memory = Memory(0, sampled=False)
        self._largest = 0
        self._number, self._gave_number = STAND_INS[0], False
        self._deeds: tuple[Deed, ...] = ()
        self._performed: Sequence[object] = ()
        self._built: set[int] = set()
        self._forward: dict[str, tuple[torch.Tensor, Moment]] = {}
        # A launch at import, such as a warm-up, is run and forgotten.
        self._engine.begin(launches.Call.caseless(), Memory(64 * WORK_LIMIT, sampled=False))
        with OnCuda():
            super().__init__(load())

    def answer(self, request: Message, buffers: list[bytearray]) -> tuple[Message, Sequence[Buffer]]:
        """A call that read a made-up number counts only if it takes the same course with a very different one."""
        self._number, self._gave_number = STAND_INS[0], False
        first, arrays = super().answer(request, buffers)
        if not self._gave_number:
            return first, arrays
        self._number = STAND_INS[1]
        second, _ = super().answer(request, buffers)
        assert isinstance(first, Called) and isinstance(second, Called)
        spent = first.spent or second.spent
        raised = any(symptom.mechanism == "host-error" for symptom in first.symptoms)
        if first.launches and not raised and _course(first) == _course(second):
            return first.model_copy(update={"spent": spent}), arrays
        note = "the wrapper is steered by a value that it reads from a tensor too large to compute"
        return Called(status="skipped", note=note, spent=spent), ()

    def run(self, request: Call, buffers: list[bytearray]) -> None:
        case, elements, memory = request.case, tensors.element_limit(request.case), _memory_for(request)
        self._memory, self._largest, self._forward, self._deeds = memory, 0, {}, ()
        self._engine.begin(self.call, memory)
        if request.arguments is not None:
            given, rows = tensors.apply_layouts(request.contract, case, tensors.unpack(request.arguments, buffers))
            self._register(given, rows)
            deeds = Deeds(memory, self.call.sources)
            self._performed = deeds.performed
            with OnCuda(), Poisoning(memory, request.poison, 4 * elements, deeds):
                self.invoke(request, given)
            narrow = any(tensor.is_floating_point() and tensor.itemsize < 4 for tensor in tensors_in(given))
            self._deeds = deeds.of_the_call(self.results, loosened_by_tf32=self._engine.used_tf32 and not narrow)
            return
        # Little real data is needed where no result is compared.
        with Hollowing(memory, elements // 8) as hollowing:
            with hollowing.on_cuda():
                made = self.target.inputs(case.dims, case.seed, extremes=True)
            given, rows = tensors.apply_layouts(request.contract, case, made)
            self._register(given, rows)
            hollowing.number = self._number
            hollowing.deeds = deeds = Deeds(memory, self.call.sources)
            self._performed = deeds.performed
            try:
                with hollowing.on_cuda():
                    self.invoke(request, given)
            finally:
                self._gave_number |= hollowing.gave_number
        self._largest, self._deeds = hollowing.largest, deeds.operators()

    def before_backward(self, results: dict[str, torch.Tensor]) -> None:
        self._forward = {name: (tensor.detach(), self._memory.now()) for name, tensor in results.items()}

    def _register(self, given: dict[str, Any], rows: dict[str, Rows]) -> None:
        self.adopt(given)
        for name, own in rows.items():
            region_of(self._memory, given[name]).restrict(own)

    def annotate(self, request: Call, called: Called) -> Called:
        memory = self._memory
        gap = next(iter(memory.gaps), "")
        if called.results is None:
            self.given, self.results, self._forward = None, {}, {}
        symptoms = (*memory.symptoms.values(), *called.symptoms)
        found = bool(symptoms) and called.status == "skipped"
        forward_only = self.call.under_autograd and not request.contract.grad
        return called.model_copy(
            update={
                "status": "ran" if found else called.status,
                "symptoms": symptoms,
                "note": "" if found else called.note or gap,
                "could_wrap": self._largest >= INT32_ELEMENTS,
                "spent": called.results is None and keeps_unfinished(memory),
                "used_tf32": self._engine.used_tf32,
                "deeds": self._deeds + (FORWARD_ONLY,) * forward_only,
                "kernels": tuple(self._build(request)) if request.build else (),
                "listing": self._listing() if request.listing and not symptoms else Listing(),
                "closeup": closeup(memory, self._engine) if isinstance(memory, Magnifier) else None,
            }
        )

    def _listing(self) -> Listing:
        kernels = {id(kernel): kernel for kernel in self._engine.kernels}
        return Listing(
            builds=tuple(listing(kernel, self._engine.gpu)[0] for kernel in kernels.values()),
            launched=tuple(list(kernels).index(id(kernel)) for kernel in self._engine.kernels),
            operators=tuple(map(str, self._performed)),
        )

    def _build(self, request: Call) -> list[Compiled]:
        built = []
        for kernel, launch in zip(self._engine.kernels, self.call.launches, strict=False):
            if id(kernel) in self._built:
                continue
            self._built.add(id(kernel))
            compiled = Compiled(kernel=kernel.site, case=request.case, autotuned=launch.configs > 1)
            try:
                facts = vars(compiler.build(kernel, self._engine.gpu.capability, "cubin"))
            except compiler.CompileFailure as failure:
                facts = {"error": failure.symptom.message}
            built.append(compiled.model_copy(update=facts))
        return built

    def blame(self, request: Blame) -> Blamed:
        fallback = super().blame(request)
        tensor, moment = self._forward.get(request.name, (self.results.get(request.name), self._memory.now()))
        tensor = (self.given or {}).get(request.name) if tensor is None else tensor
        if tensor is None:  # `candidate` returned nothing
            return fallback
        index = np.unravel_index(min(request.element, tensor.numel() - 1), tensor.shape) if tensor.numel() else ()
        element = int(tensor.storage_offset()) + sum(int(i) * s for i, s in zip(index, tensor.stride(), strict=False))
        region = self._memory.by_address.get(tensor.untyped_storage().data_ptr())
        return blame(self._memory, region, element * tensor.element_size(), fallback, moment)


def _memory_for(request: Call) -> Memory:
    work, sampled = WORK_LIMIT * request.case.effort, request.arguments is None
    if request.guard:
        return GuardedMemory(work, request.guard, sampled=sampled)
    return Magnifier(work, request.subject, sampled=sampled) if request.subject else Memory(work, sampled=sampled)


def _course(called: Called) -> tuple[object, ...]:
    """What a call did, apart from the floats that it passed."""
    launches = [
        (launch.kernel, launch.grid, launch.tensors, [n for n in numbers if type(n) is not float])
        for launch in called.launches
        for numbers in (launch.scalars.values(), launch.constants.values())
    ]
    return called.status, called.note, [symptom.key for symptom in called.symptoms], launches
