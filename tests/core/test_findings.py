import pytest

from aegis.cases import Case
from aegis.coverage import coverage
from aegis.findings import findings
from aegis.observations import Launch, Outcome, Site, Symptom
from aegis.proofs import Proof

KERNEL = Site(file="t.py", function="k", line=1)
LAUNCH = Launch(kernel=KERNEL, caller=None, grid=(1, 1, 1), tensors={}, scalars={}, constants={})


def symptom(kind, line, text=None):
    site = Site(file="t.py", function="k", line=line, text=text or f"statement {line}")
    mechanism = "mismatch" if kind == "wrong-result" else "outside-tensor"
    return Symptom(kind=kind, mechanism=mechanism, site=site, message="", kernel="k")


def outcome(n, *symptoms, layout="contiguous", **facts):
    facts = {"launches": (LAUNCH,), "compared": True} | facts
    return Outcome(case=Case(dims={"n": n}, layout=layout), symptoms=symptoms, **facts)


def summary(*outcomes):
    return [(found.symptom.kind, found.symptom.site.line, found.witness.dims["n"]) for found in findings(outcomes)]


def test_symptoms_of_one_cause_are_one_finding_at_its_simplest_input():
    read, write, wrong = symptom("oob-read", 2), symptom("oob-write", 3), symptom("wrong-result", 3)
    assert summary(outcome(9, read, write), outcome(5, read, write, wrong), outcome(7, read)) == [("oob-write", 3, 5)]


def test_faults_that_occur_apart_are_separate_findings():
    read, wrong = symptom("oob-read", 2), symptom("wrong-result", 3)
    assert summary(outcome(5, read, wrong), outcome(8, wrong)) == [("oob-read", 2, 5), ("wrong-result", 3, 8)]


def test_an_ignored_stride_is_one_finding_whatever_the_layout():
    sliced = outcome(2, symptom("oob-read", 2), layout="sliced")
    assert len(summary(sliced, outcome(2, symptom("wrong-result", 3), layout="transposed"))) == 1


def test_an_id_survives_a_line_move_and_tells_twin_lines_apart():
    here, moved = (findings([outcome(1, symptom("oob-read", line, "load"))])[0].id for line in (2, 9))
    twins = findings([outcome(1, symptom("oob-read", 2, "load")), outcome(2, symptom("oob-read", 5, "load"))])
    assert here == moved
    assert len({found.id for found in twins}) == 2


@pytest.mark.parametrize(
    ("outcomes", "doubt"),
    [
        ([outcome(1), outcome(2, status="skipped", note="inline assembly")], "not run, such as n=2: inline assembly"),
        ([outcome(1), outcome(3, status="refused", note="odd")], "refused inside DOMAIN, such as n=3"),
        ([outcome(1), outcome(2**32, sampled=True, could_wrap=True, note="a long loop")], "overflow only in part"),
        ([outcome(1, launches=())], "launches no Triton kernel"),
        ([outcome(1, compared=False)], "no result was compared"),
        ([outcome("fp32"), outcome("fp16", compared=False)], "no result was compared with n=fp16"),
        ([outcome(1, blunt=True)], "zeros would pass"),
    ],
)
def test_a_skipped_check_rules_out_clean(outcomes, doubt):
    (found,) = coverage(outcomes).doubts
    assert doubt in found


def test_a_refused_layout_is_listed_and_is_no_doubt():
    result = coverage([outcome(1), outcome(1, layout="sliced", status="refused", note="must be contiguous")])
    assert (result.doubts, set(result.properties.values())) == ((), {"tested"})
    assert result.unchecked == ("1 case refused for their layout, such as n=1, sliced: must be contiguous",)


@pytest.mark.parametrize(("claims", "doubts"), [(["in-bounds", "no-overflow"], 0), (["no-overflow"], 1)])
def test_a_proof_settles_what_a_sampled_case_left_open(claims, doubts):
    outcomes = [outcome(1), outcome(2**32, sampled=True, could_wrap=True, note="a long loop")]
    result = coverage(outcomes, dict.fromkeys(claims, Proof(status="proved")))
    assert (len(result.doubts), len(result.unchecked)) == (doubts, 1)
