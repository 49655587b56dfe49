"""The worker behind `aegis init`. It reads a function's signature, and tries drafts of a target for it."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from aegis.errors import BadInput
from aegis_sandbox.adapter import launches
from aegis_sandbox.adapter.cpu import Interpreter
from aegis_sandbox.adapter.signatures import unwrapped
from aegis_sandbox.adapter.stand_in import OnCuda
from aegis_sandbox.messages import Load, Message
from aegis_sandbox.monitor.memory import Memory
from aegis_sandbox.monitor.signals import Fatal, TooCostly, Unsupported
from aegis_sandbox.trials import Inspect, Inspected, Parameter, Tried, Try
from aegis_sandbox.wire import Buffer
from aegis_sandbox.worker import tensors
from aegis_sandbox.worker.failures import explain
from aegis_sandbox.worker.on_cpu import WORK_LIMIT
from aegis_sandbox.worker.target import MODULE_NAME, Target, import_file, seed_everything, write_files

MAX_PARAMETERS = 128
TRIAL_EFFORT = 4


class Reader:
    def __init__(self, request: Load, buffers: list[bytearray], scratch: Path) -> None:
        folder = write_files(dict(zip(request.files, buffers, strict=True)), scratch)
        self._engine = Interpreter(request.gpu)
        launches.install(self._engine)
        self._begin()
        with OnCuda():
            self._function = import_file(MODULE_NAME, folder / request.target).function

    def answer(self, request: Message, buffers: list[bytearray]) -> tuple[Message, Sequence[Buffer]]:
        if isinstance(request, Inspect):
            return self._inspect(), ()
        assert isinstance(request, Try)
        with OnCuda():
            return self._try(request), ()

    def _inspect(self) -> Inspected:
        if isinstance(self._function, type | torch.nn.Module) or not callable(self._function):
            kind = "class" if isinstance(self._function, type) else type(self._function).__name__
            raise BadInput(f"it is a {kind}. Name a function, or the `apply` of an autograd.Function.")
        function, hidden, wrappings = unwrapped(self._function)
        declared = list(inspect.signature(function).parameters.values())[hidden:]
        if len(declared) > MAX_PARAMETERS:
            raise BadInput(f"it has {len(declared)} parameters, and the limit is {MAX_PARAMETERS}.")
        parameters = tuple(
            Parameter(
                name=each.name,
                annotation="" if each.annotation is each.empty else inspect.formatannotation(each.annotation),
                optional=each.default is not each.empty,
                keyword_only=each.kind is each.KEYWORD_ONLY,
            )
            for each in declared
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        )
        try:
            source = inspect.getsource(function)
        except (OSError, TypeError):
            source = ""
        return Inspected(parameters=parameters, source=source, wrappings=wrappings)

    def _try(self, request: Try) -> Tried:
        module = ModuleType("draft")
        exec(compile(request.draft, "<draft>", "exec"), vars(module))
        target = Target("the draft", module)
        tried = self._call(target, module.candidate)
        if not request.with_reference:
            return tried
        other = self._call(target, module.reference)
        return tried.model_copy(update={"reference_problem": other.problem, "reference_launches": other.launches})

    def _call(self, target: Target, function: Callable[..., Any]) -> Tried:
        call, memory = self._begin()
        problem, fatal = "", None
        mutated: tuple[str, ...] = ()
        try:
            given = target.inputs({}, 0, extremes=True)
            before = {name: tensors.bits(value) for name, value in given.items() if isinstance(value, torch.Tensor)}
            seed_everything(1)
            function(*given.values())
            mutated = tuple(name for name, bits in before.items() if tensors.bits(given[name]) != bits)
        except (Fatal, launches.Unfit) as fault:
            fatal = fault.symptom
        except launches.Retry:
            problem = "its first autotune config does not fit the GPU"
        except TooCostly:
            problem = "the inputs are too large to try"
        except (Exception, Unsupported) as error:
            problem = explain(error)
        symptom = next(iter(memory.symptoms.values()), fatal)
        return Tried(problem=problem, symptom=symptom, launches=len(call.launches), mutated=mutated)

    def _begin(self) -> tuple[launches.Call, Memory]:
        call, memory = launches.Call.caseless(), Memory(TRIAL_EFFORT * WORK_LIMIT, sampled=False)
        self._engine.begin(call, memory)
        return call, memory
