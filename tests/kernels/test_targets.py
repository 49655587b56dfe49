"""`aegis check` on each target, cut to what CI has time for: a part of red's cases, and no proof."""

import pytest

import aegis_kernels
from aegis.cases import LAYOUTS, VALUES, volume
from aegis.events import AttackFinished, Briefed
from aegis.jobs import Executed, Proved
from aegis_red import service as red
from aegis_red.attacks import plan
from targets import ROOT

HUGE = 2**31
# One huge matmul takes as long as all of another target's cases.
WITHOUT_HUGE_CASES = {"matmul"}


def traits(case):
    sizes = {name: size for name, size in case.dims.items() if type(size) is int}
    yield from ((name, choice) for name, choice in case.dims.items() if name not in sizes and case.values == "as-given")
    yield from ((name, size.bit_length() // 4) for name, size in sizes.items() if size % 8)
    yield case.layout, case.dims["dtype"]
    yield case.values
    yield "huge", volume(case.dims) > HUGE


def novel(cases):
    """Each case that is the first with some trait."""
    seen = set()
    for case in cases:
        if new := set(traits(case)) - seen:
            seen |= new
            yield case


async def no_proof(*_):
    return Proved(proofs={})


@pytest.mark.parametrize("name", aegis_kernels.__all__)
def test_the_target_is_clean(run, monkeypatch, name):
    def short_plan(*arguments):
        cases = plan(*arguments)
        return list(novel(c for c in cases if name not in WITHOUT_HUGE_CASES or volume(c.dims) <= HUGE))

    monkeypatch.setattr(red, "plan", short_plan)
    monkeypatch.setattr(red, "deepen", lambda *_: [])
    monkeypatch.setattr(red, "prove", no_proof)
    finished = run("check", ROOT / "kernels" / "targets" / f"{name}.py")
    assert finished.report.verdict == "clean", finished.report

    contract = finished.event(Briefed).contract
    outcomes = Executed.model_validate_json(finished.blob(finished.event(AttackFinished).outcomes)).outcomes
    compared = [outcome.case for outcome in outcomes if outcome.compared]
    assert contract.grad or name == "causal_attention"
    assert {case.layout for case in compared} == set(LAYOUTS)
    assert {case.values for case in compared} == set(VALUES)
    for axis in contract.axes:
        met = {case.dims[axis.name] for case in compared}
        assert any(size % 8 for size in met) if axis.sizes else met == set(axis.choices), axis.name
    assert any(outcome.could_wrap for outcome in outcomes) or name in WITHOUT_HUGE_CASES
