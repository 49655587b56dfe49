"""Times each healed corpus kernel against its original, at a large size where the original is right.

    python benchmarks/patch_speed.py FOLDER [--prepare] [--only NAME ...]

`--prepare` needs no GPU: it heals each target into FOLDER and chooses its sizes. Without it, what FOLDER holds is timed
on the GPU. The patches are those of a heal on the CPU. One on a GPU differs only by a form that it measured as faster.
"""

import argparse
import json
import multiprocessing
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

from aegis.cases import MAX_EFFORT, Axis, Case
from aegis.hardware import gpu_for
from aegis.jobs import Execute
from aegis.timing import bench_cases, paired_ratio
from corpus import CORPUS, aegis

GPU = gpu_for("sm_90")
ROUNDS = 200
LIMIT = 1.03
# An axis is left at its default if the original is wrong when that axis alone is this long.
PROBED_SIZE = 2048
WAIT_SECONDS = 120


def prepare(name: str, folder: Path) -> None:
    from aegis_cli.testing import open_workshop

    original, healed = CORPUS / "targets" / f"{name}.py", folder / f"{name}.py"
    if not healed.exists() and aegis("heal", Path(shutil.copy(original, healed)), "--apply")["verdict"] != "healed":
        healed.unlink()
        print(f"{name} was not healed")
        return
    with closing(open_workshop(original)) as workshop:

        def passes(case: Case) -> bool:
            return workshop.execute(Execute(cases=(case,), device="cpu")).outcomes[0].passed

        contract = workshop.contract()
        axes = list(contract.axes)
        for axis in contract.size_axes:
            if not passes(contract.everyday().at({axis.name: axis.floor(PROBED_SIZE)}).but(effort=MAX_EFFORT)):
                axes[axes.index(axis)] = Axis(name=axis.name, default=axis.default, choices=(axis.default,))
        case = bench_cases(contract.model_copy(update={"axes": tuple(axes)}), GPU)[0][0]
        case = next((smaller for smaller in _halvings(case, contract.everyday()) if passes(smaller)), case)
    healed.with_suffix(".json").write_text(case.model_dump_json())
    print(f"{name}: {case}")


def _halvings(case: Case, least: Case) -> Iterator[Case]:
    while True:
        yield case
        above = {name: size for name, size in case.dims.items() if type(size) is int and size // 2 >= least.dims[name]}
        if not above:
            return
        longest = max(above, key=above.get)
        case = case.at({longest: above[longest] // 2})


def warmed(path: Path, case: Case):
    """A call of the file's candidate, on inputs of its own, and whether it agrees with the reference."""
    import torch

    from aegis_sandbox.adapter.modes import tensors_in
    from aegis_sandbox.worker.on_gpu import inputs_on_gpu
    from aegis_sandbox.worker.target import Target

    with tempfile.TemporaryDirectory() as scratch:
        target = Target.load(path.name, {path.name: path.read_bytes()}, Path(scratch))
        first, ours, theirs = (list(inputs_on_gpu(target, case, extremes=False).values()) for _ in range(3))
        target.module.candidate(*first)  # Compiles, and autotunes.
        got = tensors_in((target.module.candidate(*ours), ours))
        wanted = tensors_in((target.module.reference(*theirs), theirs))
        close = (torch.dist(a.float(), b.float()) <= 0.01 * b.float().norm() for a, b in zip(got, wanted, strict=True))
        return lambda: target.module.candidate(*ours), all(close)


def measure(name: str, folder: Path, everyone, turn) -> tuple[bool, str]:
    """Processes compile side by side, and then have the GPU to themselves in turn."""
    import torch

    from aegis_sandbox.adapter.clock import Lap

    case = Case.model_validate_json((folder / f"{name}.json").read_text())
    try:
        calls, right = zip(*(warmed(home / f"{name}.py", case) for home in (CORPUS / "targets", folder)), strict=True)
        flush = torch.empty(4 * GPU.l2_bytes, dtype=torch.uint8, device="cuda")
        torch.cuda.synchronize()
    finally:
        everyone.wait(WAIT_SECONDS)
    times, rng = ([], []), Random(0)
    with turn:
        for _ in range(ROUNDS):
            for side in rng.sample((0, 1), 2):
                lap = Lap()
                flush.zero_()
                lap.around(calls[side])
                times[side].append(lap.microseconds())
    ratio = paired_ratio(times[1], times[0])
    medians = " ".join(f"{statistics.median(side):9.1f}" for side in times)
    wrong = "".join(f"; the {who} is wrong" for who, ok in zip(("original", "patch"), right, strict=True) if not ok)
    row = f"{medians}  {ratio.value:.3f}x [{ratio.low:.3f}, {ratio.high:.3f}]  {case}{wrong}"
    return ratio.value <= LIMIT and all(right), row


def time_all(names: list[str], folder: Path) -> bool:
    context, met = multiprocessing.get_context("spawn"), 0
    print(f"{'':4} {'target':<22} {'before us':>9} {'after us':>9}  after over before (target: at most {LIMIT}x)")
    with context.Manager() as shared, ProcessPoolExecutor(len(names), context) as pool:
        everyone, turn = shared.Barrier(len(names)), shared.Lock()
        for name, future in [(name, pool.submit(measure, name, folder, everyone, turn)) for name in names]:
            within, row = (False, repr(error)) if (error := future.exception()) else future.result()
            met += within
            print(f"{'ok' if within else 'MISS':4} {name:<22} {row}", flush=True)
    return met == len(names)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    args = parser.parse_args()
    expected = json.loads((CORPUS / "expected.json").read_text())
    names = args.only or [name for name, entry in expected.items() if entry["defective"]]
    if args.prepare:
        args.folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            prepare(name, args.folder)
        return 0
    if not (prepared := [name for name in names if (args.folder / f"{name}.json").exists()]):
        parser.error(f"{args.folder} holds nothing to time. Run with --prepare first.")
    return int(not time_all(prepared, args.folder))


if __name__ == "__main__":
    sys.exit(main())
