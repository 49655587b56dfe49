"""Cross entropy with some labels ignored, forward and backward."""

import torch

import aegis_kernels
from aegis_kernels import reference as plain

DOMAIN = {
    "rows": range(1, 2**20 + 1),
    "classes": range(1, 2**20 + 1),
    "reduction": ("mean", "sum", "none"),
    "dtype": (torch.bfloat16, torch.float16, torch.float32),
}
GRAD = ("logits",)
BENCH = [{"rows": 4096, "classes": 128256}]
IGNORED = -100


def inputs(rows=6, classes=200, reduction="mean", dtype=torch.bfloat16):
    labels = torch.randint(classes, (rows,))
    labels[1::3] = IGNORED
    return torch.randn(rows, classes, dtype=dtype), labels, reduction


def reference(logits, labels, reduction):
    return plain.cross_entropy(logits, labels, IGNORED, reduction)


def candidate(logits, labels, reduction):
    return aegis_kernels.cross_entropy(logits, labels, IGNORED, reduction)
