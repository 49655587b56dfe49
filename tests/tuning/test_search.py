import asyncio
import math
from dataclasses import replace
from itertools import product
from random import Random
from xml.etree import ElementTree

import pytest

from aegis.errors import CannotCheck
from aegis.lessons import Hint, Prior
from aegis.tuning import Budget
from aegis_cli.tuning_rendering import render_tuning
from aegis_evolver.search import Checked
from aegis_evolver.search.bandit import Bandit
from aegis_evolver.search.gains import paired_gain
from aegis_evolver.search.plot import plot
from simulation import Idea, Simulation, Uniform, mixed, no_ops, routed


def changes(outcome):
    return [step.change for step in outcome.tuning.lineage]


@pytest.mark.parametrize(
    ("rounds", "confidence", "misses"), [(5, 0.9, 1), (8, 0.9, 1 + 8), (8, 0.95, 1), (11, 0.9, 1 + 11 + 55)]
)
def test_an_interval_misses_as_often_as_it_may_and_no_more(rounds, confidence, misses):
    flips = product(*((math.exp(n / 100), math.exp(-n / 100)) for n in range(10, 10 + rounds)))
    assert sum(paired_gain(times, [1] * rounds, confidence).low > 1 for times in flips) == misses
    with pytest.raises(ValueError, match="too few"):
        paired_gain([2] * 4, [1] * 4, confidence)


def test_each_step_is_one_change_with_its_own_gain():
    ideas = {"a": [Idea("slow", 0.7), Idea("big", 2.0)], "b": [Idea("nothing"), Idea("small", 1.2)]}
    for seed in range(5):
        tuning = Simulation(ideas, seed, noise=0.01).search(rounds=15).tuning
        gains = {step.change: step.gain.value for step in tuning.lineage}
        assert gains == pytest.approx({"big": 2.0, "small": 1.2}, rel=0.02)
        assert tuning.gain.low < 2.4 < tuning.gain.high
        assert tuning.before / tuning.after == pytest.approx(2.4, rel=0.15)


def test_changes_that_do_nothing_win_trials_but_none_of_twenty_searches():
    outcomes = [no_ops(seed).search() for seed in range(20)]
    assert sum(bool(outcome.tuning.dismissed) for outcome in outcomes) >= 10
    assert [(outcome.winner, outcome.tuning.gain, changes(outcome)) for outcome in outcomes] == [(None, None, [])] * 20


def test_a_steady_difference_below_the_floor_is_no_gain():
    lab = Simulation({"a": [Idea("tiny", 1.005)]}, noise=0.0001)
    assert lab.search(rounds=40).winner is None
    assert changes(lab.search(rounds=40, floor=1.001)) == ["tiny"]


def test_a_wrong_candidate_and_a_duplicate_are_never_timed():
    lab = Simulation({"a": [Idea("cheat", 10, wrong=True), Idea("comment", inert=True), Idea("fair", 1.5)]})
    outcome = lab.search()
    assert [trial.status for trial in outcome.trials[:3]] == ["rejected", "duplicate", "faster"]
    assert {idea.name for variant in lab.timed for idea in variant} == {"fair"}
    assert (changes(outcome), outcome.tuning.spent.trials) == (["fair"], 1)


def test_a_change_that_pays_only_later_is_kept_and_marked():
    outcome = Simulation({"a": [Idea("opening")], "b": [Idea("payoff", 2, needs="opening")]}).search()
    assert [(step.change, step.confirmed) for step in outcome.tuning.lineage] == [("opening", False), ("payoff", True)]


@pytest.mark.parametrize("seed", range(5))
def test_each_leader_meets_the_openers_before_any_other_generator(seed):
    settings = {name: [Idea(f"{name}{n}", 1.1) for n in range(9)] for name in "abcdef"}
    openers = {"second": [Idea("repeat", 1.5, needs="peel")], "first": [Idea("peel", 2)], "idle": []}
    outcome = Simulation(settings | openers, seed, noise=0.01).search(trials=3, width=4, openers=tuple(openers))
    assert [(trial.change, trial.parent) for trial in outcome.trials[:2]] == [("peel", 0), ("repeat", 1)]
    assert outcome.trials[2].generator in settings


def test_a_change_that_compiled_to_nothing_is_tried_again_on_a_new_leader():
    class Unpipelined(Simulation):
        async def check(self, step, candidate):
            names = {idea.name for idea in candidate.variant}
            return Checked(fingerprint=str(sorted(names if "pad" in names else ())))

    lab = Unpipelined({"stages": [Idea("deeper", 1.5)], "padding": [Idea("pad", 2)]}, noise=0.01)
    outcome = lab.search(openers=("stages",), patience=0)
    assert [trial.status for trial in outcome.trials] == ["duplicate", "faster", "faster"]
    assert changes(outcome) == ["pad", "deeper"]


def test_a_change_that_does_not_fit_the_leader_is_tried_on_what_came_before():
    class Cramped(Simulation):
        async def check(self, step, candidate):
            names = sorted(idea.name for idea in candidate.variant)
            return Checked("out of shared memory" * (names == ["deeper", "wider"]), str(names))

    lab = Cramped({"stages": [Idea("deeper", 1.1)], "blocks": [Idea("wider", 1.5)]}, noise=0.01)
    outcome = lab.search(openers=("stages",), patience=0)
    assert [trial.status for trial in outcome.trials[:3]] == ["faster", "rejected", "faster"]
    assert changes(outcome) == ["wider"]


@pytest.mark.parametrize("failing", ["vet", "time"])
def test_a_last_step_that_does_not_hold_afresh_is_dropped(failing):
    class Overfitted(Simulation):
        async def vet(self, step, finalist):
            return Checked("wrong elsewhere" * (failing == "vet" and finalist.change == "lucky"))

        async def time(self, step, arms, rounds, *, fresh):
            if fresh:
                arms = [replace(arm, variant={idea for idea in arm.variant if idea.name != "lucky"}) for arm in arms]
            return await super().time(step, arms, rounds, fresh=fresh)

    outcome = Overfitted({"a": [Idea("real", 1.5), Idea("lucky", 2, needs="real")]}).search()
    assert (changes(outcome), outcome.winner.change) == (["real"], "real")
    assert outcome.tuning.gain.value == pytest.approx(1.5, rel=0.03)
    assert outcome.tuning.dismissed == ("Trial 2: wrong elsewhere",) * (failing == "vet")


def test_trials_run_side_by_side_and_the_order_of_their_answers_changes_nothing():
    def search(delays):
        lab, flying, crowds = mixed(3), set(), []
        check = lab.check

        async def late(step, candidate):
            flying.add(step)
            for _ in range(delays.randrange(1, 9)):
                await asyncio.sleep(0)
            crowds.append(len(flying))
            flying.remove(step)
            return await check(step, candidate)

        lab.check = late
        outcome = lab.search(trials=30, tokens=9000, width=4)
        assert (max(crowds), len(set(lab.steps)), lab.recorded) == (4, len(lab.steps), list(outcome.trials))
        return outcome, lab.steps

    (first, order), (second, other_order) = search(Random(1)), search(Random(2))
    assert (first.tuning, first.trials) == (second.tuning, second.trials)
    assert (first.tuning.spent.trials, first.tuning.stopped) == (30, "trials")
    assert order != other_order


def test_the_seconds_leave_time_to_confirm():
    tuning = Simulation({"a": [Idea(f"a{n}", 1.3) for n in range(99)]}).search(seconds=60).tuning
    assert (tuning.stopped, len(tuning.lineage) > 10) == ("seconds", True)
    assert 55 < tuning.spent.seconds < 64


def test_a_model_is_not_asked_once_the_tokens_are_spent():
    lab = Simulation({"model": [Idea(f"m{n}", 1.3) for n in range(9)], "rule": [Idea("r", 1.3)]}, tokens={"model": 400})
    outcome = lab.search(tokens=1200)
    assert {tally.generator: tally.spent.tokens for tally in outcome.tuning.tallies} == {"model": 1200, "rule": 0}
    assert [trial.tokens for trial in outcome.trials if trial.generator == "model"] == [400] * 3
    assert changes(lab.search(tokens=0)) == ["r"]


def test_endless_rejects_end_the_search():
    outcome = Simulation({"a": [Idea(f"a{n}", wrong=True) for n in range(99)]}).search(trials=2)
    assert (len(outcome.trials), outcome.tuning.stopped) == (20, "trials")


def test_with_no_rounds_nothing_is_timed_or_claimed():
    lab = Simulation({"a": [Idea("big", 2), Idea("bigger", 3)]})
    outcome = lab.search(rounds=0)
    assert (lab.timed, outcome.winner, outcome.trials[0].status) == ([], None, "untimed")


def test_a_baseline_that_fails_its_check_ends_the_search():
    class Broken(Simulation):
        async def check(self, step, candidate):
            return Checked("it crashes.")

    with pytest.raises(CannotCheck, match="cannot be tuned as it stands: it crashes"):
        Broken({"a": []}).search()


def test_the_bandit_beats_uniform_routing():
    seeds = range(30)
    gain = paired_gain([routed(seed) for seed in seeds], [routed(seed, Uniform()) for seed in seeds], 0.99)
    assert gain.low > 1


@pytest.mark.parametrize("cost", [{"seconds": 50, "tokens": 0}, {"seconds": 1, "tokens": 5000}])
def test_of_two_generators_that_gain_alike_the_cheaper_is_chosen(cost):
    bandit, rng = Bandit(["cheap", "dear"], Budget(seconds=500, trials=60, tokens=50_000)), Random(0)
    for gain in (1.2, 1, 1.2):
        bandit.observe("cheap", gain, seconds=1, tokens=0, trials=1)
        bandit.observe("dear", gain, **cost, trials=1)
    assert sum(bandit.choose(["dear", "cheap"], rng) == "cheap" for _ in range(100)) > 90


def test_a_lesson_leads_until_trials_overrule_it():
    hints = [Hint(id=name, title="", action=Prior(generator=name), support=500, gain=1.5) for name in ("a", "gone")]
    bandit, rng = Bandit("ab", Budget(seconds=500, trials=60), hints), Random(0)
    assert sum(bandit.choose("ba", rng) == "a" for _ in range(100)) > 90
    for _ in range(12):
        bandit.observe("a", 1, 1, 0, 1)
        bandit.observe("b", 1.2, 1, 0, 1)
    assert sum(bandit.choose("ab", rng) == "b" for _ in range(100)) > 80


def test_a_changes_words_stay_text_in_the_plot_and_on_the_terminal():
    outcome = Simulation({"a": [Idea("<script>&[red]\x1b", 2), Idea("no", wrong=True)]}).search()
    drawing = ElementTree.fromstring(plot(outcome.tuning, outcome.trials))
    assert len(drawing.findall("{*}g")) == len(outcome.trials)
    for words in ("".join(drawing.itertext()), render_tuning(outcome.tuning, outcome.trials, "run").plain):
        assert "<script>&[red]\N{REPLACEMENT CHARACTER}" in words
        assert str(outcome.tuning.gain) in words
