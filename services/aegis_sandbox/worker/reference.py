"""The worker that holds the contract: it makes inputs, and says what the results should be."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from aegis.cases import MAX_EFFORT, Case, Dims, volume
from aegis.errors import BadInput
from aegis_sandbox.adapter.allocations import Hollowing, keeps_unfinished
from aegis_sandbox.adapter.precision import noise_of
from aegis_sandbox.adapter.stand_in import OnCuda
from aegis_sandbox.messages import (
    Calibrate,
    Calibrated,
    Expect,
    Expected,
    Impersonate,
    Impersonated,
    Message,
    Packed,
    Prepare,
    Prepared,
)
from aegis_sandbox.monitor.memory import Memory
from aegis_sandbox.monitor.signals import Unaddressable, Unsupported
from aegis_sandbox.wire import Buffer
from aegis_sandbox.worker import contract, failures, tensors
from aegis_sandbox.worker.calibration import calibrate
from aegis_sandbox.worker.impostors import impostors
from aegis_sandbox.worker.invoke import invoke
from aegis_sandbox.worker.target import Target
from aegis_sandbox.worker.validity import nearest_valid

# Below this volume inputs are made at once, without first asking how large they would be.
SURELY_SMALL = 2**16


class Reference:
    def __init__(self, load: Callable[[], Target]) -> None:
        with OnCuda():
            self._target = load()
        self.contract = contract.read(
            self._target, lambda dims: self._hollow_inputs(Case(dims=dims, effort=MAX_EFFORT))[0]
        )
        self._case = self.contract.everyday()
        self._arguments: Sequence[Packed] = ()
        self._buffers: list[bytes] = []
        self._results: list[torch.Tensor] = []

    def answer(self, request: Message, buffers: list[bytearray]) -> tuple[Message, Sequence[Buffer]]:
        if isinstance(request, Prepare):
            return self._prepare(request.case)
        if isinstance(request, Calibrate):
            return Calibrated(), self._calibrate(request)
        if isinstance(request, Impersonate):
            return self._impersonate()
        assert isinstance(request, Expect)
        return self._expect()

    def _prepare(self, case: Case) -> tuple[Prepared, Sequence[Buffer]]:
        dims = nearest_valid(self.contract, case.dims, self._is_valid)
        if dims is None:
            return Prepared(case=None), ()
        self._case = case = case.at(dims)
        if volume(dims) <= SURELY_SMALL:
            with OnCuda():
                given = self._target.inputs(dims, case.seed, extremes=case.seed % 2 == 1)
        else:
            try:
                given, hollow = self._hollow_inputs(case)
            except (Unaddressable, Unsupported):
                hollow = True
            if hollow:
                given = {}
                return Prepared(case=case, spent=keeps_unfinished(self._memory)), ()
        tensors.apply_values(self.contract, case, given)
        self._arguments, self._buffers = tensors.pack(given)
        return Prepared(case=case, arguments=self._arguments), self._buffers

    def _is_valid(self, dims: Dims) -> bool:
        valid = getattr(self._target.module, "valid", None)
        return valid is None or bool(valid(**self._target.resolve(dims)))

    def _hollow_inputs(self, case: Case) -> tuple[dict[str, Any], bool]:
        self._memory = Memory(0, sampled=True)
        with OnCuda(), Hollowing(self._memory, tensors.element_limit(case)) as mode:
            given = self._target.inputs(case.dims, case.seed, extremes=case.seed % 2 == 1)
        return given, mode.largest > 0

    def _expect(self) -> tuple[Expected, Sequence[Buffer]]:
        given = tensors.unpack(self._arguments, self._buffers)
        every = [value for value in given.values() if isinstance(value, torch.Tensor)]
        floats = [tensor for tensor in every if tensor.is_floating_point() and tensor.numel()]
        scale = max((float(tensor.float().abs().nan_to_num(0, 0, 0).max()) for tensor in floats), default=0.0)
        noise = max((noise_of(tensor.dtype) for tensor in floats), default=0.0)
        results = self._run(given)
        if not results:
            raise BadInput("`reference` returns no tensor and MUTATES names none, so there is nothing to compare")
        self._results = list(results.values())
        described, buffers = tensors.export(results)
        elements = max((tensor.numel() for tensor in every), default=0)
        return Expected(results=described, input_noise=noise, input_scale=scale, input_elements=elements), buffers

    def _impersonate(self) -> tuple[Impersonated, Sequence[Buffer]]:
        found = impostors(self._run, lambda: tensors.unpack(self._arguments, self._buffers))
        exported = {name: tensors.export(results) for name, results in found.items()}
        buffers = [buffer for _, own in exported.values() for buffer in own]
        return Impersonated(results={name: results for name, (results, _) in exported.items()}), buffers

    def _run(self, given: dict[str, Any]) -> dict[str, torch.Tensor]:
        try:
            with OnCuda():
                return invoke(self._target.module.reference, self.contract, given, self._case.seed)
        except Exception as error:
            if failures.is_from_a_launch(error):
                raise BadInput("`reference` launches a Triton kernel. It must be plain PyTorch") from None
            raise

    def _calibrate(self, request: Calibrate) -> list[bytes]:
        arguments, buffers = self._arguments, self._buffers
        return calibrate(self._run, lambda: tensors.unpack(arguments, buffers), self._results, request)
