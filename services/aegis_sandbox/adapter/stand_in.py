"""A GPU that is not there. Wrappers take the path that they would take on the chosen architecture."""

import os
from collections import defaultdict
from contextlib import nullcontext
from typing import Any, NoReturn, Self

import torch
import triton
from torch.overrides import TorchFunctionMode

from aegis.hardware import Gpu
from aegis_sandbox.adapter.compiler import WARP_THREADS, backend_for

CUDA = torch.device("cuda", 0)
REGISTERS_PER_SM = 2**16
# What a block gets without opting in to more, on every architecture.
STATIC_SHARED_BYTES = 48 * 2**10
# A CPU build of torch has none, and wrappers then take the path for another vendor. This is the one in Triton 3.6.
CUDA_VERSION = "12.8"
UNANSWERED = "only a real GPU can answer"


class OnCuda(TorchFunctionMode):
    """CPU tensors say that they are on `cuda:0`, and whatever is sent there stays on the CPU."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _ANSWERS:
            return _ANSWERS[func]
        if func is torch.Tensor.cuda or func is torch.Tensor.pin_memory:
            return args[0]
        if func is torch.Tensor.to:
            args = [_on_cpu(arg) for arg in args]
        if kwargs and "device" in kwargs:
            kwargs = kwargs | {"device": _on_cpu(kwargs["device"])}
        if kwargs and kwargs.get("pin_memory"):
            kwargs = kwargs | {"pin_memory": False}
        return func(*args, **(kwargs or {}))


_ANSWERS = {
    getattr(torch.Tensor, name).__get__: answer
    for name, answer in (("device", CUDA), ("is_cuda", True), ("is_cpu", False))
} | {torch.Tensor.get_device: 0, torch.Tensor.record_stream: None}


class _Facts:
    """What is missing stays an AttributeError, since wrappers probe for it, but one that is not the wrapper's fault."""

    def __init__(self, **facts: object) -> None:
        vars(self).update(facts)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{UNANSWERED} `{name}`")


class _Limits(dict[str, int]):
    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"{UNANSWERED} `{name}`")


class _InOrder(_Facts):
    """A stream or an event. Launches run one after another here, so there is never anything to wait for."""

    cuda_stream = 0
    device = CUDA

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def synchronize(self, *_: object) -> None:
        pass

    def query(self) -> bool:
        return True

    def record_event(self, event: object = None) -> object:
        return event or _InOrder()

    wait_stream = wait_event = wait = record = synchronize


def _on_cpu(device: Any) -> Any:
    named = isinstance(device, str | torch.device) and str(device).startswith("cuda")
    return "cpu" if named or type(device) is int else device


def pretend(gpu: Gpu) -> None:
    """Answers this process's `torch.cuda` and driver queries with the facts of `gpu`."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.version.cuda = torch.version.cuda or CUDA_VERSION
    major, minor = divmod(gpu.capability, 10)
    name = f"NVIDIA {gpu.name}"
    properties = _Facts(
        name=name, major=major, minor=minor, multi_processor_count=gpu.sm_count, total_memory=gpu.memory_bytes,
        L2_cache_size=gpu.l2_bytes, warp_size=WARP_THREADS, regs_per_multiprocessor=REGISTERS_PER_SM,
        shared_memory_per_block_optin=gpu.shared_bytes_per_block, shared_memory_per_block=STATIC_SHARED_BYTES,
        max_threads_per_block=gpu.max_threads_per_block,
    )  # fmt: skip
    answers = {
        "is_available": True, "is_bf16_supported": True, "device_count": 1, "current_device": 0,
        "get_device_name": name, "get_device_capability": (major, minor), "get_device_properties": properties,
        "synchronize": None, "set_device": None, "empty_cache": None, "is_current_stream_capturing": False,
        "mem_get_info": (gpu.memory_bytes, gpu.memory_bytes), "memory_stats": defaultdict(int),
        "get_arch_list": [f"sm_{gpu.capability}"],
    }  # fmt: skip
    for query, answer in answers.items():
        setattr(torch.cuda, query, _answering(answer))
    for context in ("device", "device_of", "stream"):
        setattr(torch.cuda, context, type(context, (nullcontext,), {}))
    torch.cuda.current_stream = torch.cuda.default_stream = _answering(_InOrder())
    for name in ("Stream", "Event"):
        setattr(torch.cuda, name, _InOrder)
    for marker in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        setattr(torch.cuda.nvtx, marker, _answering(0))

    limits = _Limits(
        max_shared_mem=gpu.shared_bytes_per_block, multiprocessor_count=gpu.sm_count,
        max_num_regs=REGISTERS_PER_SM, warpSize=WARP_THREADS,
    )  # fmt: skip
    driver = _Facts(
        get_current_target=_answering(backend_for(gpu.capability).target),
        get_current_device=_answering(0),
        get_current_stream=_answering(0),
        get_active_torch_device=_answering(CUDA),
        get_device_interface=_answering(torch.cuda),
        utils=_Facts(get_device_properties=_answering(limits)),
    )
    triton.runtime.driver.set_active(driver)


def _answering(answer: object) -> Any:
    return lambda *_, **__: answer
