"""The modes under which a wrapper runs on ghosts, and the launches that it then makes."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace
from typing import Any, NoReturn
from unittest import mock

import torch
import triton.language as tl
from triton.runtime.jit import JITFunction

from aegis.hardware import Gpu
from aegis_prover import ttir
from aegis_prover.accesses import written_by
from aegis_prover.terms import FALSE, TRUE, Int, lift
from aegis_prover.traces import Dims, Launch, Pointer
from aegis_sandbox.adapter import compiler, launches
from aegis_sandbox.adapter.allocations import HostMode
from aegis_sandbox.adapter.compiler import CompileFailure, Specialisation
from aegis_sandbox.adapter.modes import unobserved
from aegis_sandbox.adapter.stand_in import OnCuda
from aegis_sandbox.adapter.symbolic import conversions, ghosts, numbers
from aegis_sandbox.adapter.symbolic.ghosts import Ghost
from aegis_sandbox.adapter.symbolic.numbers import is_symbolic, plain, term_of, wrap
from aegis_sandbox.adapter.symbolic.operators import follow, ghost_of
from aegis_sandbox.adapter.symbolic.path import PATH, is_narrow, unmodelled
from aegis_sandbox.adapter.symbolic.winners import Winners

# A compile-time constant with more values than this is first tried as an argument, which needs one compile for all.
MAX_CONSTANT_VALUES = 4
ALLOCATOR_ALIGNMENT = 512
_SET_DATA = vars(torch._C.TensorBase)["data"].__set__


class _Operators(HostMode):
    def run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return follow(op, args, kwargs)


class _MaybeCopy(torch.autograd.Function):
    @staticmethod
    def forward(_: object, ghost: Ghost) -> Ghost:
        return Ghost(ghosts.contiguous(ghost), ghost.dtype)

    @staticmethod
    def backward(_: object, gradient: Any) -> Any:
        return gradient


class _Methods(OnCuda):
    """What torch would answer by branching on every stride, or could not answer at all."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func == _SET_DATA:
            raise unmodelled("replaces a tensor's `data`")
        if len(args) == 1 and isinstance(ghost := args[0], Ghost) and not kwargs:
            place = ghost.place
            if func is torch.Tensor.is_contiguous:
                return PATH.decide(place.contiguous)
            if func is torch.Tensor.contiguous and place.contiguous is not FALSE:
                return ghost if place.contiguous is TRUE else _MaybeCopy.apply(ghost)  # type: ignore[no-untyped-call]
            if func is torch.Tensor.data_ptr:
                block = PATH.fresh("an address", 1, 2**40)
                return wrap(block * ALLOCATOR_ALIGNMENT + (place.origin + place.start) * (place.storage.bits // 8))
            if func in (torch.Tensor.untyped_storage, torch.Tensor.tolist, torch.Tensor.numpy):
                raise unmodelled(f"calls `{func.__name__}` on a tensor")
        return super().__torch_function__(func, types, args, kwargs)


@contextmanager
def on_ghosts() -> Iterator[None]:
    with _Methods(), _Operators(), mock.patch("builtins.len", _length):
        yield


def _length(sized: Any, real: Callable[[Any], int] = len) -> Any:
    """`len` insists on a plain number, which would pin the size."""
    return sized.shape[0] if type(sized) is Ghost and sized.place.dims else real(sized)


@dataclass(frozen=True)
class Made:
    """A launch as a real run reports it, with terms for its numbers."""

    kernel: str
    grid: tuple[Int, ...]
    numbers: dict[str, Int]
    tensors: dict[str, Dims]

    @classmethod
    def of(cls, kernel: str, grid: tuple[Int, ...], given: dict[str, Any]) -> "Made":
        numbers = {name: term_of(value) for name, value in given.items() if isinstance(value, int)}
        tensors = {name: launches.tensor_in(value) for name, value in given.items()}
        dims = {name: ghost_of(tensor).place.dims for name, tensor in tensors.items() if tensor is not None}
        return cls(kernel, grid, numbers, dims)


class Recorder:
    """Takes the place of the GPU: a launch is compiled as far as TTIR, and added to the path."""

    call: launches.Call

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.configs = 1  # the most that any autotuner has
        self.compiled_chars = 0
        self._specialise = JITFunction.run
        numbers.install()
        conversions.install()
        launches.install(self)
        self._winners = Winners()
        JITFunction.run = lambda function, *args, grid, warmup, **kwargs: self._run(
            function, args, kwargs, grid, warmup
        )

    def prepare(self, kernel: Specialisation, compile_for_real: Callable[[], Any]) -> Any:
        @cache
        def parsed(constants: tuple[str, ...]) -> ttir.Kernel | CompileFailure:
            """With these constants turned into arguments."""
            places = {(kernel.function.arg_names.index(name),) for name in constants}
            fixed = {path: value for path, value in kernel.constants.items() if path not in places}
            options = replace(kernel.options, sanitize_overflow=False, debug=False)
            loose = Specialisation(
                kernel.function, kernel.signature | dict.fromkeys(constants, "i32"), fixed, {}, options
            )
            try:
                text = compiler.ttir_of(loose, self.gpu.capability)
            except CompileFailure as failure:
                return failure
            self.compiled_chars += len(text)
            return _parse(text)

        return SimpleNamespace(signature=kernel.signature, parsed=parsed)

    def launch(self, *_: object) -> NoReturn:
        raise unmodelled("launches a compiled kernel directly")

    def _run(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any, warmup: bool) -> None:
        if warmup:
            raise unmodelled("compiles a kernel ahead of its launch")
        self.configs = max(self.configs, self.call.configs)
        if self.call.configs > 1:
            self._winners.note_launch(grid)
        options = {name: plain(value) for name, value in kwargs.items() if name not in function.arg_names}
        bound = function.signature.bind(*args, **{name: v for name, v in kwargs.items() if name not in options})
        bound.apply_defaults()
        given = {name: v.value if isinstance(v, tl.constexpr) else v for name, v in bound.arguments.items()}
        with unobserved():
            kernel, signature = self._compile(function, given, options)
        sizes = [*map(term_of, grid(dict(bound.arguments)) if callable(grid) else grid), lift(1), lift(1)]
        storages: list[ghosts.Storage] = []
        lowered = self.gpu.capability < compiler.DESCRIPTORS_IN_HARDWARE
        flat = tuple(arg for name in given for arg in _flatten(name, given[name], signature[name], storages, lowered))
        if len(flat) != len(kernel.blocks[0].args):
            raise unmodelled("passes a kind of argument that the prover does not know")
        launch = Launch(kernel, (sizes[0], sizes[1], sizes[2]), flat)
        PATH.steps.append(launch)
        self.launched.append(Made.of(function.fn.__code__.co_name, launch.grid, given))
        for storage in (storage for storage in storages if storage.contents):
            storage.contents = None if storage.number in written_by(launch) else storage.contents

    def begin(self, call: launches.Call) -> None:
        self.call = call
        self.launched: list[Made] = []
        self._winners.forget()

    def _compile(self, function: Any, given: dict[str, Any], options: dict[str, Any]) -> tuple[ttir.Kernel, Any]:
        """Tries the most general form first. Some kernels compile only for a given size, or a stride of 1."""
        constants = [parameter.name for parameter in function.params if parameter.is_constexpr]
        wide = [name for name in constants if type(given[name]) is torch.SymInt and _can_loosen(term_of(given[name]))]
        attempts = [(tuple(wide), False), *[((), False)] * bool(wide), ((), True)]
        for loosened, ones in attempts:
            stand_ins = {
                name: 2 if name in loosened else _pinned(value) if name in constants else _stand_in(value, ones)
                for name, value in given.items()
            }
            prepared = self._specialise(function, grid=None, warmup=True, **stand_ins, **options)
            kernel = prepared.parsed(loosened)
            if not isinstance(kernel, CompileFailure):
                return kernel, prepared.signature | dict.fromkeys(loosened, "i32")
        if kernel.droppable:
            raise launches.Unfit(kernel.symptom)
        raise RuntimeError(kernel.symptom.message)


_parse = cache(ttir.parse)


def _can_loosen(term: Int) -> bool:
    return not is_narrow(term, MAX_CONSTANT_VALUES) and term.within(-(2**31), 2**31) is TRUE


def _rebuilt(value: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


def _pinned(value: Any) -> Any:
    return _rebuilt(value, list(map(_pinned, value))) if isinstance(value, tuple) else plain(value)


def _stand_in(value: Any, ones: bool) -> Any:
    """A real value that Triton gives the same type."""
    if isinstance(value, torch.Tensor):
        return _empty(value.dtype)
    if isinstance(value, tuple):
        return _rebuilt(value, [_stand_in(item, ones) for item in value])
    if launches.tensor_in(value) is not None:
        if not hasattr(value, "block_shape"):
            raise unmodelled("passes a reinterpreted tensor")
        rank, descriptor = len(value.shape), copy.copy(value)
        descriptor.base, descriptor.shape, descriptor.strides = _empty(value.base.dtype), [16] * rank, [1] * rank
        descriptor.block_shape = list(map(plain, value.block_shape))
        return descriptor
    if type(value) is not torch.SymInt:
        return value.__class__(1) if is_symbolic(value) else value
    term = term_of(value)
    if ones and PATH.decide(term.equals(1)):
        return 1
    if not PATH.decide(term.within(-(2**63), 2**63)):
        raise unmodelled("passes an integer of over 63 bits")
    return 3 if PATH.decide(term.within(-(2**31), 2**31)) else 2**40 + 3


@cache
def _empty(dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(0, dtype=dtype)


def _flatten(
    name: str, value: Any, kind: Any, storages: list[ghosts.Storage], lowered: bool
) -> Iterator[Pointer | Int | None]:
    """As the IR takes them. A descriptor that is lowered to pointers has its padding, and its geometry twice."""
    if isinstance(kind, tuple):
        for item, item_kind in zip(value, kind, strict=True):
            yield from _flatten(name, item, item_kind, storages, lowered)
    elif kind == "constexpr":
        return
    elif (tensor := launches.tensor_in(value)) is not None:
        place = ghost_of(tensor).place
        storages.append(place.storage)
        yield place.pointer(name)
        if tensor is not value:
            geometry = (*value.shape, *value.strides)
            yield from map(term_of, (*geometry, value.padding == "nan", *geometry) if lowered else geometry)
    elif kind.startswith("*"):
        raise unmodelled("passes an address as a number")
    else:
        yield term_of(value) if kind[0] in "iu" else None
