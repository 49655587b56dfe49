"""What the targets' DOMAINs do not reach. These run on either device."""

import pytest
import torch

import aegis_kernels
from aegis_kernels import reference
from aegis_kernels._sizes import gpu_at
from kernels.calls import FP16, FP32, arguments, assert_matches, moved, randn, row_arguments, with_leaves

NAMES = aegis_kernels.__all__


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("layout", ["offset", "transposed", "odd gaps", "aligned gaps", "broadcast"])
def test_layouts_of_inputs_and_of_incoming_gradients(on, name, layout):
    assert_matches(name, arguments(name), on, layout)


@pytest.mark.parametrize("name", NAMES)
def test_no_rows(on, name):
    assert_matches(name, arguments(name, rows=0), on)


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_norms_without_weights_or_with_wider_ones(on, name):
    assert_matches(name, [randn(2, 5, 131)], on)
    assert_matches(name, [randn(2, 5, 131), randn(131, dtype=FP32)], on)


@pytest.mark.parametrize("cols", [20011, 65535])
def test_the_widest_norms(on, cols):
    assert_matches("layer_norm", [randn(3, cols, dtype=FP32)], on)


def test_layer_norm_s_gradient_when_rows_and_their_gradients_have_large_means(on):
    x, dy = (randn(3, 1283, dtype=FP32, device=on) + mean for mean in (1000, 100))
    (found,) = torch.autograd.grad(aegis_kernels.layer_norm(x.requires_grad_()), x, dy)
    (expected,) = torch.autograd.grad(torch.nn.functional.layer_norm(x.double(), (1283,)), x, dy.double())
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-3)


def test_layer_norm_with_only_a_bias_and_no_eps(on):
    assert_matches("layer_norm", [randn(3, 131), None, randn(131), 0.0], on)


@pytest.mark.parametrize(("rows", "cols"), [(67, 131), (9, 1283)])
def test_the_bias_of_a_large_ragged_layer_norm(on, monkeypatch, rows, cols):
    monkeypatch.setattr("aegis_kernels._norm.MANY_ELEMENTS", rows * cols)
    assert_matches("layer_norm", row_arguments("layer_norm", rows, cols), on)


@pytest.mark.parametrize(("name", "dtype"), [("layer_norm", FP32), ("add_rms_norm", FP16)])
@pytest.mark.parametrize(("rows", "cols"), [(300, 131), (35, 2051), (19, 5123)])
def test_weight_gradients_when_a_program_takes_several_tiles(on, monkeypatch, name, dtype, rows, cols):
    monkeypatch.setattr("aegis_kernels._norm.gpu_at", lambda index: gpu_at(index)._replace(sms=1))
    assert_matches(name, row_arguments(name, rows, cols, dtype), on)


@pytest.mark.parametrize("cols", [1027, 50257])
def test_masked_logits(on, cols):
    logits = randn(3, cols)
    logits[:, : cols - 300] = -torch.inf
    assert_matches("softmax", [logits], on)
    assert_matches("cross_entropy", [logits, torch.full((3,), cols - 1)], on)


@pytest.mark.parametrize("label", [-1, 131, 2**40])
def test_a_label_that_is_no_class_spoils_its_own_row_only(on, label):
    logits = randn(3, 131, device=on).requires_grad_()
    loss = aegis_kernels.cross_entropy(logits, torch.tensor([0, label, 130], device=on), reduction="none")
    loss.sum().backward()
    assert loss.isnan().tolist() == logits.grad.isnan().all(1).tolist() == [False, True, False]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_a_class_may_be_the_ignored_label(on, reduction):
    labels = torch.tensor([[1, 0, 7], [1, 1, 130]], dtype=torch.int32)
    assert_matches("cross_entropy", [randn(2, 3, 131), labels, 1, reduction], on)


def test_ignored_rows_are_not_read(on):
    logits = torch.full((3, 131), torch.nan, device=on, requires_grad=True)
    loss = aegis_kernels.cross_entropy(logits, torch.full((3,), -100, device=on))
    loss.backward()
    assert loss.isnan() and not logits.grad.any()  # A mean of nothing is NaN, as in PyTorch.


@pytest.mark.parametrize(("a", "b"), [((67,), (67, 35)), ((2, 3, 67), (67, 35)), ((130, 0), (0, 136))])
def test_matmul_of_a_vector_of_a_batch_and_of_nothing(on, a, b):
    assert_matches("matmul", [randn(*a), randn(*b) / 8, randn(b[1], dtype=FP32), "gelu"], on)


@pytest.mark.parametrize(("m", "n", "k", "layout"), [(136, 144, 136, "transposed"), (131, 259, 133, "broadcast")])
def test_matmul_through_descriptors_in_both_passes(on, m, n, k, layout):
    assert_matches("matmul", [randn(m, k), randn(k, n) / 8, randn(n), "silu"], on, layout)


@pytest.mark.parametrize("activation", ["relu", "silu", "gelu", "gelu_tanh"])
def test_a_sum_that_float16_cannot_hold_still_has_a_slope(on, activation):
    a = torch.tensor([[300.0], [-300.0]], dtype=FP16, device=on, requires_grad=True)
    out = aegis_kernels.matmul(a, torch.full((1, 1), 300.0, dtype=FP16, device=on), None, activation)
    assert torch.autograd.grad(out, a, torch.ones_like(out))[0].tolist() == [[300.0], [0.0]]


def test_matmul_with_more_wide_tiles_than_programs_and_a_strip(on, monkeypatch):
    monkeypatch.setattr("aegis_kernels._matmul.gpu_at", lambda index: gpu_at(index)._replace(sms=7))
    a, b = moved([randn(9 * 128 - 3, 9), randn(9, 2 * 256 + 3)], on)
    torch.testing.assert_close(aegis_kernels.matmul(a, b), reference.matmul(a, b))


def test_attention_with_a_scale_of_its_own(on):
    assert_matches("causal_attention", [randn(150, 2, 32), randn(150, 1, 32), randn(150, 1, 32), None, 0.3], on)


def test_a_nan_stays_in_its_own_sequence(on):
    q, k, v = (randn(300, 1, 64, device=on) for _ in range(3))
    for x in (q, k, v):
        x[70:200] = torch.nan
    out = aegis_kernels.causal_attention(q, k, v, torch.tensor([0, 70, 200, 300], device=on))
    assert out.isnan().any(-1).any(-1).nonzero().flatten().tolist() == list(range(70, 200))


def test_sequence_boundaries_cannot_leave_the_tensor(on):
    x, wild, tame = moved([randn(40, 1, 32), torch.tensor([9, -5, 7, 2**40, 3]), torch.tensor([0, 0, 7, 40, 40])], on)
    found, expected = (aegis_kernels.causal_attention(x, x, x, cuts) for cuts in (wild, tame))
    assert torch.equal(found, expected)


OPERATORS = {
    "norm": ("add_rms_norm", lambda x, residual, weight: (x, residual, weight, None, 1e-6, False)),
    "softmax": ("softmax", lambda x: (x,)),
    "swiglu": ("swiglu", lambda gate, up: (gate, up)),
    "rotary": ("rotary", lambda *given: (*given, False)),
    "cross_entropy": ("cross_entropy", lambda logits, labels, *_: (logits, labels, -100, "mean")),
    "matmul": ("matmul", lambda *given: given),
    "causal_attention": ("causal_attention", lambda *given: (*given, None, None)),
}


@pytest.mark.parametrize("operator", OPERATORS)
def test_opcheck(on, operator):
    name, completed = OPERATORS[operator]
    given = completed(*with_leaves(name, moved(arguments(name), on)))
    assert set(torch.library.opcheck(getattr(torch.ops.aegis, operator), given).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", NAMES)
def test_torch_compile_traces_both_passes_once_for_all_sizes(on, name):
    torch.compiler.reset()
    backend = "inductor" if on == "cuda" else "aot_eager"
    compiled = torch.compile(getattr(aegis_kernels, name), backend=backend, fullgraph=True, dynamic=True)
    assert_matches(name, arguments(name, 5), on, function=compiled)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_matches(name, arguments(name, 6), on, function=compiled)
