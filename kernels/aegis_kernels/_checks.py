"""Argument checks. They read no tensor's values, so they never wait for the GPU."""

import math
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

HALVES = (torch.bfloat16, torch.float16)
FLOATS = (*HALVES, torch.float32)
INDICES = (torch.int64, torch.int32)
# A row may take a program, and a launch has fewer than 2³¹ of those.
MAX_ROWS = 2**30


def check_tensor(
    name: str, tensor: Tensor, dtypes: Collection[torch.dtype], shape: Sequence[int] | None = None
) -> None:
    if tensor.dtype not in dtypes:
        raise TypeError(f"`{name}` is {tensor.dtype}, and must be {' or '.join(map(str, dtypes))}.")
    if shape is not None and tensor.shape != shape:
        raise ValueError(f"`{name}` has shape {tuple(tensor.shape)}, and must have shape {tuple(shape)}.")


def check_rows(name: str, tensor: Tensor, dtypes: Collection[torch.dtype], max_cols: int) -> None:
    check_tensor(name, tensor, dtypes)
    if not tensor.ndim:
        raise ValueError(f"`{name}` is a scalar, and must have at least one dimension.")
    if tensor.shape[-1] > max_cols:
        raise ValueError(f"The last dimension of `{name}` is {tensor.shape[-1]}, over the limit of {max_cols}.")
    check_row_count(name, tensor)


def check_row_count(name: str, tensor: Tensor) -> None:
    if math.prod(tensor.shape[:-1]) > MAX_ROWS:
        raise ValueError(f"`{name}` has shape {tuple(tensor.shape)}, which is over the limit of {MAX_ROWS} rows.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` is {value!r}, and must be one of {', '.join(map(repr, choices))}.")


def check_devices(**tensors: Tensor | None) -> None:
    first, device = "", None
    for name, tensor in tensors.items():
        if tensor is None:
            continue
        if device is None:
            first, device = name, tensor.device
            if not (tensor.is_cuda or tensor.is_meta):
                raise ValueError(f"`{name}` is on {device}, and must be on a CUDA device.")
        elif tensor.device != device:
            raise ValueError(f"`{name}` is on {tensor.device}, and must be on {device} with `{first}`.")
