"""Scores Aegis on a corpus of targets with known answers, and prints the table.

    python benchmarks/corpus.py [FOLDER] [--device cuda] [--check-only] [--defective-only] [--jobs N] [--only NAME ...]
                                [--patches FOLDER]

FOLDER holds `expected.json`, `targets/` and `fixed/`; or, as `tests/corpus/libraries` does, names a package's
buggy and fixed releases, which `make test` installs. Every target is a separate `aegis` process with a home of its own,
so nothing is recalled from earlier runs. Exits 1 on a miss, a false alarm or no verdict.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import patch_sizes

CORPUS = Path(__file__).resolve().parent.parent / "tests" / "corpus"
RELEASES = Path(sys.prefix, "releases")


def aegis(command: str, target: Path, *flags: str, env: dict[str, str] | None = None) -> dict:
    """One run's JSON report, with the wall-clock seconds of the whole process and the patch's text added."""
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "aegis_cli", command, str(target), "--json", "--out", home, *flags],
            env=os.environ | {"AEGIS_HOME": home} | (env or {}),
            capture_output=True,
            text=True,
            check=False,
        )
        if not done.stdout:
            sys.exit(f"{target}: {done.stderr}")
        report = json.loads(done.stdout) | {"seconds": time.perf_counter() - start}
        return report | {"diff": Path(report["patch"]).read_text() if report["patch"] else ""}


def release(entry: dict, which: str) -> Path:
    return RELEASES / f"{entry['package']}-{entry[which]}"


def run_one(folder: Path, group: str, name: str, entry: dict, *command: str) -> dict:
    if "package" not in entry:
        return aegis(command[0], folder / group / f"{name}.py", *command[1:])
    path = [str(release(entry, "fixed" if group == "fixed" else "buggy")), os.environ.get("PYTHONPATH")]
    env = {"PYTHONPATH": os.pathsep.join(filter(None, path))}
    return aegis(command[0], folder / "targets" / f"{name}.py", *command[1:], env=env)


def known_fix(folder: Path, name: str, entry: dict, diff: str) -> int:
    if "package" in entry:
        return patch_sizes.in_release(release(entry, "buggy"), release(entry, "fixed"), diff)
    return patch_sizes.between(*((folder / group / f"{name}.py").read_text() for group in ("targets", "fixed")))


def describe(report: dict) -> str:
    found = [
        f"{f['kind']} at line {f['line']} ({f['evidence']}): {', '.join(map(str, f['dims'].values()))}"
        + "".join(f", {f[key]}" for key, usual in (("layout", "contiguous"), ("values", "as-given")) if f[key] != usual)
        for f in report["findings"]
    ]
    proved = [name for name, standing in report["properties"].items() if standing == "proved"]
    return "; ".join(found) or report["message"] or f"proved: {', '.join(proved) or 'nothing'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=CORPUS)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--check-only", action="store_true", help="do not heal")
    parser.add_argument("--defective-only", action="store_true", help="leave out the correct and the fixed")
    parser.add_argument("--jobs", type=int, default=1, help="targets at a time")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--patches", type=Path, metavar="FOLDER", help="keep each verified patch here, as NAME.patch")
    args = parser.parse_args()
    if args.patches:
        args.patches.mkdir(parents=True, exist_ok=True)

    expected = json.loads((args.folder / "expected.json").read_text())
    names = [name for name in expected if not args.only or name in args.only]
    defective = [name for name in names if expected[name].get("defective", True)]
    runs = [("targets", name) for name in names] + [("fixed", name) for name in defective]
    runs = [("targets", name) for name in defective] if args.defective_only else runs

    def run(which: tuple[str, str]) -> dict:
        group, name = which
        command = "heal" if group == "targets" and not args.check_only else "check"
        return run_one(args.folder, group, name, expected[name], command, "--device", args.device, "--seed", args.seed)

    found = clean = 0
    ratios: list[float] = []  # for each healed target, its patch's size over the known fix's
    print(f"{'':4} {'target':<40} {'verdict':<12} {'s':>5}  findings")
    with ThreadPoolExecutor(args.jobs) as pool:
        for (group, name), report in zip(runs, pool.map(run, runs), strict=True):
            if group == "targets" and name in defective:
                kinds = {finding["kind"] for finding in report["findings"]}
                right = bool(kinds) and kinds <= set(expected[name]["kinds"])
                found += right
            else:
                right = report["verdict"] == "clean"
                clean += right
            row = f"{group + '/' + name:<40} {report['verdict']:<12} {report['seconds']:5.1f}  {describe(report)}"
            print(f"{'ok' if right else 'MISS':4} {row}", flush=True)
            if report["verdict"] == "healed" and name in defective:
                ours, known = (
                    patch_sizes.of_diff(report["diff"]),
                    known_fix(args.folder, name, expected[name], report["diff"]),
                )
                ratios.append(ours / known if known else math.inf)
                print(f"{'':4} the patch changes {ours} lines, and the known fix {known}", flush=True)
                if args.patches:
                    (args.patches / f"{name}.patch").write_text(report["diff"])
            elif report["findings"] and report["message"]:
                print(f"{'':4} {report['message']}", flush=True)

    correct = len(runs) - len(defective)
    print(f"\nfound with an expected kind: {found} of {len(defective)}")
    if correct:
        print(f"clean, of the correct and the fixed: {clean} of {correct}")
    if not args.check_only:
        print(f"healed: {len(ratios)} of {len(defective)}")
    if ratios:
        print(f"patch size over the known fix's: median {statistics.median(ratios):.2f}, most {max(ratios):.2f}")
    return int(found < len(defective) or clean < correct)


if __name__ == "__main__":
    sys.exit(main())
