"""Times `aegis_kernels` beside PyTorch, torch.compile, Liger and a plain copy, and draws the chart. Needs a GPU.

    python benchmarks/kernels
    python benchmarks/kernels --only rmsnorm softmax --shapes ragged --without compile
    python benchmarks/kernels --redraw aegis-out/kernels.json

With Nsight Compute's `ncu` on the path, it also counts the DRAM bytes of add + RMSNorm.
It exits 1 if a result of `aegis_kernels` is wrong.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import report

# Each compiling process holds up to 10 GiB on the GPU.
MAX_JOBS = 7


def cases(options: argparse.Namespace) -> list[tuple]:
    from workloads import OPERATIONS

    known = {operation.key: operation for operation in OPERATIONS}
    if unknown := [key for key in options.only if key not in known]:
        options.refuse(f"No operation is named {unknown[0]!r}. Choose from {', '.join(known)}.")
    chosen = [known[key] for key in options.only or known]
    found = [(op, kind, shape) for op in chosen for kind in options.shapes for shape in op.shapes.get(kind, ())]
    if not found:
        options.refuse(f"Those operations have no {' or '.join(options.shapes)} shape.")
    return found


def warm(options: argparse.Namespace) -> None:
    import measure
    import torch

    share, shares = options.warm
    for case in cases(options)[share::shares]:
        measure.warm(*case, options.without)
        torch.cuda.empty_cache()


def warm_in_parallel(arguments: list[str], jobs: int) -> None:
    """It only fills caches, so a process that fails costs time and no result."""
    command = [sys.executable, __file__, *arguments, "--warm"]
    alone = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    for process in [subprocess.Popen([*command, str(share), str(jobs)], env=alone) for share in range(jobs)]:
        process.wait()


def run(options: argparse.Namespace, arguments: list[str]) -> dict:
    """Compiles in parallel, and then times alone. The results so far are always on disk."""
    import dram
    import measure
    import torch

    chosen, with_liger = cases(options), "Liger" not in options.without
    if not torch.cuda.is_available():
        options.refuse("Timing needs an NVIDIA GPU, and torch finds none.")
    if with_liger and not find_spec("liger_kernel"):
        options.refuse("Install liger-kernel, or pass `--without Liger`.")
    if (jobs := min(options.jobs, len(chosen))) > 1:
        warm_in_parallel(arguments, jobs)

    versions = {name: version(name) for name in ["torch", "triton", *["liger-kernel"] * with_liger]}
    results = {"gpu": torch.cuda.get_device_name(), "versions": versions, "copy_rate": measure.copy_rate(), "rows": []}
    path = options.out / "kernels.json"
    for operation, kind, shape in chosen:
        print(operation.name, shape, file=sys.stderr)
        results["rows"] += measure.measure(operation, kind, shape, options.without)
        path.write_text(json.dumps(results))
    if any((operation.name, shape) == (dram.OPERATION, dram.SHAPE) for operation, _, shape in chosen):
        results |= dram.count_bytes() if shutil.which("ncu") else {"dram_problem": "`ncu` is not on the path"}
        path.write_text(json.dumps(results))
    return results


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("aegis-out"))
    parser.add_argument("--only", nargs="+", default=[], metavar="OPERATION")
    parser.add_argument("--shapes", nargs="+", default=report.KINDS, choices=report.KINDS)
    parser.add_argument("--without", nargs="+", default=[], choices=report.PEERS, help="peers to leave out")
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--jobs", type=int, default=min(MAX_JOBS, cores), help="processes that compile first")
    parser.add_argument("--redraw", type=Path, metavar="JSON", help="report on an earlier run, with no GPU")
    parser.add_argument("--warm", nargs=2, type=int, help=argparse.SUPPRESS)
    parser.set_defaults(refuse=parser.error)
    return parser.parse_args(arguments)


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    if options.warm:
        warm(options)
        return 0
    options.out.mkdir(parents=True, exist_ok=True)
    if not options.redraw:
        results = run(options, arguments)
    else:
        try:
            results = json.loads(options.redraw.read_bytes())
        except (OSError, ValueError) as error:
            options.refuse(f"{options.redraw} cannot be read: {error}")
    print(report.tables(results))
    if find_spec("matplotlib"):
        report.draw(results, options.out / "kernels.svg")
    else:
        print("For the chart, install matplotlib and use --redraw.", file=sys.stderr)
    return int(any("aegis" in row["left_out"] for row in results["rows"]))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
