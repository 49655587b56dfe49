import asyncio
from types import SimpleNamespace

from aegis.cases import Case
from aegis.coverage import coverage
from aegis.jobs import Executed
from aegis.observations import Outcome
from aegis_red.campaign import Campaign


def revisited(*outcomes, device="cpu"):
    campaign = Campaign(SimpleNamespace(job=lambda *_: asyncio.sleep(0, Executed(outcomes=outcomes))))
    assert asyncio.run(campaign.revisit("", "costly case", [o.case for o in outcomes], device)) == list(outcomes)
    return campaign


def test_an_extra_case_that_is_cut_short_is_named_and_raises_no_doubt():
    ran = Outcome(case=Case(dims={"n": 1}))
    late = [Outcome(case=Case(dims={"n": n}), status="skipped", note="the time budget ran out") for n in (9, 5)]
    campaign = revisited(ran, *late)
    assert campaign.attacks == [ran]
    assert campaign.left_out == ["2 costly cases not checked, such as n=5: the time budget ran out"]
    assert revisited(*late, device="cuda").left_out[0].startswith("2 costly cases not checked on the GPU, such as")


def test_a_refusal_inside_domain_is_a_doubt_unless_the_values_were_mixed():
    plain = Outcome(case=Case(dims={"n": 1}, values="large"), status="refused", note="no")
    mixed = plain.model_copy(update={"case": plain.case.but(values_at=("x[0]",))})
    assert "refused inside DOMAIN" in coverage(revisited(plain).attacks).doubts[0]
    assert revisited(mixed).attacks == []
    assert revisited(mixed).left_out == ["1 costly case not checked, such as n=1, large values in x[0]: no"]
