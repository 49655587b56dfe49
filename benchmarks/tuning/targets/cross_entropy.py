"""Cross entropy of each row, by an online softmax that reads the logits once."""

import torch
import triton
import triton.language as tl

DOMAIN = {"rows": range(1, 2**20 + 1), "classes": range(1, 2**18 + 1), "dtype": (torch.bfloat16, torch.float32)}
BENCH = [{"rows": 4096, "classes": 50257}]


def inputs(rows=6, classes=200, dtype=torch.bfloat16):
    return torch.randn(rows, classes, dtype=dtype), torch.randint(classes, (rows,))


def reference(logits, labels):
    return torch.nn.functional.cross_entropy(logits.float(), labels, reduction="none")


@triton.jit
def cross_entropy_kernel(logits_ptr, labels_ptr, loss_ptr, stride, n_classes, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits_ptr += row * stride
    chosen = tl.load(logits_ptr + tl.load(labels_ptr + row)).to(tl.float32)
    top = float("-inf")
    total = 0.0
    for start in range(0, n_classes, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(logits_ptr + cols, mask=cols < n_classes, other=float("-inf")).to(tl.float32)
        raised = tl.maximum(top, tl.max(x, axis=0))
        total = total * tl.exp(top - raised) + tl.sum(tl.exp(x - raised), axis=0)
        top = raised
    tl.store(loss_ptr + row, top - chosen + tl.log(total))


def candidate(logits, labels):
    if logits.stride(1) != 1:
        logits = logits.contiguous()
    labels = labels.contiguous()
    n_rows, n_classes = logits.shape
    loss = logits.new_empty(n_rows, dtype=torch.float32)
    cross_entropy_kernel[(n_rows,)](logits, labels, loss, logits.stride(0), n_classes, BLOCK=4096, num_warps=8)
    return loss
