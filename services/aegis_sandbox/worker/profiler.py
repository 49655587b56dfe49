"""The worker that has Nsight Compute count bank conflicts. That can only watch a process that it starts itself."""

import csv
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import torch

from aegis.errors import CannotCheck
from aegis_sandbox.messages import Load, Message, Profile, Profiled
from aegis_sandbox.wire import Buffer
from aegis_sandbox.worker.invoke import invoke
from aegis_sandbox.worker.on_gpu import inputs_on_gpu
from aegis_sandbox.worker.target import Target

_METRICS = ",".join(f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{kind}.sum" for kind in ("ld", "st"))
_FLAGS = ("--csv", "--print-units", "base", "--clock-control", "none", "--profile-from-start", "off")


class Profiler:
    def __init__(self, load: Load, files: list[bytearray], scratch: Path) -> None:
        self._load, self._files, self._folder = load, files, scratch / "profile"

    def answer(self, request: Message, buffers: list[bytearray]) -> tuple[Message, Sequence[Buffer]]:
        assert isinstance(request, Profile)
        if (ncu := shutil.which("ncu")) is None:
            raise CannotCheck("Nsight Compute is not installed")
        self._folder.mkdir(exist_ok=True)
        (self._folder / "load").write_bytes(self._load.model_dump_json().encode())
        (self._folder / "request").write_bytes(request.model_dump_json().encode())
        for number, data in enumerate(self._files):
            (self._folder / str(number)).write_bytes(data)
        command = [ncu, *_FLAGS, "--metrics", _METRICS, sys.executable, "-m", __name__, str(self._folder)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        return Profiled(conflicts=conflicts_in(done.stdout + done.stderr)), ()


def conflicts_in(output: str) -> dict[str, int]:
    """By kernel, over all of its launches."""
    lines = output.splitlines()
    found: Counter[str] = Counter()
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        if (count := (row.get("Metric Value") or "").replace(",", "")).isdigit():
            found[row["Kernel Name"]] += int(count)
    if not found:
        error = next((line for line in lines if "ERROR" in line), lines[-1] if lines else "no output")
        raise CannotCheck(f"Nsight Compute read no counter: {error.removeprefix('==ERROR== ')[:200]}")
    return dict(found)


def _call_once(folder: Path) -> None:
    load = Load.model_validate_json((folder / "load").read_bytes())
    request = Profile.model_validate_json((folder / "request").read_bytes())
    files = {name: bytearray((folder / str(number)).read_bytes()) for number, name in enumerate(load.files)}
    target = Target.load(load.target, files, folder, load.installed)
    for counted in (False, True):  # The first call compiles, and autotunes.
        given = inputs_on_gpu(target, request.case, extremes=False)
        with torch.cuda.profiler.profile() if counted else nullcontext():
            invoke(target.module.candidate, request.contract, given, request.case.seed)
            torch.cuda.synchronize()


if __name__ == "__main__":
    _call_once(Path(sys.argv[1]))
