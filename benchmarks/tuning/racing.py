"""Times one target as it was, autotuned, tuned and from `aegis_kernels`, in paired rounds. Prints JSON.

python benchmarks/tuning/racing.py PLAIN TUNED
"""

import importlib.util
import itertools
import json
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType

import torch
import triton

import aegis_kernels

WARPS = (1, 2, 4, 8, 16, 32)
BLOCKS = tuple(2**power for power in range(7, 15))
# All that an autotuner can vary in each source. A row's block follows from its length, and stages need a loop.
GRIDS = {
    "swiglu": {"BLOCK": BLOCKS, "num_warps": WARPS},
    "softmax": {"num_warps": WARPS},
    "rms_norm": {"num_warps": WARPS},
    "layer_norm": {"num_warps": WARPS},
    "cross_entropy": {"BLOCK": BLOCKS, "num_warps": WARPS, "num_stages": (1, 3)},
    "matmul": {
        "BLOCK_M": (64, 128, 256), "BLOCK_N": (64, 128, 256), "BLOCK_K": (32, 64, 128),
        "num_warps": (4, 8), "num_stages": (2, 3, 4),
    },
}  # fmt: skip
LIBRARY = {name: getattr(aegis_kernels, name) for name in GRIDS}
LIBRARY["cross_entropy"] = partial(aegis_kernels.cross_entropy, reduction="none")
# Relative to the reference's norm. One rounding to bf16 is about 0.002.
MAX_ERROR = 0.005
MAX_COMPILERS = 12
MAX_REGISTERS = 255


def load(path: Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Relaunched:
    """Stands in for a kernel, and hands its launches on without the settings that are being varied."""

    def __init__(self, launch: Callable, varied: set[str]) -> None:
        self._launch, self._varied = launch, varied

    def __getitem__(self, grid: object) -> Callable:
        def launch(*args: object, **settings: object) -> None:
            self._launch(*args, grid=grid, **{key: settings[key] for key in settings.keys() - self._varied})

        return launch


def configs_of(name: str) -> list[triton.Config]:
    configs = []
    for values in itertools.product(*GRIDS[name].values()):
        chosen = dict(zip(GRIDS[name], values, strict=True))
        options = {key: chosen.pop(key) for key in ("num_warps", "num_stages") if key in chosen}
        # An accumulator that alone overflows a thread's registers cannot win, and takes minutes to compile.
        if chosen.get("BLOCK_M", 0) * chosen.get("BLOCK_N", 0) < MAX_REGISTERS * 32 * options["num_warps"]:
            configs.append(triton.Config(chosen, **options))
    return configs


def relaunched(plain: Path, launcher: Callable[[triton.JITFunction], Callable]) -> ModuleType:
    module, kernel = load(plain, "relaunched"), f"{plain.stem}_kernel"
    setattr(module, kernel, Relaunched(launcher(getattr(module, kernel)), set(GRIDS[plain.stem])))
    return module


def inputs_of(module: ModuleType) -> tuple:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return module.inputs(**module.BENCH[0])


def compile_share(plain: Path, share: int, shares: int) -> None:
    """It only fills Triton's cache, and launches nothing."""

    def compile_all(kernel: triton.JITFunction, *args: object, **settings: object) -> None:
        for config in configs_of(plain.stem)[share::shares]:
            with suppress(Exception):  # The autotuner meets it again, and passes over it.
                kernel.warmup(*args, **settings, **config.all_kwargs())

    module = relaunched(plain, lambda kernel: partial(compile_all, kernel))
    module.candidate(*inputs_of(module))


def race(plain: Path, tuned: Path) -> dict:
    clocks = load(Path(__file__).resolve().parent.parent / "kernels" / "clocks.py", "clocks")
    configs, original = configs_of(plain.stem), load(plain, "plain")
    autotuned = relaunched(plain, lambda kernel: partial(triton.autotune(configs, key=[])(kernel).run, warmup=False))
    contenders = {
        "plain": original.candidate,
        "autotuned": autotuned.candidate,
        "tuned": load(tuned, "tuned").candidate,
        "library": LIBRARY[plain.stem],
    }
    inputs = inputs_of(original)
    expected = original.reference(*inputs).float()
    for name, function in contenders.items():
        if not (error := float((function(*inputs).float() - expected).norm() / expected.norm())) <= MAX_ERROR:
            sys.exit(f"{name} is off by {error:.2g} of the result's norm")
    setups = {name: partial(partial, function, *inputs) for name, function in contenders.items()}
    machine = f"{torch.cuda.get_device_name()}, torch {torch.__version__}, Triton {triton.__version__}"
    return {"machine": machine, "configs": len(configs), "laps": clocks.race(clocks.on_device, setups)}


def main() -> None:
    plain, tuned = map(Path, sys.argv[1:])
    # A process takes several seconds to start, which a few configs do not repay.
    if (shares := min(len(configs_of(plain.stem)) // 8, len(os.sched_getaffinity(0)), MAX_COMPILERS)) > 1:
        with ProcessPoolExecutor(shares, multiprocessing.get_context("fork")) as pool:  # CUDA is not yet touched.
            list(pool.map(partial(compile_share, plain, shares=shares), range(shares)))
    print(json.dumps(race(plain, tuned)))


if __name__ == "__main__":
    main()
