"""The shapes, the stopwatch's order of work, and the command's flags."""

import math
import threading
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from aegis.cases import Axis, Case, Contract
from aegis.errors import BadInput
from aegis.hardware import gpu_for
from aegis.jobs import Arm, Time
from aegis.locks import exclusive
from aegis.model import sha256
from aegis.sources import Source
from aegis.variants import SearchLimits, realigned, thin_cases, timed_cases, unseen_cases
from aegis_cli.main import app
from aegis_sandbox.link import Link, Trouble
from aegis_sandbox.messages import Clock, Clocked, Prepare, Prepared, Warmed
from aegis_sandbox.stopwatch import time_arms
from aegis_sandbox.worker.timer import sampled
from aegis_sandbox.workshop import Workshop

GPU = gpu_for("sm_90")
ROWS, COLS = (Axis(name=name, default=8, span=(1, 2**20, 1)) for name in ("rows", "cols"))
RAGGED = {"rows": 16381, "cols": 4099}


def contract(*axes, bench=(RAGGED,)):
    return Contract(axes=axes, arguments=(), bench=bench)


def test_bench_is_timed_as_it_stands_and_compared_a_size_at_a_time():
    rows_by_cols = contract(ROWS, COLS)
    (timed,) = timed_cases(rows_by_cols, GPU)
    assert (timed.dims, realigned(rows_by_cols, timed).dims) == (RAGGED, {"rows": 16368, "cols": 4096})
    assert [tuple(case.dims.values()) for case in thin_cases(rows_by_cols, GPU)] == [(16381, 4), (15, 4099)]
    assert [case.dims["cols"] % 16 for case in timed_cases(contract(ROWS, COLS, bench=()), GPU)] == [0, 13]
    with pytest.raises(BadInput, match="at most 4"):
        timed_cases(contract(ROWS, COLS, bench=(RAGGED,) * 5), GPU)


def test_unseen_shapes_differ_in_every_size_that_can_and_keep_its_kind():
    timed = contract(ROWS, COLS, bench=({"rows": 16381, "cols": 4115},))
    for case in (case for seed in range(20) for case in unseen_cases(timed, GPU, Random(seed))):
        rows, cols = case.dims.values()
        assert (rows % 16, 8192 < rows <= 16384, rows != 16381) == (13, True, True)
        assert (cols % 16, 4096 < cols <= 4115 * 9 / 8, cols != 4115) == (3, True, True)
    fixed = contract(Axis(name="cols", default=64, choices=(64, 4096)), bench=({"cols": 4096},))
    assert [case.dims for case in unseen_cases(fixed, GPU, Random(0))] == [{"cols": 4096}]


def test_a_size_just_past_a_power_of_two_moves_only_if_no_other_can():
    for case in unseen_cases(contract(ROWS, COLS), GPU, Random(0)):
        assert case.dims["rows"] != 16381 and case.dims["cols"] == 4099
    assert all(
        case.dims["cols"] > 4099 for case in unseen_cases(contract(COLS, bench=({"cols": 4099},)), GPU, Random(0))
    )


@pytest.mark.parametrize("shape", [(16381, 4099), (16381, 4093), (16384, 4096), (16384, 4095), (3, 5), (0, 5)])
def test_a_timed_call_is_compared_in_every_column(shape):
    rows, cols = shape
    spaced, _ = sampled(torch.arange(cols, dtype=torch.int16).expand(rows, cols), seed=7)
    assert spaced.unique().numel() == (cols if rows else 0)


class Worker:
    """Its results are all `value`."""

    def __init__(self, value):
        self.value, self.calls, self.warm, self.running = value, 0, threading.Event(), False

    def start(self):
        self.running = True

    def stop(self):
        self.running = False

    def ask(self, what, request, reply):
        if isinstance(request, Prepare):
            return Prepared(case=request.case), []
        if not isinstance(request, Clock):
            self.warm.set()
            return Warmed(bytes_moved=8, input_seconds=0), []
        self.calls += len(request.seeds)
        return Clocked(microseconds=self.value), [np.full(8, self.value, np.float32).tobytes()] * len(request.seeds)


def race(workers, lock=None, **options):
    """The first worker is the reference."""
    workshop = SimpleNamespace(
        original=None,
        jail=SimpleNamespace(gpu_lock=lock, deadline=math.inf),
        timers=lambda arms: workers,
        link=lambda *_: workers[0],
        contract=contract,
    )
    arms = tuple(Arm(case=Case(dims={}), reference=not number) for number in range(len(workers)))
    return time_arms(workshop, Time(arms=arms, rounds=3, **options)).laps


def test_a_strict_timing_drops_an_arm_that_disagrees_before_its_first_round():
    workers = [Worker(2), Worker(2), Worker(1)]
    _, right, wrong = race(workers, strict=True)
    assert (right.microseconds, right.agrees) == ((2, 2, 2), True)
    assert (wrong.microseconds, wrong.note, workers[2].calls) == ((), "its results differ from the reference", 1)


@pytest.mark.parametrize(("provisional", "running"), [(True, [True, True, False]), (False, [False, False, False])])
def test_a_worker_outlives_a_provisional_timing_unless_it_dropped_out(provisional, running):
    workers = [Worker(2), Worker(2), Worker(1)]
    race(workers, strict=True, provisional=provisional)
    assert [worker.running for worker in workers] == running


@pytest.mark.parametrize(("reused", "note"), [(True, ""), (False, "killed")])
def test_a_worker_that_died_between_timings_is_replaced(reused, note):
    dead = Worker(2)
    dead.running = reused

    def die(*_):
        del dead.ask
        raise Trouble("killed", exit=SimpleNamespace(cause="memory"))

    dead.ask = die
    assert race([Worker(2), dead])[1].note == note


def test_the_next_timing_reuses_the_parent_and_the_reference_and_stops_the_rest(monkeypatch):
    monkeypatch.setattr(Link, "stop", lambda link: stopped.append(link))
    original, first, second = (Source(target="t.py", files={"t.py": sha256(text)}) for text in "abc")
    jail, case, stopped = SimpleNamespace(gpu=gpu_for("sm_90")), Case(dims={}), []
    workshop = Workshop(jail, "run", original, {sha256(text): text.encode() for text in "abc"})

    def timers(*sources):
        return workshop.timers([Arm(case=case, source=source, reference=source is None) for source in sources])

    parent, child, reference = timers(original, first, None)
    assert (timers(original, second, None)[::2], stopped) == ([parent, reference], [child])
    assert reference not in timers(first, second, original)
    assert parent not in timers(None)


def test_a_timing_warms_up_and_then_waits_for_the_gpu(tmp_path):
    workers = [Worker(2), Worker(2)]
    with exclusive(tmp_path / "gpu"):
        (waiting := threading.Thread(target=lambda: race(workers, tmp_path / "gpu", hurried=True))).start()
        assert workers[1].warm.wait(60)
        waiting.join(0.1)
        assert workers[1].calls == 0
    waiting.join()
    assert workers[1].calls == 15


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "either a TARGET or --workload"),
        (["t.py", "--workload", "w.yaml"], "either a TARGET or --workload"),
        (["--workload", "w.yaml", "--apply"], "--apply is for a target"),
        (["--workload", "w.yaml", "--tokens", "0"], "--tokens is for a target"),
        (["t.py", "--dry-run"], "needs --pr"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(arguments, words):
    with pytest.raises(BadInput, match=words):
        CliRunner().invoke(app, ["tune", *arguments], catch_exceptions=False)


@pytest.mark.parametrize("limits", [{"trials": 0}, {"trials": 1001}, {"tokens": -1}, {"parallel": 17}])
def test_a_limit_out_of_range_is_named(limits):
    with pytest.raises(BadInput, match=f"--{next(iter(limits))} must be from"):
        SearchLimits(**limits).check()
