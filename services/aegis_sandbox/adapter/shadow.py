"""Checks a launch by running it on the interpreter, on copies of its tensors. The originals are only read."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import triton
from triton.runtime.jit import create_function_from_signature

from aegis.hardware import gpu_for
from aegis.observations import Program, Symptom
from aegis_sandbox.adapter import compiler, stock
from aegis_sandbox.adapter.allocations import hollow_bytes, region_of, storage_bytes
from aegis_sandbox.adapter.compiler import Depth, Product, Specialisation
from aegis_sandbox.adapter.cpu import Interpreter
from aegis_sandbox.adapter.interpreter.builder import Builder
from aegis_sandbox.adapter.interpreter.language import Language
from aegis_sandbox.adapter.interpreter.tracing import TracingBuilder
from aegis_sandbox.adapter.launches import Call, tensor_in
from aegis_sandbox.adapter.modes import unobserved
from aegis_sandbox.monitor.memory import Memory
from aegis_sandbox.monitor.regions import Region
from aegis_sandbox.monitor.signals import Fatal, TooCostly, Unsupported

# Both are multiplied by the effort. One unit covers about a thousand programs of a row kernel.
WORK_PER_EFFORT = 5200
COPIED_BYTES_PER_EFFORT = 2**25
# Addresses and races do not depend on the architecture, and the grid limits are the same on all.
ARCH = "sm_90"


@dataclass(frozen=True)
class Checked:
    symptoms: tuple[Symptom, ...] = ()
    gap: str = ""
    sampled: bool = False


class _WholeTracing(TracingBuilder):
    """Follows wraps while every program runs, so that what an atomic returns is known."""

    create_atomic_rmw = Builder.create_atomic_rmw
    create_atomic_cas = Builder.create_atomic_cas


class _Copies:
    """Host copies of a launch's storages, with views and aliases kept. Past the allowance they are hollow."""

    def __init__(self, memory: Memory, allowance: int) -> None:
        self._memory, self._allowance = memory, allowance
        self._storages: dict[tuple[torch.device, int], torch.UntypedStorage] = {}

    def of(self, arg: Any) -> Any:
        if isinstance(arg, tuple):
            items = [self.of(item) for item in arg]
            return type(arg)(*items) if hasattr(arg, "_fields") else tuple(items)
        if (tensor := tensor_in(arg)) is None:
            return stock.compilable(arg)
        view = torch.empty(0, dtype=tensor.dtype, device="cpu")
        view.set_(self._storage(tensor), tensor.storage_offset(), tensor.shape, tensor.stride())
        if tensor is arg:
            return view
        wrapper = copy.copy(arg)  # a descriptor, or a reinterpreted tensor
        wrapper.base = view
        return wrapper

    def _storage(self, tensor: torch.Tensor) -> torch.UntypedStorage:
        storage = tensor.untyped_storage()
        key, size = (storage.device, storage.data_ptr()), storage.nbytes()
        if storage.device.type == "meta" or (tensor.numel() and not size):
            raise Unsupported("one of its tensors has no memory")
        if key not in self._storages:
            if size <= self._allowance:
                self._allowance -= size
                copied = storage_bytes(tensor).to("cpu", copy=True)
            elif self._memory.sampled:
                copied = hollow_bytes(size)
                region_of(self._memory, copied).guessed = True
            else:
                raise TooCostly
            self._storages[key] = copied.untyped_storage()
        return self._storages[key]


class Shadow(Interpreter):
    def __init__(self, effort: int) -> None:
        super().__init__(gpu_for(ARCH))
        self._effort = effort
        self._backend = compiler.backend_for(self.gpu.capability)
        plain = self._languages[False].builder
        self._languages[False] = Language(
            _WholeTracing(plain.options, plain.codegen_fns), self._backend.get_module_map()
        )
        self._functions: dict[int, tuple[Any, Any]] = {}
        self._binders: dict[int, Any] = {}

    def check(self, function: Any, grid: Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Checked:
        with unobserved(), stock.calls_routed_to(self._call):
            if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
                return Checked(gap="it was recorded into a CUDA graph, where its tensors cannot be read")
            function = self._compilable(function)
            named = {name: value for name, value in kwargs.items() if name in function.arg_names}
            given = function.signature.bind(*args, **named).arguments
            try:
                return self._attempt(function, grid, given, sampled=False)
            except TooCostly:
                early = tuple(self.memory.symptoms.values())
            partial = self._attempt(function, grid, given, sampled=True)
        symptoms = {symptom.key: symptom for symptom in (*early, *partial.symptoms)}
        gap = "too large to run whole (see --aegis-effort), so races and most programs were left out"
        return Checked(tuple(symptoms.values()), f"{gap}; {partial.gap}" if partial.gap else gap, partial.sampled)

    def _attempt(self, function: Any, grid: Program, given: Mapping[str, Any], *, sampled: bool) -> Checked:
        memory = Memory(WORK_PER_EFFORT * self._effort, sampled=sampled)
        self.begin(Call.caseless(), memory)
        copies = _Copies(memory, COPIED_BYTES_PER_EFFORT * self._effort)
        try:
            # Smallest first, so that the tensors which hold indices are real.
            copied = {name: copies.of(given[name]) for name in sorted(given, key=lambda name: _bytes(given[name]))}
            kernel, values = self._specialised(function, copied)
            self.launch(kernel, grid, values, lambda: None)
        except Fatal as fault:
            return Checked((*memory.symptoms.values(), fault.symptom), sampled=sampled)
        except Unsupported as gap:
            return Checked(tuple(memory.symptoms.values()), str(gap))
        finally:
            memory.release()  # The builder keeps its last memory, and need not keep the copies.
        return Checked(tuple(memory.symptoms.values()), next(iter(memory.gaps), ""), sampled)

    def _specialised(self, function: Any, given: Mapping[str, Any]) -> tuple[Specialisation, list[Any]]:
        if id(function) not in self._binders:
            binder = create_function_from_signature(function.signature, function.params, self._backend)
            self._binders[id(function)] = binder
        bound, kinds, rest = self._binders[id(function)](**given)
        options, signature, constants, attributes = function._pack_args(self._backend, {}, bound, kinds, rest)
        return Specialisation(function, signature, constants, attributes, options), list(bound.values())

    def _compilable(self, function: Any) -> Any:
        if id(function) not in self._functions:
            self._functions[id(function)] = function, stock.compilable(function)
        return self._functions[id(function)][1]

    def _call(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._languages[self.memory.traced].call(None, True, self._compilable(callee), *args, **kwargs)

    def _doubt(self, kernel: Specialisation, regions: list[Region], decisions: Iterable[Hashable]) -> None:
        """The next launch gets fresh copies."""

    def _may_write(self, kernel: Specialisation, decisions: Iterable[Hashable]) -> set[str]:
        """Under TRITON_INTERPRET, the functions that a kernel calls cannot be compiled."""
        return set(kernel.signature) if triton.knobs.runtime.interpret else super()._may_write(kernel, decisions)

    def _compile(self, kernel: Specialisation, depth: Depth) -> Product:
        """Whether a kernel compiles is for the real launch to show."""
        return Product()


def _bytes(arg: Any) -> int:
    tensor = tensor_in(arg)
    return 0 if tensor is None else tensor.untyped_storage().nbytes()
