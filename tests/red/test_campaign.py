import asyncio
from types import SimpleNamespace

import pytest

from aegis.cases import Axis, Case, Contract
from aegis.coverage import coverage
from aegis.findings import Finding
from aegis.jobs import Executed
from aegis.observations import Launch, Outcome, Site, Symptom
from aegis.sampling import Terrain
from aegis_red.campaign import Campaign

SITE = Site(file="t.py", function="kernel", line=1)
GAP = Symptom(kind="uninitialized", mechanism="never-written", site=SITE, message="")
LAUNCH = Launch(kernel=SITE, caller=None, grid=(1, 1, 1), tensors={}, scalars={}, constants={})
TERRAIN = Terrain(
    Contract(axes=tuple(Axis(name=name, default=8, span=(1, 8193, 1)) for name in "mn"), arguments=()), (16, 256)
)


class FlooredGrid:
    """A sandbox whose kernel leaves out the last part of a tile."""

    def __init__(self):
        self.jobs = []

    def outcome(self, case):
        fails = case.dims["n"] > 256 and case.dims["n"] % 256 > 0
        return Outcome(case=case, symptoms=(GAP,) * fails, launches=(LAUNCH,))

    async def job(self, step, summary, job, answer):
        outcomes = list(map(self.outcome, job.cases))
        stop = next((at + 1 for at, outcome in enumerate(outcomes) if outcome.symptoms and job.until), None)
        self.jobs.append([outcome.case.key for outcome in outcomes[:stop]])
        return Executed(outcomes=tuple(outcomes[:stop]))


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


@pytest.mark.parametrize(("start", "jobs"), [({"m": 1, "n": 257}, 1), ({"m": 8, "n": 257}, 2), ({"m": 8, "n": 999}, 4)])
def test_shrinking_takes_a_job_for_each_step_down_and_explaining_reuses_them(start, jobs):
    campaign = Campaign(sandbox := FlooredGrid())
    shrunk = asyncio.run(campaign.shrink(TERRAIN, sandbox.outcome(Case(dims=start))))
    assert len(sandbox.jobs) == jobs
    finding = asyncio.run(campaign.explain(TERRAIN, Finding.of(shrunk), "cpu"))
    assert (str(finding.witness), str(finding.nearest_passing)) == ("m=1, n=257", "m=1, n=256")
    ran = [key for job in sandbox.jobs for key in job]
    assert (len(sandbox.jobs[-1]), len(ran)) == (1, len(set(ran)))
