"""Models in real runs, with the real sandbox and the real gate."""

import json
import subprocess
import sys

from aegis_cli.advising import advice_fields
from models.scripted import KEY, Reply, failed, said
from servers import aegis, lines
from targets import SMALL, UNMASKED_STORE, double, line_of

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


def test_nothing_is_called_until_a_model_is_named_and_it_is_then_told_the_lessons(
    api, configure, run, tmp_path, monkeypatch
):
    for name, value in {"AEGIS_TAVILY_URL": api.url, "OPENAI_BASE_URL": api.url, "OPENAI_API_KEY": KEY}.items():
        monkeypatch.setenv(name, value)
    target, api.replies = double(tmp_path, SMALL, UNMASKED_STORE), {"small": [said(NOTHING)]}
    alone = run("check", target).report
    assert (alone.verdict, alone.advice, api.requests) == ("defective", None, [])
    configure()
    assert run("check", target).report.verdict == "defective"
    assert ["in earlier runs\n- n=1" in request.text for request in api.posts] == [True]
