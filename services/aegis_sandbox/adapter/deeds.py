"""What a wrapper computes with PyTorch, and from what. The gate holds a patch to what the original did."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from aegis.observations import IN_TF32, Deed
from aegis_sandbox.adapter import sites
from aegis_sandbox.adapter.modes import mutated
from aegis_sandbox.monitor.memory import Memory

aten = torch.ops.aten
MAX_DEEDS = 64
_KERNEL = "a kernel's result"
_OVERWRITES = {aten.copy_, aten.fill_, aten.zero_}
_MOVES = {*_OVERWRITES, aten.clone, aten._to_copy, aten._unsafe_view, aten.lift_fresh_copy, aten.set_}
_LIKES = {
    *(aten.empty_like, aten.zeros_like, aten.ones_like, aten.full_like),
    *(aten.new_empty, aten.new_empty_strided, aten.new_zeros, aten.new_ones, aten.new_full),
}
# A second buffer, in place of a race, needs one of these.
_COMBINES = {aten.sum, aten.amax, aten.amin, aten.max, aten.min}


class Deeds:
    def __init__(self, memory: Memory, arguments: Mapping[int, str]) -> None:
        """`arguments` names the target's inputs by the address of their storage."""
        self._memory = memory
        self._origins = {address: frozenset({f"`{name}`"}) for address, name in arguments.items()}
        self._stores: dict[int, int] = {}  # how many a storage had seen when the wrapper last wrote to it
        self._deeds: dict[str, Deed] = {}
        self.performed: list[tuple[Any, list[torch.Size]]] = []  # every operator that is no view, with its shapes

    def note(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return
        packet = op.overloadpacket
        operands = list(_tensors([*args, *kwargs.values()]))
        self.performed.append((op, [tensor.shape for tensor in _tensors([operands, result])]))
        # What is wholly overwritten, or lends only its shape, adds nothing to the result.
        if packet in _LIKES or (packet in _OVERWRITES and args[0].nbytes == args[0].untyped_storage().nbytes()):
            operands = operands[1:]
        origins = frozenset[str]().union(*map(self._origin, operands))
        if origins and packet not in _MOVES and not (packet in _COMBINES and origins == {_KERNEL}):
            what = f"computes `{packet.__name__.removesuffix('_')}` of {' and '.join(sorted(origins))} in PyTorch"
            if what not in self._deeds and len(self._deeds) < MAX_DEEDS:
                site = sites.caller()
                self._deeds[what] = Deed(kind="operator", what=what, line=site.text if site else "")
        for tensor in _tensors([result, *(mutated(op, args, kwargs) if op._schema.is_mutable else ())]):
            address = tensor.untyped_storage().data_ptr()
            self._origins[address], self._stores[address] = origins, self._stores_to(address)

    def operators(self) -> tuple[Deed, ...]:
        return tuple(self._deeds.values())

    def of_the_call(self, results: Mapping[str, torch.Tensor], *, loosened_by_tf32: bool) -> tuple[Deed, ...]:
        deeds = list(self.operators())
        for name, tensor in results.items():
            if tensor.numel() and _KERNEL not in self._origin(tensor):
                deeds.append(Deed(kind="bypass", what=f"gives {name} without any kernel's store"))
            if tensor.is_floating_point() and tensor.itemsize < 4:
                deeds.append(Deed(kind="rounding", what=f"rounds {name} to {tensor.dtype}"))
        if loosened_by_tf32:
            deeds.append(Deed(kind="rounding", what=IN_TF32))
        return tuple(deeds)

    def _origin(self, tensor: torch.Tensor) -> frozenset[str]:
        address = tensor.untyped_storage().data_ptr()
        stored_since = self._stores_to(address) > self._stores.get(address, 0)
        return frozenset({_KERNEL}) if stored_since else self._origins.get(address, frozenset())

    def _stores_to(self, address: int) -> int:
        region = self._memory.by_address.get(address)
        return len(region.writes) if region else 0


def _tensors(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _tensors(value)
        elif isinstance(value, torch.Tensor) and value.layout == torch.strided:
            yield value
