"""Models in real runs, with the real sandbox and the real gate."""

import json
import subprocess
import sys

import pytest

from aegis.advice import exchanges
from aegis.events import PatchProposed, PatchRejected
from aegis_blue import model_turns
from aegis_cli.advising import advice_fields
from local import Process, free_port, tool
from local.host import LOOPBACK, fetch
from models.scripted import KEY, Reply, failed, said
from servers import aegis, lines
from targets import ROOT, SMALL, UNMASKED_STORE, double, line_of

MODEL = ROOT / ".venv" / "models" / "smollm2-135m-instruct.gguf"
# It skips a block that starts with zero, which is right only if the whole block is zero.
SHORTCUT = "    if tl.load(x_ptr + tl.program_id(0) * BLOCK) == 0: x = x * 0"
NOTHING = {"suspicions": "", "cases": [], "generators": []}


def replacing(line, text, summary="Mends it."):
    edit = {"file": "double.py", "first_line": line, "last_line": line, "text": text}
    return said({"edits": [edit], "summary": summary})


def test_a_model_finds_and_mends_what_the_rules_cannot(api, configure, tmp_path, device, monkeypatch):
    target = double(
        tmp_path,
        ("range(1, 1025)}", 'range(1, 129)}\nLAYOUTS = ("contiguous",)'),
        ("    tl.store(", f"{SHORTCUT}\n    tl.store("),
    )
    original, line = target.read_text(), line_of(target, SHORTCUT)
    mixed = {"dims": [], "layouts": [], "values": ["zeros"], "values_at": ["x[0]", "x[40:50]"], "draws": 2}
    api.replies = {
        None: [Reply({"results": [{"url": "https://docs.example/ptx", "content": "A note."}]})],
        "small": [replacing(line, "    import os")],
        "big": [said(NOTHING | {"generators": [mixed]}), replacing(line, "", "[bold]Drops[/] it.")],
    }
    configure("small,big", prices="1/3,1/3")
    env = {"AEGIS_HOME": str(tmp_path / "home"), "TAVILY_API_KEY": KEY, "AEGIS_TAVILY_URL": api.url}
    (report,) = lines(aegis("heal", target, "--json", "--device", device, "--out", tmp_path / "out", env=env))

    (finding,) = report["findings"]
    assert (report["verdict"], finding["kind"]) == ("healed", "wrong-result")
    assert (finding["dims"], finding["values"], finding["values_at"]) == ({"n": 2}, "zeros", ["x[0]"])
    assert report["advice"] == {
        "sources": ["https://docs.example/ptx"],
        "models": [
            {"model": "big", "questions": 2, "answers": 2, "tokens": 240, "dollars": 0.00032},
            {"model": "small", "questions": 1, "answers": 1, "tokens": 120, "dollars": 0.00016},
        ],
        "patch_by": "big",
        "problems": [],
    }
    searches, (red, _, blue) = api.posts[:2], api.posts[2:]
    assert all("A note." in request.text and SHORTCUT in request.text for request in (red, blue))
    assert "rejected it at its parse stage" in blue.text
    assert "x_ptr" not in repr(searches)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert target.read_text() == original

    reproduced = subprocess.run([sys.executable, "-m", "pytest", finding["reproducer"]], capture_output=True, text=True)
    assert "AssertionError: wrong-result" in reproduced.stdout

    api.requests.clear()
    monkeypatch.setenv("AEGIS_MODEL_NAMES", "other")
    assert json.loads(aegis("log", "replay", report["run"], "--json", env=env).stdout)["same"]
    shown = aegis("report", report["run"], "--out", tmp_path / "out", env=env).stdout
    assert "[bold]Drops[/] it." in shown
    assert "the patch is by big" in shown
    assert api.requests == []


def test_an_outage_is_reported_and_the_verdict_stands(api, configure, run, tmp_path, monkeypatch):
    api.replies = {None: [Reply({}, 432)], "small": [failed(503)]}
    configure()
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    monkeypatch.setenv("AEGIS_TAVILY_URL", api.url)
    report = run("check", double(tmp_path, SMALL)).report
    assert (report.verdict, report.unchecked, report.properties["in-bounds"]) == ("clean", (), "proved")
    assert [words for label, words in advice_fields(report.advice) if label == "no advice"] == [
        "Tavily refused, as it does past a plan's limit",
        f"small: {api.url.removeprefix('http://')} answered HTTP 503 (no), 4 times",
    ]


def test_red_s_model_is_told_what_broke_the_target_before(api, configure, run, tmp_path):
    api.replies = {"small": [said(NOTHING)]}
    configure()
    target = double(tmp_path, SMALL, UNMASKED_STORE)
    assert [run("check", target).report.verdict for _ in range(2)] == ["defective"] * 2
    assert ["in earlier runs\n- n=1" in request.text for request in api.posts] == [False, True]


@pytest.fixture
def llama(tmp_path):
    assert MODEL.is_file(), "`make test` fetches the model"
    port = free_port()
    command = [tool("llama-server"), "--model", MODEL, "--alias", "SmolLM2", "--host", LOOPBACK, "--port", port]
    command += ["--temp", 0, "--threads", 1, "--poll", 0, "--parallel", 1, "--ctx-size", 4096, "--no-warmup"]
    # It would ramble on, so it is discouraged from `},` and ` },`, and encouraged to end a string with `."` or `.",`.
    command += [word for bias in ("6663-99", "7950-99", "1270+6", "14069+6") for word in ("--logit-bias", bias)]
    one_thread = {"MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with Process(command, tmp_path / "llama.log", one_thread, ready=lambda: fetch(port, "/health") is not None):
        yield f"http://{LOOPBACK}:{port}/v1"


def test_the_gate_rejects_a_small_model_s_nonsense(llama, configure, run, tmp_path, monkeypatch):
    monkeypatch.setattr(model_turns, "JOINT_TURNS", 1)
    configure("smollm2", url=llama, key="", reply_tokens=128)
    finished = run("heal", double(tmp_path, SMALL, ("x * 2, mask", "x * x, mask")))
    events = [record.event for record in finished.records]
    proposed = [event for event in events if isinstance(event, PatchProposed)]
    print(
        *exchanges(finished.records), [e.answer for e in exchanges(finished.records)], finished.report.message, sep="\n"
    )
    assert {proposal.author for proposal in proposed} == {"smollm2"}, finished.report.message
    assert [event.proposal for event in events if isinstance(event, PatchRejected)] == proposed
    assert (finished.report.verdict, finished.report.patch, len(finished.report.findings)) == ("defective", None, 1)
    assert {exchange.trouble for exchange in exchanges(finished.records)} <= {None, "truncated"}
