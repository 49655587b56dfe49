"""From a witness to a lesson, and from a lesson to what another target tries first."""

import pytest

from aegis.cases import Axis
from aegis.hardware import gpu_for
from aegis.lessons import Hint, Probe, Repair
from aegis.probes import TILES, cases_for, probe_for
from aegis.sampling import Terrain
from aegis_blue.rules import RULES, in_order
from knowledge.past import CONTRACT

GPU = gpu_for("sm_90")
DTYPE = Axis(name="dtype", default="float32", choices=("float32", "float16"))


def spanning(*others, **tops):
    axes = (Axis(name=name, default=8, span=(1, top + 1, 1)) for name, top in tops.items())
    return CONTRACT.model_copy(update={"axes": (*axes, *others)})


def tried(contract, **probe):
    return [str(case) for case in cases_for(Probe(**probe), contract, GPU)]


@pytest.mark.parametrize("size", ["smallest", "past-a-tile", "past-the-grid", "largest"])
def test_a_probes_first_case_teaches_the_same_probe(size):
    probe, contract = Probe(size=size, layout="sliced", values="large"), spanning(n=2**32)
    assert probe_for(cases_for(probe, contract, GPU)[0], Terrain(contract, TILES), GPU) == probe


def test_a_small_size_is_past_a_tile_only_if_the_kernel_has_that_tile():
    witness = CONTRACT.everyday().at({"n": 5})
    sizes = [probe_for(witness, Terrain(CONTRACT, marks), GPU).size for marks in ((4, 16), (16,))]
    assert sizes == ["past-a-tile", "smallest"]


def test_a_probe_reaches_faults_that_need_a_second_size_another_dtype_or_another_layout():
    assert tried(spanning(b=2048, h=64), size="past-the-grid") == ["b=1024, h=64", "b=2048, h=32"]
    assert {"b=1, h=33", "b=8, h=5"} <= {*tried(spanning(b=2048, h=64), size="past-a-tile")}
    assert "n=1, dtype=float16, large values" in tried(spanning(DTYPE, n=64), size="smallest", values="large")
    assert "n=3, sliced" in tried(CONTRACT, size="smallest", layout="transposed")


def test_the_largest_probe_holds_the_first_sizes_whose_offsets_wrap():
    cases = tried(spanning(shards=32, n=2**27), size="largest")
    assert {"shards=32, n=67108865", "shards=32, n=69273667", "shards=32, n=134217728"} <= {*cases}
    assert 31 * 69273666 < 2**31 <= 31 * 69273667


def test_a_probe_never_leaves_the_contract():
    assert tried(CONTRACT.model_copy(update={"arguments": ()}), size="smallest", layout="sliced") == []
    assert tried(CONTRACT, size="past-the-grid") == []


def test_lessons_reorder_the_rules_and_drop_none():
    actions = [Repair(rule="zeroing"), Repair(rule="grid-limits", avoid=True), Repair(rule="configs")]
    order = list(in_order([Hint(id="", title="", action=action) for action in actions]))
    assert (order[0], order[-1], sorted(order)) == ("zeroing", "grid-limits", sorted(RULES))
