"""Tunes the example's training step, and then times the baseline and the winner beside `torch.compile`.

    python benchmarks/transformer.py [--device cpu] [--report TUNING_JSON]

An interrupted search resumes. `--report` skips it, and takes the winner of an earlier one.
"""

import argparse
import asyncio
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path
from random import Random

from aegis_cli.terminal import show
from aegis_cli.tuning_rendering import render_tuning
from aegis_evolver.search.gains import paired_gain
from aegis_evolver.workload.output import drift, matches, time_of
from aegis_evolver.workload.runner import open_runner
from aegis_evolver.workload.spec import Knob, Setting, Workload, read_workload
from aegis_evolver.workload.tuner import WorkloadReport
from warm_python import warm_python

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "transformer"
ROUNDS = 6
# The optimiser imports the second.
SLOW_IMPORTS = ("torch", "torch._dynamo", "aegis_kernels")


async def compare(workload: Workload, winner: Setting) -> None:
    knobs = workload.knobs | {"compile": Knob(layer="framework", values=(None, "--compile"))}
    both = workload.model_copy(update={"command": (*workload.command, "{compile}"), "knobs": knobs})
    arms = {
        "eager": (*workload.baseline, 0),
        "tuned": (*winner, 0),
        "torch.compile": (*workload.baseline, 1),
        "tuned, then torch.compile": (*winner, 1),
    }
    runs, rng = {name: [] for name in arms}, Random(0)
    async with open_runner(both, EXAMPLE) as runner:
        for _ in range(ROUNDS):
            for name in rng.sample(list(arms), len(arms)):
                if (ran := await runner.run(arms[name])).problem:
                    print(f"{name} is left out: {ran.problem}")
                    del arms[name]
                runs[name].append(ran.output)
    if "eager" not in arms:
        sys.exit(1)
    times = {name: [time_of(workload.metric, output, 0) for output in runs[name]] for name in arms}
    curves = {name: [matches(workload.check.pattern, output, "check") for output in runs[name]] for name in arms}
    lenient = workload.check.model_copy(update={"atol": math.inf})  # The table shows how far a rival strays.
    print(f"\n| | {workload.metric.unit} | Against eager, 95% | Largest difference in loss |\n|---|---|---|---|")
    for name in arms:
        strayed = max(drift(lenient, curve, curves["eager"][0]) for curve in curves[name])
        gain = paired_gain(times["eager"], times[name], 0.95)
        print(f"| {name} | {statistics.median(times[name]):.1f} | {gain} | {strayed:.1g} |")


def search_and_compare(path: Path, earlier: Path | None) -> None:
    command = [sys.executable, "-m", "aegis_cli", "tune", "--workload", path, "--json"]
    printed = earlier.read_bytes() if earlier else subprocess.check_output(command)
    report, workload = WorkloadReport.model_validate_json(printed), read_workload(path)
    show(render_tuning(report.tuning, report.trials, report.run, ("plot", report.plot)))
    if report.winner is None:
        sys.exit(1)
    print("To compare again without the search, give --report the `tuning.json` beside that plot.", flush=True)
    setting = tuple(knob.values.index(report.winner.knobs[name]) for name, knob in workload.knobs.items())
    asyncio.run(compare(workload, setting))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--report", type=Path)
    options = parser.parse_args()
    path = EXAMPLE / ("gpu.yaml" if options.device == "cuda" else "cpu.yaml")
    os.environ |= read_workload(path).env
    with warm_python(*SLOW_IMPORTS) as folder:
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
        search_and_compare(path, options.report)


if __name__ == "__main__":
    main()
