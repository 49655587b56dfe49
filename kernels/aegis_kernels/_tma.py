"""The host's side of the tensor memory accelerator, which Hopper and later GPUs have."""

import torch
from torch import Tensor

# The shared memory of a block on Hopper and on data-centre Blackwell, which the largest tiles fill.
AMPLE_SHARED_BYTES = 227 * 1024


def suits_tma(tensor: Tensor) -> bool:
    """Whether a descriptor can address it: whole rows, each starting on 16 bytes."""
    *outer, inner = tensor.stride()
    width = tensor.element_size()
    return inner == 1 and all(step > 0 and step * width % 16 == 0 for step in outer) and tensor.data_ptr() % 16 == 0


def bind_context(tensor: Tensor) -> None:
    """The driver encodes a descriptor only in a thread that has a CUDA context.

    Triton gives a thread one when it launches, which is after it encodes. Autograd's threads may have none till then.
    """
    torch.cuda.set_device(tensor.get_device())
