import asyncio
import json

import pytest
from typer.testing import CliRunner

from aegis.checks import CheckResult
from aegis.errors import BadInput, CannotCheck
from aegis.events import CancelRequested
from aegis.jetstream import connection as connecting
from aegis.jetstream.connection import Connection, Denied
from aegis.jetstream.log import JetStreamLog
from aegis.log import Record
from aegis.log.ids import CANCEL_ID, END_ID
from aegis.model import sha256
from aegis.views import RunRow
from aegis_cli.journals import recording
from aegis_cli.main import app
from aegis_fleet.facts import Facts
from aegis_gateway import messages
from local import SERVICES, Stack
from servers import settings_on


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


def test_a_cancelled_run_ends_and_its_work_stops():
    with pytest.raises(CannotCheck, match="was cancelled"), recording("cluster apply", "a") as journal:
        aegis("cancel", journal.run)
        assert [row["verdict"] for row in aegis("log", "list")] == ["inconclusive"]
        journal.step("drivers", "pass")
    assert aegis("log", "audit")[0]["intact"]


def test_on_nats_the_fleet_writes_only_its_own_events_and_the_served_attestor_seals_them(nats, tmp_path, monkeypatch):
    async def end_of(run):
        async with Connection.open(settings_on(nats, "fleet")) as connection, asyncio.timeout(120):
            log = JetStreamLog(connection)
            end = await anext(entry async for entry in log.follow(run) if entry.id == END_ID)
            monkeypatch.setattr(connecting, "REQUEST_SECONDS", 1.0)  # A denial shows only as a timeout.
            with pytest.raises(Denied):
                await log.append(Record.of(run, CANCEL_ID, CancelRequested(), None))
            return end.event

    with Stack(tmp_path, nats, "", without=set(SERVICES) - {"attestor"}):
        for name, value in nats.env("fleet").items():
            monkeypatch.setenv(name, value)
        with recording("node check", "a") as journal:
            journal.inspected("a", "no GPU", Facts())
            journal.finish("fail")
        assert asyncio.run(end_of(journal.run)).verdict == "defective"
