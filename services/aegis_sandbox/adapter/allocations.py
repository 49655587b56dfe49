"""What host code allocates: poisoned when a case runs whole, and hollow when it is too large to."""

import gc
import math
import mmap
from collections.abc import Callable
from typing import Any

import torch

from aegis_sandbox.adapter.deeds import Deeds
from aegis_sandbox.adapter.modes import BUILT_IN_NAMESPACES, Mode, map_tensors, mutated, on_meta, tensors_in
from aegis_sandbox.adapter.stand_in import OnCuda
from aegis_sandbox.monitor.guards import MAP_NORESERVE
from aegis_sandbox.monitor.memory import Memory
from aegis_sandbox.monitor.regions import Region
from aegis_sandbox.monitor.signals import TooCostly, Unaddressable, Unsupported

aten = torch.ops.aten
_EMPTY = {aten.empty, aten.empty_like, aten.empty_strided, aten.empty_permuted, aten.new_empty, aten.new_empty_strided}
# These read a tensor's memory with no operator. The second set does so for the tensors in a list.
_PEEKS = {torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__, torch.Tensor.__dlpack__}
_GATHERS = {torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor}
# These do so when the legacy `torch.Tensor([t])` calls them, since it switches the dispatch modes off.
_NUMBERS = {torch.Tensor.__float__, torch.Tensor.__int__, torch.Tensor.__index__, torch.Tensor.__bool__}
_SIZED = {aten.empty, aten.empty_strided, aten.new_empty, aten.zeros, aten.new_zeros, aten.ones, aten.full}
# Integers steer addresses, so they stay real for longer than other data does.
INTEGER_ALLOWANCE = 4
MAX_HOLLOW_BYTES = 2**42


def region_of(memory: Memory, tensor: torch.Tensor) -> Region:
    storage = tensor.untyped_storage()
    return memory.region(storage.data_ptr(), storage.nbytes(), storage)


def keeps_unfinished(memory: Memory) -> bool:
    """Whether target code held on to a hollow or half-written tensor, as a cache does. It would spoil later cases."""
    unfinished: list[Any] = [region.owner for region in memory.regions.values() if region.guessed or region.writes]

    def held() -> bool:
        return any(torch._C._storage_Use_Count(storage._cdata) > 1 for storage in unfinished)

    if held():
        gc.collect()
    return held()


def storage_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def hollow_bytes(size: int) -> torch.Tensor:
    """An address range, which takes no memory until it is touched."""
    pages = mmap.mmap(-1, size, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
    return torch.frombuffer(pages, dtype=torch.uint8)


class HostMode(Mode):
    """Follows a wrapper into its `torch.library` operators, where many libraries keep their launches."""

    def on_cuda(self) -> OnCuda:
        """The function mode that goes with this one."""
        return OnCuda()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keys = torch._C.DispatchKey
        if func.has_kernel_for_dispatch_key(keys.CompositeImplicitAutograd):
            # Inside an operator, or in inference mode, `contiguous` and its like arrive whole.
            with self:
                return func.decompose(*args, **(kwargs or {}))
        if func.namespace in BUILT_IN_NAMESPACES:
            return self.run(func, args, kwargs or {})
        backend = keys.CUDA if func.has_kernel_for_dispatch_key(keys.CUDA) else keys.CPU
        with self, torch._C._EnableTorchFunction(), self.on_cuda():
            return func.redispatch(torch._C.DispatchKeySet(backend), *args, **(kwargs or {}))


class Poisoning(HostMode):
    """Fills what `empty` returns with one byte, so that reading it shows in the results."""

    def __init__(self, memory: Memory, poison: int, element_limit: int, deeds: Deeds) -> None:
        super().__init__()
        self._memory, self._poison, self._limit, self._deeds = memory, poison, element_limit, deeds

    def run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op.overloadpacket in _SIZED:
            size = next(arg for arg in args if isinstance(arg, list))
            if math.prod(size) > self._limit:
                raise TooCostly
        result = op(*args, **kwargs)
        self._deeds.note(op, args, kwargs, result)
        if op.overloadpacket in _EMPTY and result.numel():
            storage_bytes(result).fill_(self._poison)
            region_of(self._memory, result).poison = self._poison
        return result


def _undispatched() -> bool:
    return torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python)


class _NoPeeking(OnCuda):
    def __init__(self, is_guessed: Callable[[torch.Tensor], bool]) -> None:
        self._is_guessed = is_guessed

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        peeks = func in _PEEKS or (func in _NUMBERS and _undispatched())
        if peeks or func in _GATHERS:
            read = [arg for arg in (*args, *(kwargs or {}).values()) if peeks or isinstance(arg, list | tuple)]
            if any(map(self._is_guessed, tensors_in(read))):
                raise Unsupported(f"the wrapper reads values (`{func.__name__}`) from a tensor too large to compute")
        return super().__torch_function__(func, types, args, kwargs)


class Hollowing(HostMode):
    """Gives large tensors an address range and no memory, and skips the operators that would fill them.

    Views, strides and pointers all stay real, so a wrapper does just what it would do at that size.
    """

    def __init__(self, memory: Memory, element_limit: int) -> None:
        super().__init__()
        self._memory, self._limit = memory, element_limit
        self.largest = 0  # the elements of the largest hollow tensor
        self.number: float | None = None  # what `.item()` gives for a float that was never computed
        self.gave_number = False
        self.deeds: Deeds | None = None

    def on_cuda(self) -> OnCuda:
        return _NoPeeking(self._is_guessed)

    def run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._run(op, args, kwargs)
        if self.deeds:
            self.deeds.note(op, args, kwargs, result)
        return result

    def _run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op.is_view or op.overloadpacket in (aten._unsafe_view, aten.set_) or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        guessed = op.overloadpacket not in _EMPTY and any(map(self._is_guessed, tensors_in((args, kwargs))))
        # Batch norm updates its statistics in place, but what it returns is new.
        if (written := mutated(op, args, kwargs)) and all(result.alias_info for result in op._schema.returns):
            if not guessed:
                return op(*args, **kwargs)
            for tensor in written:
                region_of(self._memory, tensor).guessed = True
            return None if not op._schema.returns else written[0] if len(written) == 1 else tuple(written)
        if guessed and op is aten._local_scalar_dense.default and self.number and args[0].is_floating_point():
            self.gave_number = True
            return self.number
        try:
            shapes = on_meta(op, args, kwargs)
        except (RuntimeError, NotImplementedError):
            if guessed and {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags):
                raise Unsupported(f"the wrapper reads values ({op}) from a tensor too large to compute") from None
            if guessed:
                raise Unsupported(f"{op} cannot be followed on a tensor too large to compute") from None
            return op(*args, **kwargs)
        if guessed or any(map(self._is_large, tensors_in(shapes))):
            return map_tensors(self._hollow, shapes)
        result = op(*args, **kwargs)
        return result.zero_() if op.overloadpacket in _EMPTY else result

    def _is_guessed(self, tensor: torch.Tensor) -> bool:
        region = self._memory.by_address.get(tensor.untyped_storage().data_ptr())
        return region is not None and region.guessed

    def _is_large(self, tensor: torch.Tensor) -> bool:
        return tensor.numel() > self._limit * (INTEGER_ALLOWANCE if tensor.dtype in (torch.int32, torch.int64) else 1)

    def _hollow(self, shell: torch.Tensor) -> torch.Tensor:
        size = shell.untyped_storage().nbytes()
        if size > MAX_HOLLOW_BYTES:
            raise Unaddressable
        if not size:
            return torch.empty(shell.shape, dtype=shell.dtype)
        storage = hollow_bytes(size).untyped_storage()
        tensor = torch.empty(0, dtype=shell.dtype).set_(storage, shell.storage_offset(), shell.shape, shell.stride())
        region_of(self._memory, tensor).guessed = True
        self.largest = max(self.largest, size // shell.element_size())
        return tensor
