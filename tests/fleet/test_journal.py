import json

import pytest
from typer.testing import CliRunner

from aegis.checks import CheckResult
from aegis.errors import BadInput
from aegis.model import sha256
from aegis.views import RunRow
from aegis_cli.journals import recording
from aegis_cli.main import app
from aegis_fleet.facts import Facts
from aegis_gateway import messages


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / "home"))


def aegis(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_run_is_listed_sealed_and_moved_like_any_other(tmp_path, monkeypatch):
    with recording("node configure", "hosts.yaml") as journal:
        journal.inspected("a", "no GPU", Facts(hostname="a"))
        plan = journal.planned("one change", "the plan", approved=True)
        assert plan == sha256("the plan")
        journal.changed("a", "did it", plan)
        journal.step("modules", "pass")
        journal.checked("a", [CheckResult(check="modules", status="pass", evidence="all there")])
        assert journal.finish("pass") == 0
    (row,) = aegis("log", "list")
    assert (row["mode"], row["target"], row["verdict"]) == ("fleet", "node configure hosts.yaml", "healed")
    assert messages.row_from(messages.row_to(listed := RunRow(sequence=1, **row))) == listed
    assert [event["type"] for event in aegis("log", "show", journal.run)][-2:] == ["FleetFinished", "RunEnded"]
    (audit,) = aegis("log", "audit")
    assert (audit["runs"], audit["seals_verified"], audit["copies"], audit["unfinished"]) == (1, 1, 1, 0)
    (export := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, aegis("log", "export"))))
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / "other"))
    assert aegis("log", "import", export)[0]["runs"] == 1
    assert aegis("log", "list") == [row]


@pytest.mark.parametrize(
    ("error", "message", "exit_code"),
    [(BadInput("No such host."), "No such host.", 2), (KeyError("a token"), "Stopped by KeyError.", 3)],
)
def test_a_run_that_raises_is_inconclusive(error, message, exit_code):
    with pytest.raises(type(error)), recording("node check", "a") as journal:
        raise error
    *_, finished, ended = aegis("log", "show", journal.run)
    assert finished["body"] == {"verdict": "inconclusive", "message": message, "exit_code": exit_code}
    assert ended["body"]["verdict"] == "inconclusive"


def test_a_run_that_never_finishes_can_be_cancelled():
    with recording("cluster apply", "a") as journal:
        aegis("cancel", journal.run)
        assert [row["verdict"] for row in aegis("log", "list")] == ["inconclusive"]
    assert aegis("log", "audit")[0]["intact"]
