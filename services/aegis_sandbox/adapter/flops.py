"""The arithmetic of a PyTorch function, counted as it runs. Whatever is not known to compute counts for nothing."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from aegis_sandbox.adapter.modes import Mode, tensors_in

_REDUCTIONS = """sum mean amax amin max min prod cumsum cumprod var var_mean std logsumexp linalg_vector_norm _softmax
_log_softmax native_layer_norm native_group_norm _fused_rms_norm index_add scatter_add""".split()


def flops_of(call: Callable[[], object]) -> dict[str, int]:
    """Matrix products in full, by their format. An elementwise operator or a reduction is one "fp32" an element."""
    counting = _Counting()
    with counting:
        call()
    return dict(+counting.flops)


class _Counting(Mode):
    def __init__(self) -> None:
        from torch.utils.flop_counter import flop_registry  # Only a timed reference needs it.

        super().__init__()
        self.flops: Counter[str] = Counter()
        self._products = flop_registry

    def run(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result, name = op(*args, **kwargs), op.overloadpacket.__name__.removesuffix("_")
        if formula := self._products.get(op.overloadpacket):
            form = {1: "fp8", 2: "fp16"}.get(tensors_in(args)[0].itemsize, "fp32")
            self.flops[form] += int(formula(*args, **kwargs, out_val=result))
        elif name in _REDUCTIONS or (torch.Tag.pointwise in op.tags and name != "clone"):
            floats = [tensor for tensor in tensors_in((args, result)) if tensor.is_floating_point()]
            self.flops["fp32"] += max((tensor.numel() for tensor in floats), default=0)
        return result
