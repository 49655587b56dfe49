"""Checks operators of liger-kernel and fla-core, unmodified, forward and backward. Prints the table.

    python benchmarks/survey.py [--device cuda] [--jobs N] [--budget SECONDS] [--only NAME ...] [--reports FILE]
    python benchmarks/survey.py --peers [--device cuda] [--jobs N] [--only NAME ...]

The libraries must be on PYTHONPATH: `make survey` installs them and runs this. It exits 1 if under 90% of the
operators reach a verdict. With --peers it compares Aegis with other checkers on tests/corpus instead.
"""

import argparse
import importlib.metadata
import json
import statistics
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peers
from corpus import aegis, describe

TARGETS = Path(__file__).with_suffix("")
LIBRARIES = ("liger-kernel", "fla-core", "einops")
LEAST_SHARE = 0.9


def survey(args: argparse.Namespace, run_all) -> int:
    try:
        print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES))
    except importlib.metadata.PackageNotFoundError as error:
        sys.exit(f"{error.name} is not on PYTHONPATH. `make survey` installs it.")
    targets = [path for path in sorted(TARGETS.glob("*.py")) if not args.only or path.stem in args.only]
    if not targets:
        sys.exit(f"--only names none of the targets in {TARGETS}.")

    reports = []
    print(f"{'operator':<34} {'verdict':<12} {'s':>5}  findings")
    flags = ("--device", args.device, "--seed", args.seed, "--budget", args.budget)
    checked = run_all(lambda path: aegis("check", path, *flags), targets)
    for path, report in zip(targets, checked, strict=True):
        reports.append(report)
        print(f"{path.stem:<34} {report['verdict']:<12} {report['seconds']:5.1f}  {describe(report)}", flush=True)
        if args.reports:
            args.reports.write_text("".join(json.dumps(each) + "\n" for each in reports))

    verdicts = Counter(report["verdict"] for report in reports)
    decided = verdicts["clean"] + verdicts["defective"]
    print(f"\nreached a verdict: {decided} of {len(reports)}, {verdicts['defective']} of them defective")
    print(f"median: {statistics.median(report['seconds'] for report in reports):.1f} s")
    return int(decided < LEAST_SHARE * len(reports))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", action="store_true", help="compare with triton-viz, or on a GPU compute-sanitizer")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="targets at a time")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--budget", default="600", metavar="SECONDS", help="for each operator")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--reports", type=Path, metavar="FILE", help="keep each operator's report, as JSON Lines")
    args = parser.parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        if args.peers:
            peers.compare(args.device, args.seed, args.only, pool.map)
            return 0
        return survey(args, pool.map)


if __name__ == "__main__":
    sys.exit(main())
