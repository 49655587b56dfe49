"""Sizes and memory for launches. Triton's `cdiv` and `next_power_of_2` each add over a microsecond to a call."""

from functools import cache
from typing import Any, NamedTuple

import torch


class Gpu(NamedTuple):
    sms: int
    shared_bytes: int
    has_tma: bool


@cache
def gpu_at(index: int) -> Gpu:
    facts: Any = torch.cuda.get_device_properties(index)
    return Gpu(facts.multi_processor_count, facts.shared_memory_per_block_optin, facts.major >= 9)


def cdiv(size: int, block: int) -> int:
    return (size + block - 1) // block


def block_for(size: int, smallest: int, largest: int) -> int:
    """The first of `smallest`, twice that and so on that holds `size`, or else `largest`."""
    block = smallest
    while block < largest and block < size:
        block *= 2
    return block


def empty_as(tensor: torch.Tensor) -> torch.Tensor:
    """Results are contiguous, whatever the layout of the inputs."""
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)
