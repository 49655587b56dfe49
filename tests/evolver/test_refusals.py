"""Searches that must claim nothing, or less than they seemed to find."""

import asyncio

import pytest

from aegis.artifacts import artifacts_of
from aegis.events import (
    AttackFinished,
    PatchProposed,
    PatchVerified,
    RunRequested,
    TimingRequested,
    VariantChecked,
    VariantProposed,
    VariantsTimed,
)
from aegis.jobs import Lap, Time
from aegis.observations import OUT_OF_TIME
from aegis.runtime import Service
from aegis.sources import Source
from aegis_cli.rendering import render
from evolver.rig import BOTH, GAINS, PLAIN, SLIPS, TIMED, Move, clock_of, generator_of
from targets import UNMASKED_STORE, edited

AT_ONCE = {"both": Move(PLAIN, BOTH, 0.4)}


def shown(tuned):
    return asyncio.run(render(tuned.report, tuned.records, tuned.store.blobs, applied=False)).plain


def test_noise_is_no_gain(rig):
    tuned = rig.tune({"gains": generator_of(GAINS)}, lambda text, case: 100, trials=2)
    report = tuned.report
    assert (report.verdict, report.exit_code, report.tuning.gain) == ("clean", 0, None)
    assert ([trial.status for trial in report.trials], report.tuning.stopped) == (["same", "same"], "trials")
    assert list(asyncio.run(artifacts_of(tuned.records, tuned.store.blobs))) == ["search.svg"]
    assert "NO GAIN FOUND" in shown(tuned)


def test_a_gain_at_the_timed_shape_alone_is_dismissed(rig):
    tuned = rig.tune(
        {"g": generator_of(AT_ONCE)}, lambda text, case: 40 if (text, case.dims["n"]) == (BOTH, TIMED) else 100
    )
    assert (tuned.statuses["both"].status, tuned.report.verdict, tuned.event(PatchVerified)) == (
        "faster",
        "clean",
        None,
    )
    assert "does not exclude noise" in tuned.report.tuning.dismissed[0]


def test_a_finalist_that_the_whole_gate_rejects_gives_way_to_the_next(rig):
    narrow = edited(PLAIN, ("offsets, x * 2", "offsets, x * (2 - ((n > 600) & (n < 604)))"))
    moves = AT_ONCE | {"wrong at three sizes": Move(PLAIN, narrow, 0.1)}
    tuning = rig.tune({"g": generator_of(moves)}, clock_of(moves)).report.tuning
    assert [step.change for step in tuning.lineage] == ["both"]
    assert "the gate rejected it at its differential stage: at n=60" in tuning.dismissed[0]


@pytest.mark.parametrize(
    ("lap", "reason"),
    [(Lap(microseconds=(1.0,) * 10, agrees=False), "differed from the reference"), (Lap(note="it trapped"), "trapped")],
)
def test_what_goes_wrong_on_the_clock_earns_no_time(rig, lap, reason):
    (trial,) = rig.tune({"g": generator_of(AT_ONCE)}, lambda text, case: lap if text == BOTH else 100).report.trials
    assert (trial.status, trial.gain, reason in trial.reason) == ("rejected", None, True)


def test_an_original_that_cannot_be_timed_is_inconclusive(rig):
    report = rig.tune({"g": generator_of(AT_ONCE)}, lambda text, case: Lap(note="CUDA out of memory")).report
    assert (report.verdict, report.exit_code, report.trials) == ("inconclusive", 3, ())
    assert "CUDA out of memory" in report.message


def test_a_finalist_that_the_budget_cuts_off_is_not_reported_as_no_gain(rig):
    def clock(text, case):
        return clock_of(AT_ONCE)(text, case) if case.dims["n"] in (TIMED, TIMED - TIMED % 16) else Lap(note=OUT_OF_TIME)

    report = rig.tune({"g": generator_of(AT_ONCE)}, clock).report
    assert (report.verdict, report.tuning, "could not be confirmed" in report.message) == ("inconclusive", None, True)


def test_a_finalist_whose_original_cannot_be_timed_afresh_is_not_reported_as_no_gain(rig):
    def clock(text, case):
        fails = text == PLAIN and case.dims["n"] not in (TIMED, TIMED - TIMED % 16)
        return Lap(note="CUDA out of memory") if fails else clock_of(AT_ONCE)(text, case)

    report = rig.tune({"g": generator_of(AT_ONCE)}, clock).report
    assert (report.verdict, "Trial 1: the baseline could not be timed at n=" in report.message) == (
        "inconclusive",
        True,
    )


@pytest.mark.parametrize(("shift", "status"), [("0 * (x != x)", "same"), ("(x != x)", "rejected")])
def test_only_a_proof_settles_an_address_that_a_huge_case_has_to_guess(rig, shift, status):
    wide = edited(PLAIN, ("range(1, 1201)", "range(1, 2**32)"), ("program_id(0)", "program_id(0).to(tl.int64)"))
    rig.target.write_text(wide)
    rig.known.clear()
    moved = edited(wide, ("y_ptr + offsets", f"y_ptr + offsets + {shift}.to(tl.int64)"), ("=512", "=512, num_warps=2"))
    (trial,) = rig.tune({"g": generator_of({"m": Move(wide, moved)})}, lambda text, case: 100).report.trials
    assert (trial.status, "could not be fully checked" in trial.reason) == (status, status == "rejected"), trial.reason


def test_the_seconds_end_a_search(rig):
    """Each of this sandbox's jobs counts as a second."""
    tuning = rig.tune({"g": generator_of(GAINS)}, lambda text, case: 100, budget=19, parallel=1).report.tuning
    assert (tuning.stopped, tuning.spent.trials) == ("seconds", 1)


def test_a_generator_that_fails_is_named_and_the_others_go_on(rig):
    tuned = rig.tune({"broken": lambda parent: 1 / 0, "g": generator_of(AT_ONCE)}, lambda text, case: 100)
    assert (tuned.report.verdict, tuned.statuses["both"].status) == ("clean", "same")
    assert "broken: it failed with ZeroDivisionError" in shown(tuned)


def test_the_verifier_takes_no_word_of_the_evolver_s(rig):
    wrong, answers = SLIPS["skips the work"].applied(PLAIN).encode(), []

    async def insist(run, _):
        source = await Source.store("double.py", {"double.py": wrong}, run.blobs)
        await run.ask("0", VariantProposed(trial=0, source=run.latest(RunRequested).source), VariantChecked)
        for step, trial in (("1", 1), ("as the original", 0)):
            answers.append(await run.ask(step, VariantProposed(trial=trial, source=source), VariantChecked))
        answers.append(await run.ask("time", TimingRequested(trials=(0, 1), rounds=10), VariantsTimed))
        return PatchProposed(round=1, source=source, repairs=("trust me",))

    tuned = rig.tune({}, clock_of(SLIPS), others=[Service("evolver", {AttackFinished: insist})])
    assert [answer.problem for answer in answers[1:]] == [
        "trial 0 was another source",
        "trial 1 has not been found correct",
    ]
    assert (tuned.jobs(Time), tuned.report.verdict, tuned.event(PatchVerified)) == ([], "inconclusive", None)
    assert "has not passed the gate" in tuned.report.message


def test_a_defective_original_is_reported_and_not_tuned(rig):
    rig.known.clear()
    rig.target.write_text(edited(PLAIN, UNMASKED_STORE))
    tuned = rig.tune({"g": generator_of(GAINS)}, clock_of(GAINS))
    report = tuned.report
    assert (report.verdict, report.exit_code, report.findings[0].kind) == ("defective", 1, "oob-write")
    assert (tuned.event(VariantProposed), report.tuning) == (None, None)
    assert "It was not tuned" in shown(tuned)
