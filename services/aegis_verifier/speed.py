"""The last stage, on a GPU: the original, the patch and PyTorch, timed in paired rounds."""

import statistics
from collections.abc import Sequence

from aegis.cases import Case
from aegis.events import Briefed
from aegis.jobs import Arm, Execute, Executed, Lap, Time, Timed
from aegis.runtime import Run
from aegis.sources import Source
from aegis.timing import Benchmark, Contestant, Row, bench_cases, median_interval, paired_ratio
from aegis.variants import realigned, timed_cases
from aegis_verifier.gate import Refusal

ROUNDS = 30


async def measure(run: Run, brief: Briefed, patched: Source, seed: int) -> Benchmark | None:
    """None if nothing could be timed, as when the GPU has too little free memory."""
    return await _measure(run, brief, patched, seed, bench_cases(brief.contract, brief.gpu))


async def measure_gain(run: Run, brief: Briefed, tuned: Source, seed: int) -> Benchmark:
    """At the shapes that it was tuned for, and at one of the other alignment, which is only reported."""
    cases = timed_cases(brief.contract, brief.gpu)
    wanted = [case.dims for case in cases]
    if (other := realigned(brief.contract, cases[0])).dims not in wanted:
        cases.append(other)
    benchmark = await _measure(run, brief, tuned, seed, [(case, case) for case in cases])
    rows = [row for row in benchmark.rows if row.dims in wanted] if benchmark else []
    ratios = [row.patch_over_original.value for row in rows if row.patch_over_original]
    if benchmark is None or len(ratios) < len(wanted):
        raise Refusal("benchmark", "it could not be timed beside the original at every shape that it was tuned for")
    if (ratio := statistics.geometric_mean(ratios)) >= 1:
        raise Refusal("benchmark", f"at the shapes that it was tuned for, it takes {ratio:.3f}× the original's time")
    return benchmark


async def _measure(
    run: Run, brief: Briefed, patched: Source, seed: int, pairs: Sequence[tuple[Case, Case]]
) -> Benchmark | None:
    rows, noise = [], None
    for number, (aligned, ragged) in enumerate(pairs):
        cases = [case.but(seed=seed) for case in {aligned.key: aligned, ragged.key: ragged}.values()]
        # An original that strays at a size is not timed there: its speed is not the speed of doing the job.
        checked = await run.job(f"safe-{number}", "choosing what to time", Execute(cases=tuple(cases)), Executed)
        arms = {("again", 0): Arm(case=cases[0], source=patched)}
        for position, (case, outcome) in enumerate(zip(cases, checked.outcomes, strict=True)):
            arms["patch", position] = Arm(case=case, source=patched)
            arms["pytorch", position] = Arm(case=case, reference=True)
            if outcome.passed:
                arms["original", position] = Arm(case=case)
        job = Time(arms=tuple(arms.values()), rounds=ROUNDS, seed=seed)
        laps = dict(zip(arms, (await run.job(f"time-{number}", f"timing {aligned}", job, Timed)).laps, strict=True))
        for position, case in enumerate(cases):
            patch = laps["patch", position]
            if patch.agrees is False or "illegal memory access" in patch.note:
                raise Refusal(
                    "benchmark", f"while timed at {case}, {patch.note or 'its results differ from the reference'}"
                )
            if patch.microseconds:
                rows.append(_row(brief, cases, position, laps))
        noise = noise or paired_ratio(laps["again", 0].microseconds, laps["patch", 0].microseconds)
    name = brief.environment.get("gpu", brief.gpu.name)
    return Benchmark(gpu=name, rounds=ROUNDS, noise=noise, rows=tuple(rows)) if rows else None


def _row(brief: Briefed, cases: list[Case], position: int, laps: dict[tuple[str, int], Lap]) -> Row:
    patch, pytorch = laps["patch", position], laps["pytorch", position]
    original, baseline = (laps.get(("original", at), Lap()) for at in (position, 0))
    patch_us = statistics.median(patch.microseconds)
    right = bool(original.microseconds) and original.agrees is not False
    timed: dict[Contestant, Lap] = {"original": original if right else Lap(), "patch": patch, "pytorch": pytorch}
    return Row(
        dims=cases[position].dims,
        original_us=statistics.median(original.microseconds) if right else None,
        patch_us=patch_us,
        pytorch_us=statistics.median(pytorch.microseconds) if pytorch.microseconds else None,
        patch_over_original=paired_ratio(
            patch.microseconds, baseline.microseconds, baseline.bytes_moved / max(patch.bytes_moved, 1)
        ),
        patch_over_pytorch=paired_ratio(patch.microseconds, pytorch.microseconds),
        baseline=cases[0].dims,
        bandwidth_share=patch.bytes_moved / (patch_us * 1e-6) / brief.gpu.bandwidth_bytes_per_s,
        intervals_us={name: median_interval(lap.microseconds) for name, lap in timed.items() if lap.microseconds},
        bytes_moved=patch.bytes_moved,
        flops=pytorch.flops,
    )
