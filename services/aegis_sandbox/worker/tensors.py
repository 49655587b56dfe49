"""A case's tensors: their values, their layouts, and their form on the wire."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from aegis.cases import MAX_EFFORT, Case, Contract, Layout, Values
from aegis.errors import BadInput
from aegis.parts import Part
from aegis_sandbox.adapter.allocations import storage_bytes
from aegis_sandbox.messages import Packed, Result
from aegis_sandbox.monitor.regions import Rows

# A tensor with more elements than this, times the case's effort, is not made for real on a CPU.
ELEMENT_LIMIT = 2**21

_VALUES: dict[Values, Callable[[torch.Tensor], torch.Tensor]] = {
    "large": lambda x: x * 1000,
    "negative": lambda x: -x.abs() - 0.5,
    "zeros": torch.zeros_like,
    "shifted": lambda x: x + 3,
}


def element_limit(case: Case) -> int:
    return ELEMENT_LIMIT * min(case.effort, MAX_EFFORT)


def sharing_storage(given: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    """These arguments, and those that alias them."""
    storages = {n: v.untyped_storage().data_ptr() for n, v in given.items() if isinstance(v, torch.Tensor)}
    return [name for name, address in storages.items() if address in map(storages.get, names)]


def apply_values(contract: Contract, case: Case, given: Mapping[str, Any]) -> None:
    """In place, so that views and aliases stay what `inputs` made them."""
    changes = []
    chosen = None if case.values_at is None else _numbers_in(case.values_at, given)
    for argument in contract.arguments:
        tensor = given.get(argument.name)
        if not (argument.values and isinstance(tensor, torch.Tensor) and tensor.is_floating_point()):
            continue
        in_part = chosen is not None and argument.takes_any_values
        takes = in_part or (chosen is None and case.values in argument.values)
        if change := _VALUES.get(case.values if takes else argument.values[0]):
            # An expanded tensor cannot be written through.
            view = tensor.detach()[tuple(slice(None if stride else 1) for stride in tensor.stride())]
            before, limit = view.to(torch.float64 if view.itemsize == 8 else torch.float32), torch.finfo(view.dtype).max
            where = torch.isin(before.double(), chosen) if chosen is not None and in_part else before.isfinite()
            changes.append((view, torch.where(where, change(before).clamp(-limit, limit), before)))
    for view, values in changes:  # Only now, or an alias would be changed twice.
        view.copy_(values)


def _numbers_in(parts: Sequence[str], given: Mapping[str, Any]) -> torch.Tensor:
    """These change wherever they recur, so that a symmetric matrix or a repeated half of a table stays one."""
    numbers = torch.empty(0, dtype=torch.float64)
    for part in filter(None, map(Part.parse, parts)):
        tensor = given.get(part.argument)
        if isinstance(tensor, torch.Tensor) and tensor.is_floating_point() and part.dimensions <= tensor.ndim:
            numbers = torch.cat([numbers, tensor.detach()[part.index].double().reshape(-1)])
    return numbers[numbers.isfinite()]


def apply_layouts(contract: Contract, case: Case, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Rows]]:
    """The arguments in the case's layout, and for each new view the bytes of its storage that are really its own."""
    laid, rows = dict(given), {}
    for argument in contract.arguments:
        tensor = given.get(argument.name)
        aliases = sharing_storage(given, [argument.name])
        if len(aliases) > 1 and set(aliases) & set(contract.mutates):
            continue  # A copy would no longer see the other's writes.
        if argument.layouts and isinstance(tensor, torch.Tensor) and tensor.ndim and tensor.numel():
            laid[argument.name], own = _lay_out(tensor, case.layout_of(argument))
            if own:
                rows[argument.name] = own
    return laid, rows


def _lay_out(tensor: torch.Tensor, layout: Layout) -> tuple[torch.Tensor, Rows | None]:
    size, count, last = tensor.element_size(), tensor.numel(), tensor.shape[-1]
    if layout == "transposed" and tensor.ndim > 1:
        return tensor.mT.contiguous().mT, None
    if layout == "offset":
        return tensor.new_empty(count + 1)[1:].view(tensor.shape).copy_(tensor), Rows(size, (count + 1) * size)
    if layout == "sliced" and tensor.ndim == 1:
        return tensor.new_empty(2 * count)[::2].copy_(tensor), Rows(0, (2 * count - 1) * size, 2 * size, size)
    if layout == "sliced":
        pitch = 2 * last + 3
        view = tensor.new_empty(*tensor.shape[:-1], pitch)[..., :last].copy_(tensor)
        return view, Rows(0, ((count // last - 1) * pitch + last) * size, pitch * size, last * size)
    return tensor, None


def pack(given: Mapping[str, Any]) -> tuple[tuple[Packed, ...], list[bytes]]:
    packed: list[Packed] = []
    buffers: list[bytes] = []
    numbers: dict[int, int] = {}
    for name, value in given.items():
        if not isinstance(value, torch.Tensor):
            packed.append(Packed(name=name, value=_encode(name, value)))
            continue
        number = numbers.setdefault(value.untyped_storage().data_ptr(), len(numbers))
        if number == len(buffers):
            buffers.append(storage_bytes(value).numpy().tobytes())
        view = {"shape": tuple(value.shape), "strides": value.stride(), "offset": value.storage_offset()}
        packed.append(Packed.model_validate({"name": name, "buffer": number, "dtype": dtype_name(value), **view}))
    return tuple(packed), buffers


def unpack(arguments: Sequence[Packed], buffers: Sequence[bytes | bytearray], device: str = "cpu") -> dict[str, Any]:
    """Fresh tensors on every call, so that one run never sees another's writes."""
    storages = [_storage(data, device) for data in buffers]

    def build(argument: Packed) -> Any:
        if argument.buffer is None:
            return _decode(argument.value)
        tensor = torch.empty(0, dtype=getattr(torch, argument.dtype), device=device)
        return tensor.set_(storages[argument.buffer], argument.offset, argument.shape, argument.strides)

    return {argument.name: build(argument) for argument in arguments}


def _storage(data: bytes | bytearray, device: str) -> torch.UntypedStorage:
    if device == "cpu":
        copy: torch.UntypedStorage = torch.UntypedStorage.from_buffer(data, dtype=torch.uint8)
        return copy
    return torch.tensor(np.frombuffer(data, np.uint8), device=device).untyped_storage()


def export(results: Mapping[str, torch.Tensor]) -> tuple[tuple[Result, ...], list[bytes]]:
    described, buffers = [], []
    for name, tensor in results.items():
        plain = torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()
        array = (plain.float() if plain.is_floating_point() and plain.itemsize < 4 else plain).cpu().numpy()
        described.append(Result(name=name, dtype=dtype_name(plain), stored_as=array.dtype.str, shape=array.shape))
        buffers.append(array.tobytes())
    return tuple(described), buffers


def bits(tensor: torch.Tensor) -> bytes:
    """A tensor's elements in logical order, exactly."""
    flat = tensor.detach().cpu().clone(memory_format=torch.contiguous_format).reshape(-1)
    return flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _encode(name: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, torch.dtype):
        return {"dtype": str(value).removeprefix("torch.")}
    if isinstance(value, tuple | list):
        return {"list" if isinstance(value, list) else "tuple": [_encode(name, item) for item in value]}
    raise BadInput(
        f"`inputs` returned a {type(value).__name__} in `{name}`. Return each tensor as an argument of its own, "
        "beside numbers, strings, bools, dtypes and None."
    )


def _decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    return getattr(torch, content) if kind == "dtype" else (list if kind == "list" else tuple)(map(_decode, content))
