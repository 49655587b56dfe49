"""Registering a launcher with `torch.library`. The package's only uses of torch's private API are here.

Tested on torch 2.11 and 2.13.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor

P = ParamSpec("P")
R = TypeVar("R")
_PLAIN = (Tensor, torch.nn.Parameter)


class Operator(Generic[P, R]):
    """`torch.ops.aegis.NAME`, which is skipped when nothing would notice: it costs more than a small kernel does."""

    def __init__(self, launcher: Callable[P, R], outputs: Callable[P, R]) -> None:
        @wraps(launcher)
        def launch(*args: Any) -> R:
            # Triton launches on the current device, wherever the tensors are.
            device = args[0].get_device()
            if device < 0 or device == torch.cuda.current_device():
                return launcher(*args)  # type: ignore[call-arg]
            with torch.cuda.device(device):
                return launcher(*args)  # type: ignore[call-arg]

        self._launch = launch
        self.registered = torch.library.custom_op(f"aegis::{launcher.__name__.lstrip('_')}", launch, mutates_args=())
        self.registered.register_fake(outputs)

    def __call__(self, *args: P.args, **_: P.kwargs) -> R:
        result: R = self.registered(*args) if _is_observed(args) else self._launch(*args)
        return result


def operator(outputs: Callable[P, R]) -> Callable[[Callable[P, R]], Operator[P, R]]:
    """`outputs` checks the arguments and allocates the results. The launcher calls it, and so does a tracer."""
    return lambda launcher: Operator(launcher, outputs)


def _is_observed(args: tuple[object, ...]) -> bool:
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state():
        return True
    if torch._C._are_functorch_transforms_active():
        return True
    recording = torch.is_grad_enabled()
    for arg in args:
        if isinstance(arg, Tensor) and (type(arg) not in _PLAIN or arg.is_meta or (recording and arg.requires_grad)):
            return True
    return False
