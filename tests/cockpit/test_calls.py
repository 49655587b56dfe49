"""The cockpit's calls, over HTTP to a real `aegis ui`."""

import asyncio
import base64
import http.client
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from aegis.attestation import public_pem
from aegis.events import Attested
from aegis.log import latest
from aegis.store import embedded_store
from aegis_attestor.keys import signing_key
from aegis_gateway.web.guard import MAX_BODY_BYTES
from aegis_gateway.web.schema import openapi
from cockpit.rig import H100_RUN, Ui, beats
from commands import aegis
from local.host import LOOPBACK
from targets import DOUBLE, SMALL, edited

SLEEPER = f"{DOUBLE}\nimport time\ntime.sleep(600)\n"


def order(text=DOUBLE, name="double.py", **options):
    return {"mode": "check", "target": name, "files": {name: base64.b64encode(text.encode()).decode()}} | options


def records_of(home, run):
    with embedded_store(home) as store:
        return asyncio.run(store.log.read(run))


def statuses(trust):
    return {check["check"]: check["status"] for check in trust["checks"]}


@pytest.fixture(scope="module")
def client(ui):
    with ui.client() as opened:
        yield opened


def test_every_call_wants_the_token(ui, client, history):
    calls = [(method, path) for path, methods in openapi()["paths"].items() for method in methods]
    assert len(calls) > 15
    for method, path in calls:
        address = path.format(run=history.heal, sequence=1, name="fix.patch", lesson="0" * 12)
        for given in ("Bearer wrong", ui.token, f"Bearer {ui.token[:-1]}", b"Bearer \xff"):
            assert client.request(method, address, headers={"authorization": given}).status_code == 401
    assert stat.S_IMODE((ui.home / "cockpit/token").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ({"host": "[::1]:9000"}, 200),
        ({"host": "cockpit.test", "origin": "https://cockpit.test"}, 200),
        ({"host": "other.test"}, 421),
        ({"host": "localhost.other.test"}, 421),
        ({"host": f"{LOOPBACK}@other.test"}, 421),
        ({"origin": "http://other.test"}, 403),
        ({"origin": f"http://{LOOPBACK}:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_must_be_the_cockpits_own(client, headers, status):
    answers = [client.get(path, headers=headers) for path in ("/", "/api/runs")]
    assert [answer.status_code for answer in answers] == [status, status]
    assert all("default-src 'none'" in answer.headers["content-security-policy"] for answer in answers)


def test_a_body_that_is_too_large_is_refused_unread(ui, client):
    with closing(http.client.HTTPConnection(LOOPBACK, ui.port)) as connection:
        connection.request("POST", "/api/runs", headers={**client.headers, "content-length": MAX_BODY_BYTES + 1})
        assert connection.getresponse().status == 413
    assert client.post("/api/runs", content=iter([b"{}"])).status_code == 411


@pytest.mark.parametrize(
    ("sent", "status", "words"),
    [
        (order(mode="fleet"), 400, "Cannot use that mode"),
        (order(workload="train.yaml"), 400, "Cannot use that workload"),
        (order(files={"double.py": "not base64"}), 400, "are not base64"),
        (order(name="../double.py"), 400, "a plain path"),
        (order(target="other.py"), 400, "must be one of the files"),
        (order("#" * (2**20 + 1)), 413, "over 1 MiB"),
        (order(arch="sm_20"), 400, "Unknown GPU architecture"),
        (order(budget_seconds=0), 400, "must be more than 0"),
        (order(trials=5), 400, "Only a tune"),
        (order(mode="heal", dry_run=True), 400, "needs a repository"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_order_is_explained_and_starts_nothing(client, sent, status, words):
    before, answer = client.get("/api/runs").json()["total"], client.post("/api/runs", json=sent)
    assert (answer.status_code, client.get("/api/runs").json()["total"]) == (status, before)
    assert words in answer.json()["message"]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/runs/nothing", 404, "There is no run 'nothing'"),
        ("/api/runs/nothing/events", 404, "There is no run 'nothing'"),
        ("/api/runs/No.Such", 400, "Cannot use that run"),
        ("/api/runs/{heal}?until=-1", 400, "Cannot use that until"),
        ("/api/runs/{heal}/events/1", 404, "no event at sequence 1"),
        ("/api/runs/{heal}/files/secret", 404, "It has: "),
        ("/api/runs?limit=501", 400, "Cannot use that limit"),
        (f"/api/lessons?words={'a' * 1001}", 400, "Cannot search by that words"),
        ("/api/nothing", 404, "Not Found"),
        ("/assets/%2e%2e/%2e%2e/desk.py", 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_address_is_explained(client, history, path, status, words):
    answer = client.get(path.format(heal=history.heal))
    assert answer.status_code == status
    assert words in answer.json()["message"]


def test_a_stream_resumes_after_any_event(client, history):
    records = records_of(history.home, history.heal)
    for count, record in enumerate(records, 1):
        resumed = [beat["id"] for beat in beats(client, history.heal, record.sequence)]
        assert resumed == [later.id for later in records[count:]]


def test_the_fleet_has_the_latest_word_on_each_node_and_what_blocks_the_cluster(client, history):
    fleet = client.get("/api/fleet").json()
    gates = {node["name"]: (node["gate"], node["run"] == history.nodes) for node in fleet["nodes"]}
    assert gates == {"gpu-01": ("pass", False), "gpu-02": ("fail", True), "gpu-03": ("pass", False)}
    steps = fleet["bring_up"]["steps"]
    assert [step["blocked_by"] for step in steps] == [None] * 4 + ["resources"] * 4
    assert any(action.startswith("apply Job") for action in steps[-1]["actions"])
    assert client.get(f"/api/runs/{history.cluster}/fleet").json()["bring_up"] == fleet["bring_up"]


def test_the_h100s_roll_accounts_for_every_program_on_every_sm(client):
    die = client.get(f"/api/runs/{H100_RUN}/die").json()["shown"]
    programs = [sm["programs"] for sm in die["roll"]["sms"]]
    assert (len(programs), min(programs), [sum(programs), 1, 1]) == (132, 1, die["offenders"]["grid"])


def test_a_search_claims_no_gain_before_its_run_has_ended(client, history):
    records = records_of(history.home, history.tune)
    early, whole = (client.get(f"/api/runs/{history.tune}/tuning?until={r.sequence}").json() for r in records[-2:])
    assert (early["tuning"], early["confirmation"], early["trials"]) == (None, [], whole["trials"])
    assert whole["tuning"]["gain"]["value"] == pytest.approx(2.5, rel=0.01)


def test_a_search_names_the_gpu_of_its_brief_and_none_on_the_cpu(client, history):
    named = [client.get(f"/api/runs/{run}/tuning").json()["gpu"] for run in (H100_RUN, history.heal)]
    assert named == ["NVIDIA H100 80GB HBM3", None]


def test_trust_takes_a_known_key_and_an_unchanged_log(client, history, tmp_path):
    imported = statuses(client.get(f"/api/runs/{history.tune}/trust").json())
    assert [check for check, status in imported.items() if status != "pass"] == ["seal", "signature"]

    home = shutil.copytree(history.home, tmp_path / "home")
    theirs = latest(records_of(home, history.tune), Attested).public_key
    (keys := tmp_path / "keys.pem").write_text(public_pem(signing_key(tmp_path).public_key()) + theirs)
    with closing(sqlite3.connect(home / "events.sqlite")) as log, log:
        log.execute("DROP TRIGGER no_update")
        log.execute("UPDATE events SET body = replace(body, 'tested', 'proved') WHERE run = ?", [history.heal])
    with Ui(home, {"AEGIS_TRUSTED_KEYS": str(keys)}) as ui, ui.client() as other:
        assert set(statuses(other.get(f"/api/runs/{history.tune}/trust").json()).values()) == {"pass"}
        changed = other.get(f"/api/runs/{history.heal}/trust").json()
        assert (statuses(changed), changed["claims"], changed["files"]) == ({"events": "fail"}, None, [])
        assert "Damage" in {beat["type"] for beat in beats(other, history.heal)}
        for path in ("", "/files/fix.patch"):
            assert "was changed after it was written" in other.get(f"/api/runs/{history.heal}{path}").json()["message"]


def test_runs_take_turns_and_a_waiting_one_is_cancelled_at_once(client):
    first, second, third = (client.post("/api/runs", json=order(SLEEPER)).json() for _ in range(3))
    assert client.post(f"/api/runs/{second}/cancel").json() is True
    assert [beat["type"] for beat in beats(client, second)] == ["RunRequested", "CancelRequested", "RunEnded"]
    assert client.post(f"/api/runs/{second}/cancel").json() is False
    assert client.get(f"/api/runs/{first}").json()["verdict"] is None
    client.post(f"/api/runs/{first}/cancel")
    assert any(beat["type"] == "JobRequested" for beat in beats(client, third))
    client.post(f"/api/runs/{third}/cancel")


def test_a_run_that_cannot_begin_says_why_in_the_log(tmp_path):
    with Ui(tmp_path / "home", {"AEGIS_MODEL_TOKENS": "many"}) as ui, ui.client() as client:
        run = client.post("/api/runs", json=order(edited(DOUBLE, SMALL))).json()
        assert [beat["type"] for beat in beats(client, run)] == ["RunRequested", "StepFailed", "RunEnded"]
        overview = client.get(f"/api/runs/{run}").json()
        with client.stream("GET", "/api/changes") as changes:
            lines = changes.iter_lines()
            assert next(lines) == "data: 3"
            assert ui.stop() == 0
            assert list(lines) == ["id: 3", ""]  # which raises unless the stream was ended cleanly
    assert overview["verdict"] == "inconclusive"
    assert "AEGIS_MODEL_TOKENS" in overview["message"]
    assert "Traceback" not in ui.log.read_text()


@pytest.mark.parametrize(
    ("listen", "env", "words"),
    [
        ("7412", {}, "must be HOST:PORT"),
        ("{taken}", {}, "it is in use"),
        ("{taken}", {"AEGIS_TOKEN": "short"}, "AEGIS_TOKEN must be"),
        ("{taken}", {"AEGIS_COCKPIT_HOSTS": "https://cockpit.test"}, "no scheme, port or wildcard"),
        ("{taken}", {"AEGIS_TRUSTED_KEYS": "missing.pem"}, "AEGIS_TRUSTED_KEYS cannot be used"),
        ("{taken}", {"AEGIS_TLS_CERT": "cert.pem"}, "TLS needs both"),
    ],
)
def test_the_command_explains_what_keeps_it_from_starting(ui, tmp_path, monkeypatch, listen, env, words):
    for name, value in (env | {"AEGIS_HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    done = aegis("ui", "--no-open", "--listen", listen.format(taken=f"{LOOPBACK}:{ui.port}"), as_json=False)
    assert done.code == 2
    assert words in done.errors
