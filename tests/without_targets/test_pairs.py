"""KernelBench pairs, in the forms in which people keep them."""

import pytest

from aegis.cases import Case
from aegis.errors import BadInput
from aegis.gathering import gather
from aegis_cli.discovery import targets_in
from aegis_cli.testing import open_workshop, run_cases
from aegis_verifier.syntax import objection
from targets import HEADER, edited, line_of

PROBLEM = """
import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(features))

    def forward(self, x):
        return torch.relu(x) * self.scale


batch_size = 12
features = 20


def get_inputs():
    return [torch.randn(batch_size, features).cuda()]


def get_init_inputs():
    return [features]
"""
SOLUTION = (
    HEADER
    + """import torch.nn as nn


@triton.jit
def scale_kernel(x_ptr, scale_ptr, y_ptr, n, features, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    scale = tl.load(scale_ptr + offsets % features)
    tl.store(y_ptr + offsets, tl.maximum(x, 0.0) * scale, mask=mask)


class ModelNew(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(features, device="cuda"))

    def forward(self, x):
        assert x.is_cuda and self.weight.is_cuda
        x = x.cuda().contiguous()
        y = torch.empty_like(x)
        n = x.numel()
        scale_kernel[(triton.cdiv(n, 256),)](x, self.weight, y, n, x.shape[-1], BLOCK=256)
        return y
"""
)
UNMASKED = ("* scale, mask=mask)", "* scale)")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / next(iter(files))


def test_a_correct_pair_in_one_file_is_clean_at_kernelbench_sizes(run, tmp_path):
    problem = edited(PROBLEM, ("batch_size = 12", "batch_size = 4096"), ("features = 20", "features = 8192"))
    report = run("check", write(tmp_path, {"pair.py": problem + SOLUTION})).report
    assert (report.verdict, report.unchecked) == ("clean", ()), report


def test_a_solution_is_healed_and_its_problem_left_alone(run, tmp_path):
    name = "runs/first/level_1_problem_7_sample_0_kernel.py"
    others = {"KernelBench/level1/7_Scale.py": PROBLEM, "KernelBench/level1/70_Other.py": PROBLEM + "1 / 0"}
    solution = write(tmp_path, {name: edited(SOLUTION, UNMASKED)} | others)
    finished = run("heal", solution)
    assert finished.report.verdict == "healed", finished.report
    (finding,) = finished.report.findings
    assert (finding.kind, finding.line) == ("oob-write", line_of(solution, "tl.store"))
    assert finding.dims == {"batch_size": 1, "features": 20}


def test_other_weights_are_a_wrong_result(tmp_path):
    solution = edited(SOLUTION, ("torch.randn(features,", "torch.ones(features,"))
    (outcome,) = run_cases(write(tmp_path, {"model_new.py": solution, "model.py": PROBLEM}), [Case(dims={})])
    assert outcome.primary.kind == "wrong-result"


def test_batch_norm_in_training_mode_runs_whole_and_sampled(tmp_path):
    norm = ("super().__init__()", "super().__init__()\n        self.norm = nn.BatchNorm1d(features)")
    problem = edited(PROBLEM, norm, ("relu(x)", "relu(self.norm(x))"), ("batch_size = 12", "batch_size = 2**20"))
    path = write(tmp_path, {"pair.py": problem + edited(SOLUTION, norm, ("x.cuda()", "self.norm(x)"))})
    whole, sampled = run_cases(path, [Case(dims={"batch_size": size}) for size in (2, 2**20)])
    assert whole.passed and whole.compared, whole
    assert sampled.passed and sampled.sampled, sampled


def test_sizes_vary_as_far_as_the_pair_claims(tmp_path):
    problem = """
import torch, torch.nn as nn
class Model(nn.Module):
    def __init__(self, channels, kernel_size):
        super().__init__()
        self.conv, self.drop = nn.Conv1d(channels, 20, kernel_size), nn.Dropout(0.5)
    def forward(self, x, rest):
        return self.drop(self.conv(x)).mT.relu()
batch_size, channels, kernel_size = 16, 512, 5
length = 2 * 500
tail = (length, 3)
heads = 6
def get_inputs():
    return [torch.randn(batch_size, channels, tail[0]), torch.zeros(heads)]
def get_init_inputs():
    return [channels, kernel_size]
"""
    solution = edited(
        SOLUTION,
        ("self, features):", "self, channels, size):"),
        ('nn.Parameter(torch.randn(features, device="cuda"))', "torch.ones(20).cuda()"),
        (
            "super().__init__()",
            'super().__init__()\n        self.conv = nn.Conv1d(channels, 20, size).to("cuda").cuda()',
        ),
        ("forward(self, x):", "forward(self, x, rest):\n        x = self.conv(x).mT * (len(rest) // heads)"),
    )
    path = write(tmp_path, {"new.py": f"{solution}heads = 6\nDOMAIN = {{'batch_size': (2, 16)}}\n", "ref.py": problem})
    workshop = open_workshop(path)
    try:
        axes = {axis.name: axis.points for axis in workshop.contract().axes}
    finally:
        workshop.close()
    assert axes == {"batch_size": (2, 16), "channels": (128, 256, 512), "length": range(5, 1001), "heads": (6,)}
    (outcome,) = run_cases(path, [Case(dims={"length": 7})])
    assert outcome.passed and outcome.compared, outcome


@pytest.mark.parametrize(
    ("solution", "problem", "rival"),
    [
        ("19_ReLU_triton.py", "19_ReLU.py", "20_LeakyReLU.py"),
        ("model_new_ex_add.py", "model_ex_add.py", "model_ex_add_relu.py"),
        ("relu_fused_v2.py", "relu_fused_ref.py", "relu_ref.py"),
        ("attempt.py", "gemm.py", None),
        ("solutions/relu.py", "problems/relu.py", "problems/gelu.py"),
    ],
)
def test_a_solution_finds_its_problem(tmp_path, solution, problem, rival):
    files = {solution: SOLUTION, problem: PROBLEM} | ({rival: PROBLEM + "# rival"} if rival else {})
    path = write(tmp_path, files)
    assert sorted(gather(path).values()) == sorted([SOLUTION.encode(), PROBLEM.encode()])
    assert list(targets_in(tmp_path)) == [path]


@pytest.mark.parametrize(
    ("problems", "complaint"),
    [([], "no file near it"), (["a.py", "b.py"], "one of a.py, b.py"), (["4_Matvec.py"], "one of 4_Matvec.py")],
)
def test_a_problem_is_never_guessed(tmp_path, problems, complaint):
    path = write(tmp_path, {"3_mine.py": SOLUTION} | dict.fromkeys(problems, PROBLEM))
    with pytest.raises(BadInput, match=complaint):
        gather(path)


def test_a_problem_stands_for_its_solutions(tmp_path):
    problem = write(tmp_path, {"1_Add.py": PROBLEM, "2_Mul.py": PROBLEM, "1_Add_new.py": SOLUTION})
    assert list(targets_in(problem)) == [tmp_path / "1_Add_new.py"]
    with pytest.raises(BadInput, match="no solution beside it"):
        list(targets_in(tmp_path / "2_Mul.py"))


@pytest.mark.parametrize("change", [("torch.relu(x) * self.scale", "x"), ("batch_size = 12", "batch_size = 64")])
def test_a_patch_may_not_change_the_problem(change):
    before = PROBLEM + SOLUTION
    refusal = objection("pair.py", {"pair.py": before.encode()}, {"pair.py": edited(before, change).encode()})
    assert "part of the contract" in refusal
