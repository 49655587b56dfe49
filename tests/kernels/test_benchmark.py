"""The benchmark command with small shapes, the interpreter for a GPU, and clocks that give made-up times."""

import json
import runpy
import sys
from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import torch

from targets import ROOT

FOLDER = ROOT / "benchmarks" / "kernels"
SMALL = {
    "rotary": (2, 3, 4, 2, 32), "matmul": (9, 35, 67), "linear-gelu": (9, 35, 67), "attention": (1, 9, 4, 2, 32),
    "packed-attention": (2, 14, 2, 1, 32),
}  # fmt: skip
QUICKLY = ["--jobs", "1", "--without", "compile", "Liger"]


@pytest.fixture
def bench(monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(FOLDER)
    names = [file.stem for file in FOLDER.glob("[a-z]*.py")]
    main = runpy.run_path(str(FOLDER / "__main__.py"))["main"]

    def command(*arguments):
        return main(["--out", str(tmp_path), *map(str, arguments)]), capsys.readouterr().out

    yield SimpleNamespace(command=command, **{name: import_module(name) for name in names})
    for name in names:
        del sys.modules[name]


@pytest.fixture
def operations(bench, on, monkeypatch):
    """Every operation, with one small shape of each kind that it has."""

    def race(clock, setups):
        return {name: [10.0 if name.startswith("aegis") else 20.0] * 3 for name in setups}

    small = [
        replace(operation, shapes={kind: [SMALL.get(operation.key, (3, 131))] for kind in operation.shapes})
        for operation in bench.workloads.OPERATIONS
    ]
    monkeypatch.setattr(bench.workloads, "OPERATIONS", small)
    monkeypatch.setattr(bench.workloads, "DEVICE", on)
    if on == "cpu":
        monkeypatch.setattr(bench.clocks, "race", race)
        monkeypatch.setattr(bench.clocks, "captured", lambda setup: setup)
        monkeypatch.setattr(bench.measure, "copy_rate", lambda: 3e6)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "No GPU")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    return small


def test_every_operation_and_its_peers_agree_with_the_reference(bench, operations, on, tmp_path):
    code, text = bench.command("--shapes", "held-out", "decode", *QUICKLY)
    rows = json.loads((tmp_path / "kernels.json").read_text())["rows"]
    assert code == 0
    assert {row["operation"] for row in rows} == {operation.name for operation in operations}
    assert {row["pass"] for row in rows} == {"forward", "backward", "both", "eager", "graph"}
    left_out = {(row["operation"], name) for row in rows for name in row["left_out"]}
    assert left_out == ({("Attention", "cuDNN"), ("Packed attention", "flash")} if on == "cpu" else set())
    moved = {row["pass"]: row.get("bytes") for row in rows if row["operation"] == "SwiGLU"}
    assert (moved["forward"], moved["backward"]) == (3 * 3 * 131 * 2, 5 * 3 * 131 * 2)
    assert "| SwiGLU 3×131 † |" in text
    assert bench.command("--redraw", tmp_path / "kernels.json") == (code, text)


def test_a_wrong_result_is_not_timed_and_fails_the_run(bench, operations, tmp_path):
    (softmax,) = (operation for operation in operations if operation.key == "softmax")
    softmax.contenders["aegis"] = lambda x: x.softmax(0)
    code, text = bench.command("--only", "softmax", "swiglu", "--shapes", "ragged", *QUICKLY)
    rows = json.loads((tmp_path / "kernels.json").read_text())["rows"]
    assert code == 1
    assert "Softmax 3×131, forward: aegis is off by" in text
    assert {(row["operation"], "aegis" in row["laps"]) for row in rows} == {("Softmax", False), ("SwiGLU", True)}


def test_ratios_are_paired_and_the_chart_has_each_shape(bench, tmp_path):
    drift = [1 + lap / 10 for lap in range(25)]  # Its median is 2.2.

    def row(operation, kind, **microseconds):
        laps = {name: [time * factor / 2.2 for factor in drift] for name, time in microseconds.items()}
        facts = {"operation": operation, "kind": kind, "shape": [7, 9], "pass": "forward", "bytes": 270e6}
        return facts | {"laps": laps, "left_out": {}}

    rows = [row("RMSNorm", "ragged", aegis=100, eager=900, Liger=400), row("Softmax", "ragged", aegis=180, eager=180)]
    results = {"gpu": "No GPU", "versions": {}, "copy_rate": 3e6, "rows": rows}
    (path := tmp_path / "made up.json").write_text(json.dumps(results | {"dram_bytes": {"aegis": 5e8, "fused": 8e8}}))
    code, text = bench.command("--redraw", path)
    assert code == 0
    assert "| RMSNorm 7×9 | 900 | 400 | 100 | 90 | 90% | 4.00 [4.00, 4.00] |" in text
    assert "ragged: 2.00× the best peer (geometric mean), least 1.00×" in text
    assert "forward: 50% to 90% of a copy's bandwidth" in text
    assert "500 MB of DRAM, 38% fewer than fused's 800" in text
    words = {text.strip() for text in ElementTree.parse(tmp_path / "kernels.svg").getroot().itertext()}
    assert {"RMSNorm 7×9", "Softmax 7×9", "aegis", "Liger", "PyTorch"} <= words


def test_each_round_has_every_contender_in_a_new_order_and_the_first_is_dropped(bench, monkeypatch):
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    order = []

    def clock(setup):
        turn = len(order) // 3
        order.append(setup)
        return lambda: turn

    laps = bench.clocks.race(clock, {name: name for name in "abc"})
    assert laps == {name: list(range(1, bench.clocks.ROUNDS + 1)) for name in "abc"}
    assert len({tuple(order[start : start + 3]) for start in range(0, len(order), 3)}) == 6


def test_dram_counters_are_summed_between_markers(bench):
    def output(*kernels):
        lines = [f'"{name}","dram__bytes_{way}.sum","{value}"' for name, value in kernels for way in ("read", "write")]
        return "\n".join(["==PROF== Connected", '"Kernel Name","Metric Name","Metric Value"', *lines])

    marker = ("cos_kernel_cuda", "9")
    assert bench.dram.read_counters(output(marker, ("add", "1,000"), ("mul", "5"), marker, ("norm", "7"))) == [2010, 14]
    assert bench.dram.read_counters(output(marker, ("add", "n/a"))) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "gemm"], "No operation is named 'gemm'. Choose from rmsnorm, add-rmsnorm,"),
        (["--only", "matmul", "--shapes", "decode"], "no decode shape"),
        (["--redraw", "missing.json"], "missing.json cannot be read"),
        ([], "needs an NVIDIA GPU"),
    ],
)
def test_bad_usage_is_named(bench, monkeypatch, capsys, arguments, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="2"):
        bench.command(*arguments)
    assert message in capsys.readouterr().err
