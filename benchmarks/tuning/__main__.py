"""Tunes six plain kernels with no model, and times each winner beside `aegis_kernels` and `triton.autotune`.

    python benchmarks/tuning
    python benchmarks/tuning --only softmax rms_norm --stop-after 540
    python benchmarks/tuning --device cpu --trials 8

Searches run side by side, and take turns to time. The comparison comes last, with the GPU to itself. All that is done
stays under --out, so the same command goes on from where it was stopped: delete that to start again. On a CPU,
only the gates run. It exits 1 if a goal is missed, and 3 if something is still to do.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
NAMES = sorted(path.stem for path in (HERE / "targets").glob("*.py"))
# Of `aegis_kernels`' speed, on all but one target; and over the autotuner, as a geometric mean.
SHARE_GOAL, AUTOTUNE_GOAL = 0.9, 1.3
# No search should end for want of seconds.
BUDGET_SECONDS = 6 * 3600


def saved(path: Path) -> dict | None:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return None


def run(command: list, result: Path, deadline: float, env: dict[str, str]) -> None:
    """Its standard output is the result, and its progress goes to a file beside that."""
    if (left := deadline - time.monotonic()) > 0:
        with result.open("w") as out, result.with_suffix(".log").open("a") as log, suppress(subprocess.TimeoutExpired):
            timeout = None if math.isinf(left) else left
            subprocess.run([sys.executable, *map(str, command)], stdout=out, stderr=log, env=env, timeout=timeout)


def tune(options: argparse.Namespace, deadline: float, name: str) -> None:
    """Each has a home of its own, so that none starts from another's lessons."""
    folder = options.out / name
    if (report := saved(folder / "tune.json")) and report["exit_code"] == 0:
        return
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "race.json").unlink(missing_ok=True)
    target = shutil.copy(HERE / "targets" / f"{name}.py", folder)
    flags = ["--trials", options.trials, "--tokens", 0, "--budget", BUDGET_SECONDS, "--device", options.device]
    env = {key: value for key, value in os.environ.items() if not key.startswith(("AEGIS_MODEL", "AEGIS_NATS"))}
    env |= {"AEGIS_HOME": str(folder / "home"), "AEGIS_GPU_LOCK": str(options.out / "gpu.lock")}
    command = ["-m", "aegis_cli", "tune", target, "--apply", "--json", "--out", folder, *flags]
    run(command, folder / "tune.json", deadline, env)


def race_all(options: argparse.Namespace, deadline: float) -> None:
    for name in options.only if options.device == "cuda" else ():
        folder = options.out / name
        if (report := saved(folder / "tune.json")) and report["exit_code"] == 0 and not saved(folder / "race.json"):
            command = [HERE / "racing.py", HERE / "targets" / f"{name}.py", folder / f"{name}.py"]
            run(command, folder / "race.json", deadline, dict(os.environ))


def describe(options: argparse.Namespace, name: str) -> bool:
    """Returns whether its search came to its own end."""
    report = saved(options.out / name / "tune.json")
    if not (report and report.get("tuning")):
        print(f"{name}: {report['message'] or report['verdict'] if report else 'unfinished'}; see {options.out / name}")
        return False
    counts = Counter(trial["status"] for trial in report["trials"])
    print(f"{name}: {report['verdict']}; {', '.join(f'{n} {status}' for status, n in counts.most_common())}")
    for step in report["tuning"]["lineage"]:
        print(f"  {step['gain']['value']:.3f}x  {step['change']}")
    for reason in report["tuning"]["dismissed"]:
        print(f"  dismissed: {reason}")
    return True


def table(races: dict[str, dict]) -> bool:
    """Returns whether the goals are met. A target with no gain is raced as it was."""

    def speed_over(laps: dict[str, list[float]], rival: str) -> float:
        return statistics.median(theirs / ours for theirs, ours in zip(laps[rival], laps["tuned"], strict=True))

    print(f"\n{next(iter(races.values()))['machine']}. Medians of paired rounds, in µs.\n")
    print("| Target | Plain | Autotuned | Tuned | `aegis_kernels` | Of `aegis_kernels`' speed | Over autotuned |")
    print("|---|---|---|---|---|---|---|")
    shares, gains = ([speed_over(one["laps"], rival) for one in races.values()] for rival in ("library", "autotuned"))
    for (name, one), share, gain in zip(races.items(), shares, gains, strict=True):
        times = (f"{statistics.median(one['laps'][who]):.1f}" for who in ("plain", "autotuned", "tuned", "library"))
        print(f"| {name} | {' | '.join(times)} | {share:.0%} | {gain:.2f}× (best of {one['configs']} configs) |")
    near, mean = sum(share >= SHARE_GOAL for share in shares), statistics.geometric_mean(gains)
    print(f"\n{near} of {len(races)} reach {SHARE_GOAL:.0%} of `aegis_kernels`' speed (goal: all but one of the six).")
    print(f"Over the autotuner, the geometric mean is {mean:.2f}× (goal: {AUTOTUNE_GOAL}× over the six).")
    return len(races) - near <= 1 and mean >= AUTOTUNE_GOAL


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=lambda path: Path(path).absolute(), default="aegis-out/tuning")
    parser.add_argument("--only", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    jobs = max(len(os.sched_getaffinity(0)) // 4, 1)
    parser.add_argument("--jobs", type=int, default=jobs, help="searches at once; allow each 16 GiB on the GPU")
    parser.add_argument("--stop-after", type=float, default=math.inf, metavar="SECONDS")
    options = parser.parse_args()
    options.out /= f"{options.device}-{options.trials}"
    deadline = time.monotonic() + options.stop_after

    race_all(options, deadline)  # Those that an earlier run had no time for.
    with ThreadPoolExecutor(max(options.jobs, 1)) as pool:
        list(pool.map(partial(tune, options, deadline), options.only))
    race_all(options, deadline)

    ended = [name for name in options.only if describe(options, name)]
    if options.device == "cpu":
        print("No speed was measured: that takes a GPU.")
        return 0 if ended == options.only else 3
    races = {name: raced for name in ended if (raced := saved(options.out / name / "race.json"))}
    met = bool(races) and table(races)
    if missing := [name for name in options.only if name not in races]:
        print(f"Not yet compared: {', '.join(missing)}. Run this again, or read the logs under {options.out}.")
    return 3 if missing else int(not met)


if __name__ == "__main__":
    sys.exit(main())
