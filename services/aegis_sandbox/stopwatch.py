"""Paired timings. Each arm has its own process, and the supervisor calls them in a random order each round."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random

import numpy as np

from aegis.jobs import Arm, Lap, Time, Timed
from aegis.locks import exclusive
from aegis_sandbox.link import Jail, Link, Trouble
from aegis_sandbox.messages import Clock, Clocked, Prepare, Prepared, Warm, Warmed
from aegis_sandbox.workshop import Workshop

# The gate has already judged values closely. This only catches a kernel that idles while it is timed: over 150 calls,
# a single stale answer is twice this.
AGREEMENT = 0.05
CALLS_PER_ROUND = 5
# Each call has inputs of its own. Where making them takes longer than this, a round is one call.
QUICK_INPUT_SECONDS = 0.05
LOCK_POLL_SECONDS = 0.02


@dataclass
class _Runner:
    arm: Arm
    link: Link
    warmed: Warmed = field(default_factory=lambda: Warmed(bytes_moved=0, input_seconds=0))
    reused: bool = False
    note: str = ""  # why it dropped out
    times: list[float] = field(default_factory=list)
    samples: Sequence[bytearray] = ()  # of each call in the last round
    squares: list[tuple[float, float]] = field(default_factory=list)  # of each call's error, and of its right answer

    def lap(self) -> Lap:
        if self.note:
            return Lap(note=self.note)
        error, size = np.sum(self.squares, axis=0) if self.squares else (0.0, 0.0)
        agrees = bool(error <= AGREEMENT**2 * size) if self.squares else None
        warmed = self.warmed
        return Lap(microseconds=tuple(self.times), bytes_moved=warmed.bytes_moved, flops=warmed.flops, agrees=agrees)


def time_arms(workshop: Workshop, job: Time) -> Timed:
    runners = list(map(_Runner, job.arms, workshop.timers(job.arms)))
    for runner in runners:
        runner.reused = runner.link.running
        runner.link.start()
    requests = [_request(workshop, runner) for runner in runners]
    if job.hurried:
        with ThreadPoolExecutor(len(runners)) as pool:
            list(pool.map(_warm, runners, requests))
    with _alone(workshop.jail):
        if not job.hurried:
            list(map(_warm, runners, requests))
        _race(runners, job)
    # A search times the same parent and reference again and again, and a new CUDA context costs more than a timing.
    for runner in runners:
        if runner.note or not job.provisional:
            runner.link.stop()
    return Timed(laps=tuple(runner.lap() for runner in runners))


def _race(runners: Sequence[_Runner], job: Time) -> None:
    quick = all(runner.warmed.input_seconds < QUICK_INPUT_SECONDS for runner in runners)
    rng = Random(job.seed)
    if job.strict:
        _audition([runner for runner in runners if not runner.note], rng.randrange(2**31))
    for _ in range(job.rounds):
        seeds = tuple(rng.randrange(2**31) for _ in range(CALLS_PER_ROUND if quick else 1))
        _round([runner for runner in rng.sample(runners, len(runners)) if not runner.note], seeds)


@contextmanager
def _alone(jail: Jail) -> Iterator[None]:
    """Two timings on one GPU would each measure the other. Past the deadline, no worker is waited for anyway."""
    while jail.gpu_lock and time.monotonic() < jail.deadline:
        with exclusive(jail.gpu_lock, wait=False) as held:
            if held:
                yield
                return
        time.sleep(LOCK_POLL_SECONDS)
    yield


def _request(workshop: Workshop, runner: _Runner) -> Warm | None:
    try:
        reference = workshop.link("reference", workshop.original, 0)
        case = reference.ask("`valid`", Prepare(case=runner.arm.case), Prepared)[0].case or runner.arm.case
    except Trouble as trouble:
        runner.note = str(trouble)
        return None
    return Warm(case=case, reference=runner.arm.reference, mutated=bool(workshop.contract().mutates))


def _warm(runner: _Runner, request: Warm | None) -> None:
    try:
        if request:
            runner.warmed = runner.link.ask("the timed call", request, Warmed)[0]
    except Trouble as trouble:
        if runner.reused and trouble.exit and not trouble.slow:  # It may have been killed while it was idle.
            runner.reused = False
            _warm(runner, request)
        else:
            runner.note = str(trouble)


def _audition(runners: Sequence[_Runner], seed: int) -> None:
    """One call that is only compared. An arm that cannot be shown to be right takes no further part."""
    _round(runners, (seed,))
    for runner in runners:
        if not runner.note and not (agrees := runner.lap().agrees):
            runner.note = "the reference did not run" if agrees is None else "its results differ from the reference"
        runner.times.clear()


def _round(runners: Sequence[_Runner], seeds: tuple[int, ...]) -> None:
    for runner in runners:
        try:
            clocked, runner.samples = runner.link.ask("the timed call", Clock(seeds=seeds), Clocked)
            runner.times.append(clocked.microseconds)
        except Trouble as trouble:
            runner.note = str(trouble)
    wanted = {runner.arm.case.key: runner.samples for runner in runners if runner.arm.reference and not runner.note}
    for runner in runners:
        runner.squares += map(_squares, runner.samples, wanted.get(runner.arm.case.key, ()))


def _squares(got: bytearray, wanted: bytearray) -> tuple[float, float]:
    if len(got) != len(wanted):
        return np.inf, 0.0
    ours, right = (np.frombuffer(sample, np.float32).astype(np.float64) for sample in (got, wanted))
    finite = np.isfinite(right)
    return float(np.square(ours[finite] - right[finite]).sum()), float(np.square(right[finite]).sum())
