"""Replaying a real heal, with the services as they are and with a decision changed."""

import asyncio
import json

import pytest

from aegis.events import HealAbandoned
from aegis.runtime import Service
from aegis.runtime.replay import replay
from aegis.settings import Settings
from aegis.store import embedded_store
from aegis_attestor.service import Attestor
from aegis_blue import service as blue
from aegis_cli.backends import with_backend
from aegis_cli.scrutiny import replay_run
from aegis_oracle import service as oracle
from aegis_red import service as red
from aegis_verifier import gate
from aegis_verifier import service as verifier
from servers import aegis, lines
from targets import UNMASKED_STORE, double


@pytest.fixture(scope="module")
def healed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("healed")
    env = {"AEGIS_HOME": str(folder / "home")}
    target = double(folder, UNMASKED_STORE)
    (report,) = lines(aegis("heal", target, "--json", "--device", "cpu", "--out", folder, env=env))
    target.unlink()
    return folder / "home", report["run"]


@pytest.fixture
def rerun(healed, tmp_path):
    home, run = healed
    with embedded_store(home) as store:
        records = asyncio.run(store.log.read(run))

        def go(events=None, blue_service=None):
            services = [oracle.service(), red.service(), blue_service or blue.service(), verifier.service()]
            return asyncio.run(
                replay(records[:events], store.blobs, [*services, Attestor(Settings(home=tmp_path)).service()])
            )

        go.records = records
        yield go


def test_every_decision_comes_out_the_same_and_nothing_is_stored(healed, rerun):
    home, run = healed
    before = sorted(home.glob("*/**/*")), (home / "events.sqlite").read_bytes()
    (found,) = lines(aegis("log", "replay", run[:5], "--json", env={"AEGIS_HOME": str(home)}))
    decided = [r for r in rerun.records if r.author not in ("gateway", "sandbox", "knowledge") and r.topic != "effect"]
    assert found == {"run": run, "same": True, "decisions": len(decided), "cut_short": 0, "differences": []}
    assert (sorted(home.glob("*/**/*")), (home / "events.sqlite").read_bytes()) == before


def test_a_run_cut_off_anywhere_shows_no_difference(rerun):
    for events in range(1, len(rerun.records), 3):
        found = rerun(events)
        assert (found.differences, found.cut_short) == ([], 1)


def test_a_changed_request_is_shown_with_its_step(healed, monkeypatch, capsys):
    monkeypatch.setenv("AEGIS_HOME", str(healed[0]))
    monkeypatch.setattr(gate, "FRESH_CASES", 499)
    assert with_backend(None, lambda backend: replay_run(backend, healed[1], as_json=True)) == 1
    (difference,) = json.loads(capsys.readouterr().out)["differences"]
    assert (difference["service"], difference["step"].startswith("499 fresh cases")) == ("verifier", True)
    assert "recorded nothing, and now makes JobRequested" in difference["details"]


def test_a_changed_job_is_shown_by_what_is_in_it(rerun, monkeypatch):
    plan = red.plan
    monkeypatch.setattr(red, "plan", lambda *args: [case.but(seed=case.seed + 1) for case in plan(*args)])
    (difference,) = rerun().differences
    assert difference.service == "red"
    assert any(detail.startswith("JobRequested.job.cases[0].seed: recorded") for detail in difference.details)


def test_a_handler_that_now_skips_its_work_differs(rerun):
    async def give_up(run, event):
        return HealAbandoned(reason="no")

    (difference,) = rerun(blue_service=Service("blue", dict.fromkeys(blue.service().handlers, give_up))).differences
    assert difference.details[0].startswith("it no longer makes the JobRequested")
