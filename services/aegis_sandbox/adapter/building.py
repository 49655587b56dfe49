"""Building a `torch.nn.Module` away from the modes that watch its call."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from aegis_sandbox.adapter.modes import without_dynamo


def undispatched() -> AbstractContextManager[Any]:
    """Operators run plainly, while tensors still say that they are on the GPU."""
    return _disable_current_modes()


class _StayOnMeta(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.Tensor.cuda, torch.Tensor.cpu):
            return args[0]
        if func is torch.Tensor.to:
            args = ["meta" if isinstance(arg, str | torch.device) else arg for arg in args]
        if kwargs and "device" in kwargs:
            kwargs = kwargs | {"device": "meta"}
        return func(*args, **(kwargs or {}))


@contextmanager
def on_meta_device() -> Iterator[None]:
    """Tensors have shapes and no data, whichever device the code asks for."""
    with undispatched(), without_dynamo(), _StayOnMeta(), torch.device("meta"):
        yield
