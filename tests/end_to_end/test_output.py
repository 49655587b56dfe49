"""What a person sees and finds afterwards: the terminal, the output folder, and the pointers out of a dead end."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import servers
from aegis.addresses import Address
from aegis.attestation.predicate import own_version
from aegis.errors import BadInput
from aegis.report import Report
from aegis_cli import out_folder, terminal
from aegis_cli.discovery import targets_in
from aegis_cli.patch_rendering import folded
from aegis_cli.rendering import tally
from commands import aegis
from targets import DOUBLE, UNMASKED_STORE, double


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_terminal_breaks_prose_between_words_and_leaves_commands_whole(monkeypatch):
    words = "one two three four five six seven"
    lines = [terminal.field("fault", words), terminal.verbatim(terminal.field("signed", words))]
    monkeypatch.setenv("COLUMNS", "32")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    assert terminal.page(lines).plain.splitlines() == [f"  fault      {words}", f"  signed     {words}"]
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    assert terminal.page(lines).plain.splitlines() == [
        "  fault      one two three four",
        "             five six seven",
        f"  signed     {words}",
    ]


def test_several_targets_end_with_those_that_need_attention():
    ends = {"a": ("clean", 0), "b": ("defective", 1), "c": ("defective", 0), "d": ("clean", 0)}
    reports = [Report(run="r", target=name, verdict=verdict, exit_code=code) for name, (verdict, code) in ends.items()]
    assert tally(reports).plain == "\n4 targets: 2 clean, 1 defective, 1 accepted\n  defective    b"


def test_a_drafted_pull_request_is_shown_without_its_envelope():
    shown = folded("Words.\n\n<details><summary>attestation.json</summary>\n\nZXlK\n\n</details>")
    assert shown.startswith("Words.") and "ZXlK" not in shown and "pull-request.md" in shown


def test_reproducers_stay_out_of_git_and_of_the_projects_own_tests(tmp_path):
    def collected(*paths):
        command = [sys.executable, "-m", "pytest", "-p", "aegis_cli.suite.plugin", "-q", "--collect-only", *paths]
        return subprocess.run([*command, "--disable-plugin-autoload"], capture_output=True, text=True).stdout

    out_folder.make(tmp_path)
    out_folder.make(out := tmp_path / "out")
    (out / "run").mkdir()
    (out / "run" / "test_fault.py").write_text("def test_fault(): assert False")
    assert "no tests collected" in collected()
    assert "1 test collected" in collected("out/run")
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "status", "--short"]) == b""
    assert not (tmp_path / ".gitignore").exists()


def test_a_folder_passes_over_no_target_for_how_it_was_saved(tmp_path):
    (tmp_path / "cr.py").write_bytes(DOUBLE.replace("\n", "\r").encode())
    (tmp_path / "pair.py").write_bytes("class ModelNew: ...".encode("utf-8-sig"))
    (tmp_path / "wide.py").write_bytes(DOUBLE.encode("utf-16"))
    assert [path.name for path in targets_in(tmp_path)] == ["cr.py", "pair.py", "wide.py"]


def test_a_function_in_place_of_a_target_is_pointed_to_init():
    with pytest.raises(BadInput, match=r"aegis init ops\.norm:rms"):
        list(targets_in(Path("ops.norm:rms")))


def test_a_workload_in_place_of_a_target_is_pointed_to_its_flag():
    done = aegis("tune", "train.yaml")
    assert done.code == 2 and "--workload" in done.errors


def test_files_that_could_not_be_written_are_had_without_another_run(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / ".home"))
    target = double(tmp_path, UNMASKED_STORE)
    refusal = servers.aegis("check", target, "--out", target, code=2).stderr
    (command,) = re.findall(r"`aegis (.*)`", refusal)
    assert aegis(*command.split()).code == 1 and list(Path("DIR").glob("*/test_*.py"))


def test_a_run_without_a_target_says_why_it_has_no_report(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / ".home"))
    Path("empty.log").touch()
    assert "or a workload, so it has no report" in aegis("report", aegis("nccl", "empty.log").lines[0]["run"]).errors


def test_a_bad_key_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / ".home"))
    Path("good.pem").write_text(aegis("key", as_json=False).output)
    Path("bad.pem").write_text("-----BEGIN PUBLIC KEY-----")
    assert aegis("log", "audit", "--key", "good.pem", "--key", "bad.pem").errors.startswith("bad.pem: This is not")
    monkeypatch.setenv("AEGIS_TRUSTED_KEYS", "bad.pem")
    assert aegis("ui", "--no-open", as_json=False).errors.startswith("AEGIS_TRUSTED_KEYS cannot be used")


def test_a_port_that_is_kept_for_root_is_named_as_a_cause():
    assert ["root" in Address("127.0.0.1", port).why_unusable for port in (0, 443, 1024)] == [False, True, False]


def test_a_complaint_beside_json_names_its_file_once(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / ".home"))
    Path("t.py").write_text("def")
    assert aegis("check", "t.py").errors.startswith("aegis: t.py:1: syntax error")


def test_the_version_is_printed():
    done = aegis("--version", as_json=False)
    assert (done.code, done.output) == (0, f"aegis {own_version()['aegis']}\n")


@pytest.mark.parametrize("moment", ["ctrl_c()", "Finalised()", "type('Made', (), {'field': Named()})"])
def test_ctrl_c_during_the_first_imports_is_obeyed_and_leaves_no_traceback(moment):
    code = f"""
import runpy, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def ctrl_c(*_): signal.raise_signal(signal.SIGINT)
class Finalised: __del__ = ctrl_c
class Named: __set_name__ = ctrl_c
def importing(event, args):
    if event == "import" and args[0] == "typer":
        {moment}
        time.sleep(10)
sys.addaudithook(importing)
runpy.run_module("aegis_cli", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_locale_without_accents_still_gets_the_result(tmp_path, flags):
    Path("t.py").write_text("raise ValueError('± café')", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "AEGIS_HOME": str(tmp_path / ".home")}
    assert "± café" in servers.aegis("check", "t.py", *flags, env=ascii_only, code=2).stdout
