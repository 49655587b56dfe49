"""Guard pages on the GPU: an allocator that gives every tensor a wide, unmapped range on both sides.

Kernels run unmodified, so the check costs nothing. A tensor can lie flush against only one side at a time,
and the slack on its other side is a canary.
"""

import ctypes
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from cuda.bindings import driver as cuda

from aegis_sandbox.monitor.guards import GUARD_BYTES

# "end" gives up the pointer's alignment, and so compiles another variant of the kernel, to trap on the
# very first byte. "aligned-end" keeps the variant that real allocators get, and leaves up to 15 bytes of slack.
Placement = Literal["start", "aligned-end", "end"]
ALIGNMENT = 16
CANARY_BYTES = 4096
MAX_CANARIES_READ = 32
POOLED_BYTES = 2**28

_Allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
_Free = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)


class DriverError(RuntimeError):
    pass


def _checked(reply: tuple[Any, ...]) -> Any:
    if reply[0] != cuda.CUresult.CUDA_SUCCESS:
        raise DriverError(reply[0].name)
    return reply[1] if len(reply) > 1 else None


@dataclass(frozen=True)
class _Block:
    start: int
    mapped: int
    size: int
    poison: int


class FencedAllocator:
    """Replaces torch's CUDA allocator, which must not have been used yet."""

    def __init__(self) -> None:
        self.placement: Placement = "aligned-end"
        self.poison = 0xFF
        self.exhausted = False  # an allocation failed, so whatever follows is not the kernel's fault
        self._live: dict[int, _Block] = {}
        self._pool: dict[int, list[int]] = defaultdict(list)
        self._callbacks = _Allocate(self._allocate), _Free(self._free)
        addresses = (ctypes.cast(callback, ctypes.c_void_p).value or 0 for callback in self._callbacks)
        torch._C._cuda_changeCurrentAllocator(torch._C._cuda_customAllocator(*addresses))
        torch.cuda.synchronize()
        self._context = _checked(cuda.cuCtxGetCurrent())

        self._properties = cuda.CUmemAllocationProp()
        self._properties.type = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self._access = cuda.CUmemAccessDesc()
        self._access.flags = cuda.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for place in (self._properties.location, self._access.location):
            place.type, place.id = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, 0
        minimum = cuda.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        self._granule: int = _checked(cuda.cuMemGetAllocationGranularity(self._properties, minimum))

    def overwritten(self, address: int) -> int | None:
        """The first byte around an allocation that was written, counted from the allocation's start."""
        block = self._live.get(address)
        if block is None:
            return None
        end = address + block.size
        before = max(address - CANARY_BYTES, block.start), address
        after = end, min(end + CANARY_BYTES, block.start + block.mapped)
        for low, high in (after, before):
            if low < high:
                canary = np.empty(high - low, np.uint8)
                _checked(cuda.cuMemcpyDtoH(canary.ctypes.data, low, canary.size))
                if (changed := np.flatnonzero(canary != block.poison)).size:
                    return low + int(changed[0]) - address
        return None

    def any_overwritten(self) -> int | None:
        """As `overwritten`, for the newest allocations."""
        found = map(self.overwritten, list(self._live)[-MAX_CANARIES_READ:])
        return next((byte for byte in found if byte is not None), None)

    def _allocate(self, size: int, _: int, stream: int | None) -> int | None:
        if not size:
            return None
        mapped = -(-size // self._granule) * self._granule
        try:
            _checked(cuda.cuCtxSetCurrent(self._context))  # Autograd allocates from threads of its own.
            start = self._pool[mapped].pop() if self._pool[mapped] else self._map(mapped)
            _checked(cuda.cuMemsetD8Async(start, self.poison, mapped, stream or 0))
        except DriverError:
            self.exhausted = True
            return None
        slack = {"start": 0, "aligned-end": (mapped - size) // ALIGNMENT * ALIGNMENT, "end": mapped - size}
        address = start + slack[self.placement]
        self._live[address] = _Block(start, mapped, size, self.poison)
        return address

    def _map(self, mapped: int) -> int:
        memory = _checked(cuda.cuMemCreate(mapped, self._properties, 0))
        start = int(_checked(cuda.cuMemAddressReserve(mapped + 2 * GUARD_BYTES, 0, 0, 0))) + GUARD_BYTES
        _checked(cuda.cuMemMap(start, mapped, 0, memory, 0))
        _checked(cuda.cuMemRelease(memory))  # The mapping keeps it alive.
        _checked(cuda.cuMemSetAccess(start, mapped, [self._access], 1))
        return start

    def _free(self, address: int | None, *_: object) -> None:
        if block := self._live.pop(address or 0, None):
            if block.mapped <= POOLED_BYTES:
                self._pool[block.mapped].append(block.start)
            else:
                # Unchecked, because after a trap every call fails and the process is about to be replaced.
                cuda.cuCtxSynchronize()
                cuda.cuMemUnmap(block.start, block.mapped)
                cuda.cuMemAddressFree(block.start - GUARD_BYTES, block.mapped + 2 * GUARD_BYTES)
