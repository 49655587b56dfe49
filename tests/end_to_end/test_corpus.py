"""Every target with a known answer. The expected results are model-labelled."""

import json
import os
import subprocess
import sys

import pytest

from aegis.events import PatchVerified
from aegis.proofs import CLAIMS
from targets import CORPUS, EXAMPLES, ROOT, slow

MAX_EVENTS = 200
# The exact smallest inputs.
SMALLEST = {
    "bias_grad": (257, 1),
    "decode_matvec": (1, 257),
    "dropout_residual": (1, 513),
    "int8_scaled_mm": (1, 1, 16),
    "layer_norm_affine": (1, 5),
    "moe_token_dispatch": (524289, 1, 4096),
    "qk_l2_normalize": (65536, 1, 8),
    "rope_rotate": (1, 5, 16),
}
# Their addresses follow from contents, a lock or a hash; or they leave part of a scratch buffer unwritten.
UNPROVED = {
    **dict.fromkeys("expert_combine greedy_argmax hashed_bucket_count unpack_sequences".split(), CLAIMS),
    **dict.fromkeys(("clip_and_flag", "kv_cache_append"), ("race-free",)),
    "locked_weight_grad": ("race-free", "fully-written"),
}
# One for each family of repair. `benchmarks/corpus.py` heals them all.
HEALED = [
    "dropout_residual",
    "layer_norm_affine",
    "paged_qk_scores",
    "repetition_penalty",
    "scaled_transpose",
    "swiglu_forward",
]
# Each takes half a minute or more.
SLOW_HEALS = ("layer_norm_affine", "repetition_penalty", "rms_norm_overflow")
SLOW_CHECKS = ("router_topk_values",)
# Where each released bug shows. A wrong value shows at the store that writes it.
LIBRARY_LINES = {
    "fla_rotary_left_padding": ("fla/modules/rotary.py", 110),
    "liger_kl_div_wide_vocab": ("liger_kernel/ops/kl_div.py", 76),
    "liger_layer_norm_padding": ("liger_kernel/ops/layer_norm.py", 68),
    "liger_swiglu_overflow": ("liger_kernel/ops/swiglu.py", 20),
}


def entries(folder):
    expected = json.loads((folder / "expected.json").read_text())
    return [(folder, name, entry) for name, entry in expected.items()]


def marked(paths, slow_ones):
    return [slow(path) if path.stem in slow_ones else path for path in paths]


ENTRIES = entries(CORPUS) + entries(CORPUS / "styles")
DEFECTIVE = [
    pytest.param(f / "targets" / f"{name}.py", e["kinds"], id=name) for f, name, e in ENTRIES if e["defective"]
]
CORRECT = [f / "targets" / f"{name}.py" for f, name, entry in ENTRIES if not entry["defective"]]
CORRECT += [*sorted((CORPUS / "fixed").glob("*.py")), EXAMPLES / "column_sum.py"]


@pytest.mark.parametrize(("path", "kinds"), DEFECTIVE)
def test_finds_the_one_defect(run, path, kinds):
    report = run("check", path).report
    (finding,) = report.findings
    assert (report.verdict, report.exit_code) == ("defective", 1)
    assert finding.kind in kinds
    assert "refuted" in report.properties.values()
    if path.stem in SMALLEST:
        assert tuple(size for size in finding.dims.values() if isinstance(size, int)) == SMALLEST[path.stem]


@pytest.mark.parametrize("path", marked(CORRECT, SLOW_CHECKS), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_raises_no_false_alarm(run, path):
    report = run("check", path).report
    assert (report.verdict, report.findings) == ("clean", ())
    assert report.properties == {
        name: "tested" if name in UNPROVED.get(path.stem, ()) else "proved" for name in CLAIMS[:4]
    } | {"matches-reference": "tested"}, report.proofs


@pytest.mark.parametrize(
    "path",
    marked([*(CORPUS / "targets" / f"{name}.py" for name in HEALED), EXAMPLES / "rms_norm_overflow.py"], SLOW_HEALS),
    ids=lambda path: path.stem,
)
def test_heals(run, path):
    finished = run("heal", path, device="cpu")
    assert (finished.report.verdict, finished.report.message) == ("healed", None)
    assert finished.report.properties["in-bounds"] == "proved", finished.report.proofs
    assert len(finished.records) <= MAX_EVENTS
    patch = finished.blob(finished.event(PatchVerified).patch).decode().splitlines()
    assert 1 <= sum(line.startswith("+") and not line.startswith("+++") for line in patch) <= 2


def check_release(name, which, out):
    expected = json.loads((CORPUS / "libraries" / "expected.json").read_text())[name]
    release = (ROOT / ".venv" / "releases" / f"{expected['package']}-{expected[which]}").resolve()
    assert release.is_dir(), "`make test` installs the releases"
    target = CORPUS / "libraries" / "targets" / f"{name}.py"
    command = [sys.executable, "-m", "aegis_cli", "check", target, "--json", "--device", "cpu", "--out", out]
    path = os.pathsep.join(filter(None, [str(release), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    return expected, json.loads(done.stdout)


@pytest.mark.parametrize("name", LIBRARY_LINES)
def test_a_real_bug_is_found_in_its_release(tmp_path, name):
    expected, report = check_release(name, "buggy", tmp_path)
    (finding,) = report["findings"]
    assert finding["kind"] in expected["kinds"]
    file, line = LIBRARY_LINES[name]
    assert (finding["file"].endswith(f"-{expected['buggy']}/{file}"), finding["line"]) == (True, line)


@pytest.mark.parametrize("name", [slow(name) if name.startswith("fla") else name for name in LIBRARY_LINES])
def test_a_real_bug_is_gone_in_the_next_release(tmp_path, name):
    assert check_release(name, "fixed", tmp_path)[1]["verdict"] == "clean"
