"""Ways of running torch code under observation, without paying for `torch._dynamo`'s import."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, cast

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

BUILT_IN_NAMESPACES = ("aten", "prim", "prims", "profiler")


class Mode(TorchDispatchMode):
    """Sees every operator, in the backward pass too."""

    def __init__(self) -> None:
        cast(Any, super()).__init__()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.run(func, args, kwargs or {})

    def run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


@contextmanager
def unobserved() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def map_tensors(function: Callable[[torch.Tensor], Any], tree: Any) -> Any:
    return tree_map_only(torch.Tensor, function, tree)


def by_name(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs


def mutated(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """The tensors that an operator writes in place."""
    given = by_name(op, args, kwargs)
    written = (a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write)
    return tensors_in([given.get(name) for name in written])


def on_meta(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An operator's result with shapes and strides, and no data."""

    def shell(tensor: torch.Tensor) -> torch.Tensor:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")

    args, kwargs = map_tensors(shell, (args, kwargs))
    if any(argument.name == "device" and argument.kwarg_only for argument in op._schema.arguments):
        kwargs = kwargs | {"device": "meta"}
    with without_dynamo():
        return op(*args, **kwargs)


@contextmanager
def without_dynamo() -> Iterator[None]:
    # Meta kernels import dynamo, which takes seconds, only to tell it to leave them alone.
    if "torch._dynamo" in sys.modules:
        yield
        return
    stand_in = cast(Any, SimpleNamespace(disable=lambda function, *_, **__: function))
    sys.modules["torch._dynamo"] = vars(torch)["_dynamo"] = stand_in
    try:
        yield
    finally:
        del sys.modules["torch._dynamo"], vars(torch)["_dynamo"]


def gradients(
    outputs: Sequence[torch.Tensor], cotangents: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]
) -> Sequence[torch.Tensor | None]:
    """`torch.autograd.grad`, except that function modes stay in force during the backward pass."""
    engine: Any = torch.autograd.Variable._execution_engine
    found: Sequence[torch.Tensor | None] = engine.run_backward(
        tuple(outputs), tuple(cotangents), False, False, tuple(inputs), True, accumulate_grad=False
    )
    return found
