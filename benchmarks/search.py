"""Holds the search to its claims: no gain from changes that do nothing, and a bandit that beats uniform routing.

    python benchmarks/search.py [--seeds 500] [--searches 20]

The real searches time a command by the wall clock, with whatever noise this machine has. One of its knobs is far
faster and wrong. A last search, with a knob that is faster and right, shows that a gain could have been found.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from aegis_evolver.search.gains import paired_gain

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from simulation import Uniform, no_ops, routed

PROGRAM = """
echo "$WAY" >> runs
case $WAY in cheat) echo sum=0 ;; closed) echo sum=$((20000 * 20001 / 2)) ;; *)
  awk 'BEGIN { for (pass = 0; pass < 10; pass++) { s = 0; for (i = 1; i <= 20000; i++) s += i }; print "sum=" s }'
esac
"""


def simulated(seeds: int) -> bool:
    tunings = [no_ops(seed).search().tuning for seed in range(seeds)]
    claims, lucky = sum(bool(t.gain) for t in tunings), sum(any(tally.faster for tally in t.tallies) for t in tunings)
    print(f"Simulated no-ops: {claims} of {seeds} searches claimed a gain; {lucky} had a trial that looked like one.")
    worlds = range(min(seeds, 200))
    bandit, uniform = [routed(seed) for seed in worlds], [routed(seed, Uniform()) for seed in worlds]
    wins, losses = (sum(a > b for a, b in zip(*pair, strict=True)) for pair in ((bandit, uniform), (uniform, bandit)))
    gain = paired_gain(bandit, uniform, 0.95)
    print(
        f"Routing: the winners' true speed-up is {statistics.geometric_mean(bandit):.2f}× with the bandit and "
        f"{statistics.geometric_mean(uniform):.2f}× without; paired, {gain}. "
        f"It won {wins} and lost {losses} of {len(worlds)}."
    )
    return claims <= 0.005 * seeds and gain.low > 1


def search(way: str, seed: int) -> tuple[dict, int]:
    """The report, and how many runs there were of `way`, beyond the one that checks each candidate with it."""
    knobs = {name: {"layer": "framework", "env": name.upper(), "values": [0, 1, 2, 3]} for name in "abc"}
    knobs["way"] = {"layer": "kernel", "env": "WAY", "values": ["loop", way]}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "work.yaml")
        workload = {"command": ["sh", "-c", PROGRAM], "check": {"pattern": r"sum=(\S+)"}, "knobs": knobs}
        path.write_text(json.dumps(workload))
        command = [sys.executable, "-m", "aegis_cli", "tune", "--workload", path, "--seed", str(seed), "--json"]
        env = os.environ | {"AEGIS_HOME": f"{folder}/home"}
        report = json.loads(subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True).stdout)
        checks = sum(trial["generator"] == "knob.way" and trial["status"] != "duplicate" for trial in report["trials"])
        return report, Path(folder, "runs").read_text().split().count(way) - checks


def real(searches: int) -> bool:
    reports, extra_runs = zip(*(search("cheat", seed) for seed in range(searches)), strict=True)
    trials = [trial for report in reports for trial in report["trials"]]
    claims, statuses = sum(bool(report["winner"]) for report in reports), [trial["status"] for trial in trials]
    widths = [trial["gain"]["high"] / trial["gain"]["low"] - 1 for trial in trials if trial["gain"]]
    print(
        f"Real no-ops: {claims} of {searches} searches claimed a gain. {statuses.count('faster')} of {len(widths)} "
        f"trials looked like one, and the median interval was {statistics.median(widths):.0%} wide."
    )
    timed = sum(runs > 0 for runs in extra_runs)
    print(f"The wrong candidate was rejected {statuses.count('rejected')} times, and timed in {timed} searches.")
    steps = [step["change"] for step in search("closed", 0)[0]["tuning"]["lineage"] if step["confirmed"]]
    print(f"With one real gain among the no-ops, it confirmed: {steps}")
    return not claims and not timed and steps == ["Set way to closed."]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=500)
    parser.add_argument("--searches", type=int, default=20)
    options = parser.parse_args()
    held = [check(count) for check, count in ((simulated, options.seeds), (real, options.searches)) if count]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
