"""Whatever a model proposes, only inputs that the target claims are run."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from aegis.cases import LAYOUTS, VALUES, Argument, Axis, Case, Contract
from aegis.parts import Part
from aegis.sampling import Terrain
from aegis_red.proposals import MAX_CASES, Dimension, Generator, Proposal, Stress, Sweep, cases_of
from aegis_sandbox.worker.tensors import apply_values

CONTRACT = Contract(
    axes=(
        Axis(name="n", default=64, span=(8, 4097, 8)),
        Axis(name="dtype", default="torch.float32", choices=("torch.float32", "torch.float16")),
        Axis(name="causal", default=False, choices=(False, True)),
    ),
    arguments=(
        Argument(name="x", layouts=LAYOUTS[:2], values=VALUES),
        Argument(name="twin", layouts=LAYOUTS[:2], values=VALUES),
        Argument(name="probabilities", layouts=LAYOUTS[:1], values=("as-given", "zeros")),
        Argument(name="indices", layouts=LAYOUTS[:1], values=()),
    ),
)


def cases(stresses=(), generators=()):
    return cases_of(Proposal(suspicions="", cases=stresses, generators=generators), Terrain(CONTRACT), 0)


def stress(layout="contiguous", **dims):
    return Stress(
        dims=[Dimension(name=name, value=value) for name, value in dims.items()], layout=layout, values="zeros"
    )


def generator(values_at=(), draws=16, values=("large",), **dims):
    sweeps = [Sweep(name=name, values=values) for name, values in dims.items()]
    return Generator(dims=sweeps, layouts=(), values=values, values_at=values_at, draws=draws)


def test_a_case_is_moved_to_domain_s_own_points():
    found = cases([stress(n=10**30 - 1, dtype="Float16", causal=1), stress(n="1003", causal="true"), stress(n=-5)])
    assert [repr(list(case.dims.values())) for case in found] == [
        "[4096, 'torch.float16', True]",
        "[1000, 'torch.float32', True]",
        "[8, 'torch.float32', False]",
    ]


@pytest.mark.parametrize(
    "outside", [stress(m=8), stress(dtype="int8"), stress(n=1.5), stress(n=None), stress(n=True), stress("sliced")]
)
def test_a_case_that_the_target_does_not_claim_is_dropped(outside):
    assert cases([outside]) == []


@pytest.mark.parametrize("part", ["probabilities[0]", "indices", "y", "x[open('f')]", "x[::-1]", "x[...,...]", "x[]"])
def test_a_generator_may_shape_only_an_argument_that_takes_any_values(part):
    assert cases(generators=[generator([part])]) == []


def test_a_generator_deals_out_its_lists_and_crowds_out_no_other():
    greedy = [generator(["x[0]"], draws=10**9, n=[8, 16, 24], causal=[False, True])] * 9
    found = cases([stress(n=32)], [*greedy, generator(draws=1, n=[40])])
    assert len(found) == MAX_CASES
    assert {case.dims["n"] for case in found} == {8, 16, 24, 32, 40}
    assert {(case.values, case.values_at) for case in found if case.dims["n"] < 32} == {("large", ("x[0]",))}


NAMES = st.sampled_from(["n", "dtype", "causal", "other"])
LABELS = st.integers() | st.floats() | st.booleans() | st.none() | st.text(max_size=3) | st.just("float16")
PARTS = st.lists(st.sampled_from(["x", "twin[-1]", "indices[0]", "probabilities"]) | st.text(max_size=4), max_size=6)
SWEEPS = st.lists(st.builds(Sweep, name=NAMES, values=st.lists(LABELS, max_size=3)), max_size=2)


@settings(deadline=None, derandomize=True)
@given(st.lists(st.builds(Generator, dims=SWEEPS, values_at=PARTS, draws=st.integers()), max_size=3))
def test_no_proposal_leaves_the_contract(generators):
    for case in cases(generators=generators):
        assert CONTRACT.admits(case)
        assert [type(value) for value in case.dims.values()] == [int, str, bool]
        assert case == Case.model_validate_json(case.key)


def shaped(given, *parts, values="zeros"):
    apply_values(CONTRACT, Case(dims={}, values=values, values_at=parts), given)
    return given


@pytest.mark.parametrize(
    ("part", "zeroed"),
    [
        ("x[0]", [0, 1, 2]),
        ("x[..., -1]", [2, 5]),
        ("x[1:, ::2]", [3, 5]),
        ("x[7]", []),
        ("x[0, 0, 0]", []),
        ("x", range(6)),
    ],
)
def test_a_value_class_reaches_its_part_alone(part, zeroed):
    others = {"twin": torch.tensor([9.0]), "probabilities": torch.tensor([1.0]), "indices": torch.tensor([1, 2])}
    made = shaped({"x": torch.arange(1.0, 7).reshape(2, 3), **others}, part)
    assert made["x"].reshape(-1).tolist() == [0 if at in zeroed else at + 1 for at in range(6)]
    assert [made[name].tolist() for name in others] == [[9], [1], [1, 2]]
    assert Part.parse(part)


def test_elements_that_were_equal_stay_equal():
    half = torch.arange(1.0, 17).reshape(4, 4) ** 2
    symmetric = half + half.T
    made = shaped({"x": symmetric, "twin": torch.cat([symmetric, symmetric]).double()}, "x[0]", values="large")
    assert (made["x"] > 1000).sum() == 7
    assert torch.equal(made["x"], made["x"].T)
    assert torch.equal(made["twin"], made["x"].repeat(2, 1).double())
