"""`aegis doctor`, on this machine and with one thing at a time taken away."""

from importlib import metadata

import pytest

from aegis_cli import doctor
from commands import aegis


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / "home"))


def examined():
    done = aegis("doctor")
    return done.code, {note["need"]: (note["status"], note["message"]) for note in done.lines[0]["needs"]}


def test_a_kernel_is_tried_and_what_is_optional_does_not_fail_the_command(device, monkeypatch):
    monkeypatch.setenv("AEGIS_GITHUB_TOKEN", "a-secret-token")
    code, notes = examined()
    assert code == 0
    assert {notes[need][0] for need in ("packages", "log", "sandbox", "CPU checks", "pull requests")} == {"ok"}
    assert device == "cpu" or notes["GPU checks"][0] == "ok"
    assert notes["models"][0] == "absent" and "AEGIS_MODEL_URL" in notes["models"][1]
    assert "a-secret-token" not in str(notes)


def test_each_broken_need_is_named_with_its_remedy(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("a file")
    monkeypatch.setenv("AEGIS_SIGNING_KEY", "no key")
    monkeypatch.setattr(doctor, "_TRIAL", doctor._TRIAL.replace("* 2, lanes < n)", "* 3, lanes < n)"))
    code, notes = examined()
    broken = {need: message for need, (status, message) in notes.items() if status == "broken"}
    assert code == 3
    assert "Set AEGIS_HOME" in broken["log"] and "openssl genpkey" in broken["signing key"]
    assert "wrong-result" in broken["CPU checks"]


def test_missing_and_outdated_packages_make_one_command(monkeypatch):
    monkeypatch.setattr(metadata, "requires", lambda _: ["torch>=99", "not-installed", "rich", "tool; extra == 'dev'"])
    code, notes = examined()
    assert code == 3 and notes["packages"][1].endswith("pip install 'torch>=99' not-installed")
