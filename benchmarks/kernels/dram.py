"""The bytes that add + RMSNorm moves to and from DRAM, by Nsight Compute's counters."""

import csv
import subprocess
import sys

import torch
from workloads import OPERATIONS

CONTENDERS = ("eager", "fused", "aegis")
OPERATION, SHAPE = "Add + RMSNorm", (16384, 4096)


def count_bytes() -> dict:
    """For a run's JSON: the bytes of each contender, or why there are none."""
    # Clocks and caches are left alone, so that each kernel finds in L2 what the one before it left there.
    profiler = "ncu --clock-control none --cache-control none --profile-from-start off --csv --print-units base"
    metrics = "--metrics", "dram__bytes_read.sum,dram__bytes_write.sum"
    done = subprocess.run([*profiler.split(), *metrics, sys.executable, __file__], capture_output=True, text=True)
    totals = read_counters(done.stdout)
    if len(totals) != len(CONTENDERS) or not all(totals):
        return {"dram_problem": f"Nsight Compute gave no counters: {(done.stdout + done.stderr).strip()[-500:]}"}
    return {"dram_bytes": dict(zip(CONTENDERS, totals, strict=True))}


def read_counters(output: str) -> list[float]:
    """The bytes between one marker and the next. Empty if a counter is not a number."""
    totals: list[float] = []
    for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')):
        if not (value := row["Metric Value"].replace(",", "")).replace(".", "").isdigit():
            return []
        if "cos_kernel" in row["Kernel Name"]:
            totals += [0.0] * (row["Metric Name"] == "dram__bytes_read.sum")
        elif totals:
            totals[-1] += float(value)
    return totals


def _run_profiled() -> None:
    """Each contender follows a cosine, which marks its place in the report and pushes its inputs out of L2."""
    operation = next(operation for operation in OPERATIONS if operation.name == OPERATION)
    inputs, marker = operation.inputs(*SHAPE), torch.zeros(2**26, device="cuda")
    operation.contenders["aegis"](*inputs)
    with torch.cuda.profiler.profile():
        for name in CONTENDERS:
            marker.cos_()
            operation.contenders[name](*inputs)
        torch.cuda.synchronize()


if __name__ == "__main__":
    _run_profiled()
