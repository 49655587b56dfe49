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
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random

from aegis.cases import Case
from aegis.hardware import gpu_for
from aegis.jobs import Execute
from aegis.timing import bench_cases, paired_ratio
from corpus import CORPUS, aegis

GPU = gpu_for("sm_90")
ROUNDS = 100
LIMIT = 1.03
# Where the verifier's own choice is one at which the original is wrong, or leaves the tensors small.
SIZES = {
    "bias_grad": {"rows": 256, "cols": 4096},
    "decode_matvec": {"out_features": 8192, "in_features": 256},
    "int8_scaled_mm": {"m": 4096, "n": 4096, "k": 4096},
    "moe_token_dispatch": {"tokens": 2**16, "routed": 2**15, "hidden": 4096},
}
WAIT_SECONDS = 120


def prepare(name: str, folder: Path) -> None:
    from aegis_cli.testing import open_workshop

    original, healed = CORPUS / "targets" / f"{name}.py", folder / f"{name}.py"
    if not healed.exists() and aegis("heal", Path(shutil.copy(original, healed)), "--apply")["verdict"] != "healed":
        healed.unlink()
        print(f"{name} was not healed")
        return
    with closing(open_workshop(original)) as workshop:
        case = bench_cases(workshop.contract(), GPU)[0][0].at(SIZES.get(name, {}))
        (outcome,) = workshop.execute(Execute(cases=(case,), device="cpu")).outcomes
    if not outcome.passed:
        sys.exit(f"The original of {name} fails at {case}. Give it another size.")
    healed.with_suffix(".json").write_text(case.model_dump_json())
    print(f"{name}: {case}")


def inputs(target, case: Case) -> list:
    from aegis_sandbox.worker.on_gpu import inputs_on_gpu

    return list(inputs_on_gpu(target, case, extremes=False).values())


def agrees(target, case: Case) -> bool:
    from aegis_sandbox.adapter.modes import tensors_in

    ours, theirs = inputs(target, case), inputs(target, case)
    got = tensors_in((target.module.candidate(*ours), ours))
    wanted = tensors_in((target.module.reference(*theirs), theirs))
    return all(a.float().dist(b.float()) <= 0.01 * b.float().norm() for a, b in zip(got, wanted, strict=True))


def paired_times(calls: list) -> list[list[float]]:
    import torch

    from aegis_sandbox.adapter.clock import Lap

    times, rng = [[], []], Random(0)
    flush = torch.empty(4 * GPU.l2_bytes, dtype=torch.uint8, device="cuda")
    for _ in range(ROUNDS):
        for side in rng.sample((0, 1), 2):
            lap = Lap()
            flush.zero_()
            lap.around(calls[side])
            times[side].append(lap.microseconds())
    return times


def measure(name: str, folder: Path, everyone, turn) -> tuple[bool, str]:
    """Processes compile side by side, and then have the GPU to themselves in turn."""
    import torch

    from aegis_sandbox.worker.target import Target

    case, file = Case.model_validate_json((folder / f"{name}.json").read_text()), f"{name}.py"
    with tempfile.TemporaryDirectory() as scratch:
        try:
            homes = CORPUS / "targets", folder
            targets = [Target.load(file, {file: (home / file).read_bytes()}, Path(scratch)) for home in homes]
            given = inputs(targets[0], case)
            calls = [partial(target.module.candidate, *given) for target in targets]
            for call in calls:
                call()  # Compiles, and autotunes.
            torch.cuda.empty_cache()
        finally:
            everyone.wait(WAIT_SECONDS)
        with turn:
            times, right = paired_times(calls), [agrees(target, case) for target in targets]
            torch.cuda.empty_cache()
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
