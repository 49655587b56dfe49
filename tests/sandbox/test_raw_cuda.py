"""Candidates that launch CUDA of their own: checked on a GPU, and inconclusive without one."""

import json
import os
import subprocess

import pytest

from aegis.gathering import gather
from servers import aegis
from targets import edited, line_of

KERNEL = """
__global__ void scale_kernel(const float* x, float* y, long n) {
    long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
"""
HOST = """
torch::Tensor scale(torch::Tensor x) {
    TORCH_CHECK(x.is_contiguous(), "x must be contiguous");
    auto y = torch::empty_like(x);
    scale_kernel<<<(x.numel() + 255) / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
}
"""
CONTRACT = """import torch
DOMAIN = {"n": range(1, 2**16)}
def inputs(n=4096):
    return (torch.randn(n),)
def reference(x):
    return x * 2
"""
BUILDER = "from torch.utils.cpp_extension import load, load_inline\n"
INLINE = f"""{CONTRACT}{BUILDER}
extension = load_inline("inline", "torch::Tensor scale(torch::Tensor x);", {KERNEL + HOST!r}, functions=["scale"])
def candidate(x):
    return extension.scale(x)
"""
FROM_FILES = f"""{CONTRACT}{BUILDER}from pathlib import Path
load("files", [Path(__file__).parent / "csrc" / "scale.cu"], is_python_module=False)
def candidate(x):
    return torch.ops.mine.scale(x.contiguous())
"""
PAIR = f"""import torch
{BUILDER}
extension = load_inline("pair", "torch::Tensor scale(torch::Tensor x);", {KERNEL + HOST!r}, functions=["scale"])
class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2
class ModelNew(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.extension = extension
    def forward(self, x):
        return self.extension.scale(x)
size = 4096
def get_inputs():
    return [torch.randn(size)]
"""
THROUGH_CTYPES = f"""{edited(CONTRACT, ("2**16", "2**31 + 4096"))}import ctypes, importlib.util
library = ctypes.CDLL(importlib.util.find_spec("libscale").origin)
library.scale.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long
def candidate(x):
    x = x.contiguous()
    y = torch.empty_like(x)
    library.scale(x.data_ptr(), y.data_ptr(), x.numel())
    return y
"""
C_HOST = 'extern "C" void scale(float* x, float* y, long n) { scale_kernel<<<(n + 255) / 256, 256>>>(x, y, n); }'


def write(folder, target, kernel=KERNEL):
    (folder / "csrc").mkdir()
    (folder / "csrc" / "kernel.cuh").write_text(kernel)
    (folder / "csrc" / "unrelated.cu").write_text("")
    includes = '#include <torch/all.h>\n#include <torch/library.h>\n#include "kernel.cuh"\n'
    (folder / "csrc" / "scale.cu").write_text(includes + HOST + 'TORCH_LIBRARY(mine, m) { m.def("scale", &scale); }\n')
    (folder / "t.py").write_text(target)
    return folder / "t.py"


def check_library(folder, compiler, name, text, device, code):
    (folder / name).write_text(text)
    (folder / "site").mkdir()
    subprocess.run([*compiler, "-shared", folder / name, "-o", folder / "site" / "libscale.so"], check=True)
    env = {"PYTHONPATH": os.pathsep.join([str(folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])])}
    command = ("check", write(folder, THROUGH_CTYPES), "--json", "--device", device, "--out", folder)
    return json.loads(aegis(*command, env=env, code=code).stdout)


def test_a_target_brings_the_sources_that_it_names_and_what_they_include(tmp_path):
    assert set(gather(write(tmp_path, FROM_FILES))) == {"t.py", "csrc/scale.cu", "csrc/kernel.cuh"}


@pytest.mark.parametrize("target", [INLINE, FROM_FILES, PAIR], ids=["inline", "files", "pair"])
def test_without_a_gpu_nothing_is_built_or_claimed(run, tmp_path, target):
    report = run("check", write(tmp_path, target), device="cpu").report
    assert (report.verdict, report.exit_code, set(report.properties.values())) == ("inconclusive", 3, {"unknown"})
    assert "scale` is part of a CUDA extension, which only a GPU can run" in report.message


def test_a_library_whose_launch_would_fail_in_silence_raises_no_alarm(tmp_path):
    text = '__attribute__((section(".nv_fatbin"), used)) static char kernels[8] = {1};\nvoid scale(void) {}\n'
    report = check_library(tmp_path, ["cc", "-fPIC"], "scale.c", text, "cpu", 3)
    assert not report["findings"] and "only a GPU can run" in report["message"]


@pytest.mark.gpu
def test_a_right_extension_is_clean_and_at_most_tested(run, tmp_path):
    report = run("check", write(tmp_path, INLINE)).report
    assert report.verdict == "clean", report.message
    assert report.properties == dict.fromkeys(report.properties, "tested") | {"race-free": "unknown"}
    assert any("shows no race" in note for note in report.unchecked)
    assert any("refused for their layout" in note and "must be contiguous" in note for note in report.unchecked)


@pytest.mark.gpu
def test_an_operator_without_its_bound_is_trapped_at_the_calling_line(run, tmp_path):
    target = write(tmp_path, FROM_FILES, edited(KERNEL, ("if (i < n) ", "")))
    report = run("heal", target).report
    assert report.verdict == "defective", report.message
    assert {(f.kind[:3], f.line, f.evidence) for f in report.findings} == {("oob", line_of(target, "ops.mine"), "gpu")}


@pytest.mark.gpu
def test_a_pairs_extension_is_compared_with_its_model(run, tmp_path):
    report = run("check", write(tmp_path, edited(PAIR, ("2 * x[i]", "i < 3000 ? 2 * x[i] : 0")))).report
    assert [(finding.kind, finding.dims) for finding in report.findings] == [("wrong-result", {"size": 3001})]


@pytest.mark.gpu
def test_an_index_that_wraps_in_a_ctypes_library_is_trapped(tmp_path):
    text = edited(KERNEL, ("long i = (long)", "int i = ")) + C_HOST
    report = check_library(tmp_path, ["nvcc", "-arch=native", "-Xcompiler", "-fPIC"], "scale.cu", text, "cuda", 1)
    assert [(finding["kind"], finding["dims"]) for finding in report["findings"]] == [("oob-read", {"n": 2**31 + 1})]
