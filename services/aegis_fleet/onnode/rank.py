"""One rank of the all-reduce, as a program of its own."""

from __future__ import annotations

import json
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

WARM_UPS = 2
ROUNDS = 8
# Large enough that the fabric sets the pace. Gloo only shows that traffic flows.
ELEMENTS = {"nccl": 2**26, "gloo": 2**20}


def reduce(rank: int, world: int, gpu: int | None, address: str, port: int, seconds: float) -> dict[str, Any]:
    import torch
    import torch.distributed as dist

    backend, device = ("gloo", torch.device("cpu")) if gpu is None else ("nccl", torch.device("cuda", gpu))
    if gpu is not None:
        if not torch.cuda.is_available():
            raise ImportError(f"PyTorch {torch.__version__} cannot use the GPUs")
        torch.cuda.set_device(device)
    timeout = timedelta(seconds=seconds)
    store = dist.TCPStore(address, port, world, is_master=rank == 0, timeout=timeout)  # type: ignore[attr-defined]
    dist.init_process_group(backend, store=store, rank=rank, world_size=world, timeout=timeout)
    # Small whole numbers add exactly, and differ by place and by rank, so a lost or misplaced piece shows.
    pattern = torch.arange(ELEMENTS[backend], device=device).remainder(251).float()
    wrong, times = 0, []
    for _ in range(WARM_UPS + ROUNDS):
        values = pattern + rank % 7
        float(values[0])  # Waits for the GPU.
        start = time.perf_counter()
        dist.all_reduce(values)
        float(values[0])
        times.append(time.perf_counter() - start)
        wrong += int((values != pattern * world + sum(other % 7 for other in range(world))).sum())
    dist.destroy_process_group()
    return {"wrong": wrong, "bytes": 4 * ELEMENTS[backend], "seconds": sorted(times[WARM_UPS:])[ROUNDS // 2]}


if __name__ == "__main__":
    order = json.loads(sys.argv[1])
    output = Path(order.pop("result"))
    signal.alarm(int(2 * order["seconds"]))  # If its launcher is lost, it must not keep a GPU.
    try:
        output.write_text(json.dumps(reduce(**order)))
    except ImportError as error:
        output.write_text(json.dumps({"missing": str(error)}))
        sys.exit(1)
