"""What only the hardware shows: the compiled variants, huge tensors, threads and CUDA graphs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import aegis_kernels
from aegis_kernels import reference
from kernels.calls import (
    BF16,
    FP16,
    FP32,
    MODEL_SIZED,
    ROW_WISE,
    assert_matches,
    moved,
    packed_arguments,
    randn,
    results,
    row_arguments,
)

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("call", MODEL_SIZED)
def test_every_kernel_once(call):
    assert_matches(*MODEL_SIZED[call](), "cuda")


@pytest.mark.parametrize("name", ROW_WISE)
@pytest.mark.parametrize(
    ("rows", "cols", "dtype"),
    [
        (3, 5, FP32), (40001, 131, BF16), (2999, 768, FP16), (1201, 2051, BF16), (1201, 4096, BF16), (1201, 4099, FP32),
        (601, 5123, FP16), (301, 8197, BF16), (301, 16384, FP32), (139, 20011, BF16), (9, 65535, BF16),
    ],
)  # fmt: skip
def test_rows_of_every_width(name, rows, cols, dtype):
    assert_matches(name, row_arguments(name, rows, cols, dtype, "cuda"), "cuda")


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("m", "n", "k", "activation"),
    [
        (1, 1, 1, None), (8, 4096, 1024, "gelu"), (100, 517, 263, "silu"), (2304, 2048, 512, "gelu_tanh"),
        (4093, 4099, 257, None), (2301, 2568, 200, "silu"), (1999, 3001, 131, "gelu"),
    ],
)  # fmt: skip
def test_matmul(m, n, k, activation, turned):
    b = randn(n, k).T if turned else randn(k, n)
    assert_matches("matmul", [randn(m, k), b / k**0.5, randn(n), activation], "cuda")


@pytest.mark.parametrize("dim", [20, 64, 80, 128, 256])
@pytest.mark.parametrize("dtype", [BF16, FP16])
def test_packed_attention(dim, dtype):
    assert_matches("causal_attention", packed_arguments(dim, dtype, "cuda"), "cuda")


def test_descriptors_in_a_thread_that_has_not_used_the_gpu():
    given = moved(packed_arguments(128), "cuda")
    expected = aegis_kernels.causal_attention(*given)
    aegis_kernels.causal_attention(*given)  # Its memory is cached, so the thread's own result needs no driver call.
    with ThreadPoolExecutor(1) as thread:
        assert torch.equal(thread.submit(aegis_kernels.causal_attention, *given).result(), expected)


def huge_arguments(name):
    def on_gpu(*shapes):
        return [randn(*shape, device="cuda") for shape in shapes]

    if name == "rotary":
        seq = 2**31 // 4096 + 100
        return on_gpu((seq, 32, 128), (seq, 64), (seq, 64))
    if name == "causal_attention":
        return on_gpu(*((2**13 + 100, 64, heads, 128) for heads in (32, 1, 1)))
    rows = 2**31 // 1027 + 100
    return on_gpu((rows, 1027), (1027, 1027)) if name == "matmul" else row_arguments(name, rows, 1027, device="cuda")


@pytest.mark.parametrize("name", aegis_kernels.__all__)
def test_the_last_rows_of_a_tensor_past_2_to_the_31_elements(name):
    given, tail = huge_arguments(name), 64
    rows = len(given[0])
    last = [value[-tail:] if isinstance(value, torch.Tensor) and len(value) == rows else value for value in given]

    def ends(function, values):
        x = values[0].detach().requires_grad_(name != "causal_attention")
        output = function(x, *values[1:])
        output = output[0] if isinstance(output, tuple) else output
        gradients = torch.autograd.grad(output, x, output.detach()) if x.requires_grad else ()
        return [tensor[-tail:].detach().clone() for tensor in (output, *gradients)]

    found = ends(getattr(aegis_kernels, name), given)
    for a, b in zip(found, ends(getattr(reference, name), last), strict=True):
        torch.testing.assert_close(a, b, rtol=0.02, atol=0.02 * b.abs().max().item())
    del given, last
    torch.cuda.empty_cache()


@pytest.mark.parametrize("call", MODEL_SIZED)
def test_a_cuda_graph_replays_on_new_values(call):
    name, given = MODEL_SIZED[call]()
    function, given, graph = getattr(aegis_kernels, name), moved(given, "cuda"), torch.cuda.CUDAGraph()
    function(*given)
    with torch.cuda.graph(graph):
        replayed = function(*given)
    given[0].normal_()
    graph.replay()
    torch.testing.assert_close(replayed, function(*given), rtol=0, atol=0)


def test_weight_gradients_are_the_same_in_every_run():
    given = row_arguments("layer_norm", 5000, 4099, device="cuda")
    first, second = (results("layer_norm", aegis_kernels.layer_norm, given) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
