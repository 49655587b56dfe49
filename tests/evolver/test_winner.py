"""What a search with something to find leaves behind."""

import asyncio
import json
import math
from base64 import b64decode
from xml.etree import ElementTree

import pytest

from aegis.events import FinalistVetted, JobRequested, PatchVerified, RunEnded, TimingRequested, VariantChecked
from aegis.history.audit import Trust, audit
from aegis.jobs import Execute, Time
from aegis.markdown import code_span
from aegis.runtime import Run
from aegis.runtime.feed import Transcript
from aegis.runtime.replay import replay
from aegis_attestor.pulls.draft import Draft
from aegis_attestor.pulls.fix import Fix
from aegis_attestor.pulls.layout import assumed_tree
from aegis_attestor.service import Attestor
from aegis_cli import artifacts, signatures
from aegis_cli.rendering import render
from aegis_evolver import service as evolver
from aegis_verifier import service as verifier
from evolver.conftest import slips
from evolver.rig import BOTH, GAINS, PLAIN, SLIPS, TIMED, generator_of

WRONG = {
    "edits the reference": "part of the contract",
    "does not compile": "does not compile",
    "strays": "that tensor spans",
    "skips the work": "the reference",
    "idles when it is timed": f"n={TIMED}",
    "leaves it to PyTorch": "in PyTorch",
}


def test_each_change_is_credited_with_its_own_gain(searched):
    report = searched.report
    assert (report.verdict, report.exit_code, report.properties["in-bounds"]) == ("tuned", 0, "proved")
    gains = {step.change: step.gain.value for step in report.tuning.lineage}
    assert gains == {name: pytest.approx(1 / move.time, rel=0.01) for name, move in GAINS.items()}
    assert report.tuning.gain.value == pytest.approx(2.5, rel=0.01)
    assert searched.statuses["slower"].status == "slower"


@pytest.mark.parametrize("name", WRONG)
def test_a_faster_but_wrong_candidate_is_never_timed(searched, name):
    trial = searched.statuses[name]
    assert (trial.status, trial.gain) == ("rejected", None)
    assert WRONG[name] in trial.reason
    assert SLIPS["slower"].applied(PLAIN) in searched.timed_texts()
    assert SLIPS[name].applied(PLAIN) not in searched.timed_texts()


@pytest.mark.parametrize("name", ["no-op", "renamed"])
def test_what_compiles_to_the_same_code_is_dropped_before_it_is_run(searched, name):
    trial, text = searched.statuses[name], SLIPS[name].applied(PLAIN).encode()
    assert (trial.status, trial.reason) == ("duplicate", "the same as the baseline")
    ran = {searched.blob(job.source.files["double.py"]) for job in searched.jobs(Execute) if job.source}
    assert text not in ran
    assert text.decode() not in searched.timed_texts()


def test_the_claim_comes_from_shapes_that_the_search_never_saw(searched):
    rows = searched.report.confirmation
    assert rows
    assert all(row.unseen and row.dims["n"] != TIMED and row.dims["n"] % 16 == TIMED % 16 for row in rows)
    trials = [job for job in searched.jobs(Time) if job.rounds == evolver.ROUNDS]
    assert {(arm.case.dims["n"], job.strict) for job in trials for arm in job.arms} == {(TIMED, True)}
    order = [r.event for r in searched.records if isinstance(r.event, FinalistVetted | TimingRequested)]
    assert (type(order[-2]), order[-1].fresh) == (FinalistVetted, True)
    assert [row.dims["n"] for row in searched.report.benchmark.rows] == [TIMED, TIMED - TIMED % 16]


def test_a_killed_search_goes_on_in_the_same_run_and_repeats_no_trial(searched):
    assert [row.run for row in asyncio.run(searched.store.views.runs(limit=9))] == [searched.report.run]
    numbers = [record.event.trial for record in searched.records if isinstance(record.event, VariantChecked)]
    assert sorted(numbers) == list(range(len(searched.report.trials) + 1))
    assert not asyncio.run(audit(searched.store.log, searched.store.blobs, Trust([]))).problems


def test_it_replays_offline_whole_or_cut_short(searched, tmp_path):
    def again(records, gains):
        services = [evolver.service(None, {"gains": generator_of(gains), "slips": slips}), verifier.service()]
        return asyncio.run(replay(records, searched.store.blobs, [*services, Attestor.offline(tmp_path)]))

    whole = again(searched.records, GAINS)
    assert (whole.differences, whole.cut_short) == ([], 0)
    weighing = [at for at, r in enumerate(searched.records) if "compiling trial" in r.body]
    cut = again(searched.records[: weighing[1]], GAINS)
    assert (cut.differences, cut.cut_short > 0) == ([], True)
    assert [found.service for found in again(searched.records[: weighing[-1]], {}).differences] == ["evolver"]


def test_the_winner_is_signed_and_applies(searched, tmp_path, capsys):
    (target := tmp_path / "double.py").write_text(PLAIN)
    report = asyncio.run(artifacts.write(target, searched.records, searched.store.blobs, tmp_path))
    asyncio.run(artifacts.apply(target, searched.records, searched.store.blobs))
    assert target.read_text() == BOTH
    folder = tmp_path / f"double-{report.run}"
    assert signatures.verify(folder, [folder / "public-key.pem"], [target], None, as_json=False) == 0
    assert "double.py was tuned in run" in capsys.readouterr().out
    assert ElementTree.parse(report.plot).getroot().tag.endswith("svg")

    statement = json.loads(b64decode(json.loads((folder / "attestation.json").read_bytes())["payload"]))
    predicate = statement["predicate"]
    assert (statement["predicateType"], predicate["verdict"]) == ("urn:aegis:attestation:tune:v1", "tuned")
    assert predicate["tuning"]["gain"]["value"] == report.tuning.gain.value
    bound = {event["id"] for event in predicate["events"]}
    jobs = [r.event.summary for r in searched.records if r.id in bound and isinstance(r.event, JobRequested)]
    assert {"proving for all of DOMAIN", "choosing shapes that the search never saw"} <= set(jobs)

    shown = asyncio.run(render(report, searched.records, searched.store.blobs, applied=True)).plain
    assert all(words in shown for words in ("TUNED", "streaming loads", "unseen", "search.svg", "+    x = tl.load"))


def test_its_pull_request_states_the_gains_and_adds_no_file(searched):
    last = next(record for record in searched.records if isinstance(record.event, RunEnded))
    fix = asyncio.run(Fix.of(Run(Transcript(searched.records), searched.store.blobs, "attestor", last, math.inf)))
    draft = Draft.of(fix, assumed_tree(fix))
    assert (draft.title, draft.files) == ("Speed up kernel", {"double.py": BOTH.encode()})
    assert draft.branch.startswith("aegis/tune-")
    assert all(f"{step.gain}: {code_span(step.change)}" in draft.body for step in searched.report.tuning.lineage)
    assert searched.event(PatchVerified).patch in draft.body
