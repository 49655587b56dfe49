"""What ragged calls of a model's sizes would launch, compiled all the way with no GPU."""

import re

import pytest

import aegis_kernels
from aegis.hardware import GPUS
from aegis_sandbox.adapter.cpu import Interpreter
from aegis_sandbox.adapter.listings import listing
from kernels.calls import MODEL_SIZED, results
from targets import ROOT

SOURCE = "".join(file.read_text() for file in (ROOT / "kernels" / "aegis_kernels").glob("*.py"))
# Only launched kernels have arguments that are kept from being specialised.
KERNELS = set(re.findall(r"@triton\.jit\(\s*do_not_specialize[^)]*\).*\ndef (\w+)", SOURCE))
WITH_TMA = {"tma_matmul", "realign"}
WITH_DOTS = {"tma_matmul", "plain_matmul", "attention_forward"}
REDUCING = {"cross_entropy_forward"}
STREAMING = KERNELS - WITH_TMA - WITH_DOTS - {"sum_partials", "reduce_losses"}
TENSOR_MEMORY_COLUMNS = 512


class Recording(Interpreter):
    def launch(self, kernel, grid, args, go):
        if kernel not in self.kernels:
            self.kernels.append(kernel)


@pytest.mark.parametrize("gpu", GPUS.values(), ids=GPUS)
def test_every_kernel_compiles_fits_and_moves_ragged_rows_16_bytes_at_a_time(launch_on, gpu):
    launch_on(engine := Recording(gpu))
    for call in MODEL_SIZED.values():
        name, given = call()
        results(name, getattr(aegis_kernels, name), given)
    assert KERNELS - {kernel.site.function for kernel in engine.kernels} == (WITH_TMA if gpu.capability < 90 else set())

    for kernel in engine.kernels:
        name, (build, _) = kernel.site.function, listing(kernel, gpu)
        assert not build.error, name
        assert build.shared_bytes <= gpu.shared_bytes_per_block, name
        if name in STREAMING:
            assert 128 in build.instructions.loads and (name in REDUCING or 128 in build.instructions.stores), name
            assert build.spill_bytes == 0, name
        if name in WITH_DOTS and name != "plain_matmul" and gpu.capability >= 90:
            assert build.instructions.bulk_copies, name
        if "tcgen05.mma" in build.ptx:
            (columns,) = re.findall(r"tcgen05\.alloc.*, (\d+);", build.ptx)
            assert int(columns) <= TENSOR_MEMORY_COLUMNS, name
