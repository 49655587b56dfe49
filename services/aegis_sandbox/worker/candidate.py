"""The worker that runs `candidate`. It reports what happened, and never sees what should have."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch

from aegis.observations import Symptom
from aegis_sandbox.adapter import launches, sites
from aegis_sandbox.messages import Blame, Blamed, Call, Called, Message
from aegis_sandbox.monitor.memory import NOWHERE
from aegis_sandbox.monitor.signals import Fatal, NeedsGpu, TooCostly, Unaddressable, Unsupported
from aegis_sandbox.wire import Buffer
from aegis_sandbox.worker import failures, tensors
from aegis_sandbox.worker.invoke import invoke
from aegis_sandbox.worker.target import Target


class Candidate(ABC):
    """What a call has in common on either device."""

    on_gpu: bool

    def __init__(self, target: Target) -> None:
        self.target = target
        target.withhold_reference()
        self.given: dict[str, Any] | None = None
        self.results: dict[str, torch.Tensor] = {}

    def answer(self, request: Message, buffers: list[bytearray]) -> tuple[Message, Sequence[Buffer]]:
        if isinstance(request, Blame):
            return self.blame(request), ()
        assert isinstance(request, Call)
        dropped: set[int] = set()
        while True:  # Each retry drops one more config.
            self.call = launches.Call(request.case, {}, dropped, request.contract.mutates)
            self.given, self.results = None, {}
            try:
                called, arrays = self._attempt(request, buffers)
            except launches.Retry:
                continue
            return self.annotate(request, called).model_copy(update={"launches": tuple(self.call.launches)}), arrays

    @abstractmethod
    def run(self, request: Call, buffers: list[bytearray]) -> None:
        """Makes the inputs, and passes them to `invoke`."""

    @abstractmethod
    def annotate(self, request: Call, called: Called) -> Called:
        """Adds what the device saw."""

    def blame(self, request: Blame) -> Blamed:
        kernel = self.call.launches[-1].kernel if self.call.launches else NOWHERE
        return Blamed(site=kernel, kernel=kernel.function)

    def adopt(self, given: dict[str, Any]) -> None:
        for name, value in given.items():
            if isinstance(value, torch.Tensor):
                self.call.sources[value.untyped_storage().data_ptr()] = name

    def invoke(self, request: Call, given: dict[str, Any]) -> None:
        self.given = given
        function, seed = self.target.module.candidate, request.case.seed
        self.results = invoke(function, request.contract, given, seed, self.before_backward)

    def before_backward(self, results: dict[str, torch.Tensor]) -> None:  # noqa: B027
        """Sees what the forward pass returned, of which only copies are compared."""

    def _attempt(self, request: Call, buffers: list[bytearray]) -> tuple[Called, Sequence[Buffer]]:
        try:
            self.run(request, buffers)
        except TooCostly:
            return Called(status="too-costly"), ()
        except Unaddressable:
            return Called(status="unaddressable"), ()
        except Unsupported as gap:
            return Called(status="skipped", note=str(gap), raw_cuda=isinstance(gap, NeedsGpu)), ()
        except launches.Declined as refusal:
            return Called(status="refused", note=str(refusal)), ()
        except (Fatal, launches.Unfit) as fault:
            return Called(symptoms=(fault.symptom,)), ()
        except Exception as error:
            return self._raised(error), ()
        if request.arguments is None or self.given is None:
            return Called(), ()
        described, arrays = tensors.export(self.results)
        written = tensors.sharing_storage(self.given, request.contract.mutates)
        kept = {n: v for n, v in self.given.items() if isinstance(v, torch.Tensor) and n not in written}
        called = Called(results=described, kept=tuple(kept), trial_site=self.call.trial_site)
        return called, [*arrays, *map(tensors.bits, kept.values())]

    def _raised(self, error: Exception) -> Called:
        reason, site = failures.explain(error), sites.raised_at(error)
        if self.given is not None and not self.call.launches and failures.is_refusal(error):
            return Called(status="refused", note=reason)
        if self.given is None or site is None or failures.is_the_sandboxes(error, on_gpu=self.on_gpu):
            return Called(status="skipped", note=reason)
        message = f"the wrapper raises {reason.partition(': ')[2]}"
        return Called(symptoms=(Symptom(kind="crash", mechanism="host-error", site=site, message=message),))
