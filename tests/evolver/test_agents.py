"""Models as generators, at their HTTP boundary."""

import asyncio

from aegis.events import PatchVerified
from aegis.runtime.replay import replay
from aegis_evolver import service as evolver
from aegis_red import service as red
from evolver.rig import BOTH, GAINS, PLAIN, SLIPS, clock_of
from models.conftest import api, configure  # noqa: F401
from models.scripted import said

NOTHING = said({"edits": [], "summary": "I see no gain."})


def rewriting(text, summary, usage=(100, 20)):
    lines = zip(PLAIN.splitlines(), text.splitlines(), strict=True)
    changed = [(number, new) for number, (old, new) in enumerate(lines, 1) if old != new]
    edits = [{"file": "double.py", "first_line": line, "last_line": line, "text": new} for line, new in changed]
    return said({"edits": edits, "summary": summary}, usage=usage)


def tune(rig, **limits):
    """Red asks no model, so that every question is the evolver's."""
    return rig.tune({}, clock_of(GAINS | SLIPS), others=[red.service()], parallel=1, **limits)


def test_models_that_disagree_are_settled_by_a_synthesis_and_then_by_the_gate(rig, api, configure):  # noqa: F811
    wrong, slower = (rewriting(SLIPS[name].applied(PLAIN), name) for name in ("skips the work", "slower"))
    usual = api.answer

    def answer(request):
        if request.body:
            fresh = "num_warps=2" not in request.text and "Both at once." not in request.text
            own = wrong if request.body["model"] == "small" else slower
            synthesis = "Answers that disagree" in request.text
            api.replies[request.body["model"]] = [
                (rewriting(BOTH, "Both at once.") if synthesis else own) if fresh else NOTHING
            ]
        return usual(request)

    api.replies, api.answer = {"small": [], "Big Co/Big": []}, answer
    configure("small,Big Co/Big")
    tuned = tune(rig)
    report = tuned.report
    assert [tally.generator for tally in report.tuning.tallies] == ["model.small", "model.big", "council"]
    assert [(step.generator, step.change) for step in report.tuning.lineage] == [("council", "Both at once.")]
    assert tuned.event(PatchVerified).proposal.author == report.advice.patch_by == "Big Co/Big"
    assert tuned.statuses["skips the work"].status == "rejected"
    assert SLIPS["skips the work"].applied(PLAIN) not in tuned.timed_texts()
    assert "skips the work (rejected" in api.posts[-1].text
    assert report.tuning.spent.tokens == 120 * len(api.posts)

    api.requests.clear()
    found = asyncio.run(replay(tuned.records, tuned.store.blobs, [evolver.service(None, {})]))
    assert (found.differences, found.cut_short, api.requests) == ([], 0, [])


def test_no_question_is_asked_that_the_tokens_could_not_pay_for(rig, api, configure):  # noqa: F811
    api.replies = {"small": [rewriting(SLIPS["slower"].applied(PLAIN), "Slower.", usage=(2000, 1000))]}
    configure()
    report = tune(rig, tokens=7000).report
    assert (report.tuning.spent.tokens, len(api.posts), report.verdict) == (3000 * len(api.posts), 2, "clean")
    assert "(--tokens)" in report.advice.problems[0]
    api.requests.clear()
    assert (tune(rig, tokens=0).report.trials, api.requests) == ((), [])
