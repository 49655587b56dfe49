import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from cockpit.rig import beats, client_of, closed_doors
from local import SERVICES, Process, free_port
from local.access import check_free
from local.host import LOOPBACK, ROOT, LocalError, fetch
from models.scripted import KEY, Reply, Scripted


def processes_marked(variable):
    """Found by what they inherited, so an orphan is found too."""
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if variable.encode() in (folder / "environ").read_bytes().split(b"\0"):
                found.add(int(folder.name))
    return found


@pytest.fixture
def tavily():
    with Scripted() as server:
        server.replies = {None: [Reply({"results": [{"url": "https://docs.example/ptx", "content": "A note."}]})]}
        yield server


def test_an_address_that_cannot_be_had_is_refused_before_anything_starts():
    with socket.create_server((LOOPBACK, 0)) as taken, pytest.raises(LocalError, match=r"in use.*--cockpit"):
        check_free(f"{LOOPBACK}:{taken.getsockname()[1]}", "--cockpit")
    with pytest.raises(LocalError, match="--listen must be HOST:PORT"):
        check_free("8000", "--listen")


def test_a_failure_is_shown_without_that_of_an_earlier_start(tmp_path):
    (log := tmp_path / "a.log").write_text("earlier\n")
    with pytest.raises(LocalError, match=r"a\.log:\nnow$"):
        Process(["echo", "now"], log, ready=lambda: False).start()


def test_make_up_serves_a_check_with_only_the_keys_allowed_and_leaves_no_process(tavily, tmp_path):
    folder, server, log = tmp_path / "stack", f"{LOOPBACK}:{free_port()}", tmp_path / "up.log"
    command = [sys.executable, "-m", "local", folder, "--listen", server, "--device", "cpu", "--allow", "research"]
    command += ["--allow", "pull-requests", "--cockpit", cockpit := f"{LOOPBACK}:{free_port()}"]
    # Every process inherits LD_LIBRARY_PATH, those in the jail included, so an empty folder on it marks them all.
    libraries = os.pathsep.join(filter(None, (os.environ.get("LD_LIBRARY_PATH"), str(tmp_path / "mark"))))
    mark = f"LD_LIBRARY_PATH={libraries}"
    sources = os.pathsep.join(filter(None, (str(ROOT / "deploy"), os.environ.get("PYTHONPATH"))))
    env = {"PYTHONPATH": sources, "LD_LIBRARY_PATH": libraries}
    env |= closed_doors() | {"AEGIS_GITHUB_TOKEN": f"{KEY}-code-host"}
    env |= {"TAVILY_API_KEY": KEY, "AEGIS_TAVILY_URL": tavily.url, "AEGIS_MODEL_KEY": f"{KEY}-model"}
    with Process(command, log, env, ready=lambda: f"listening on {server}" in log.read_text()) as up:
        second = subprocess.run(command, env=up.env, capture_output=True, text=True, timeout=60)
        check = subprocess.run(
            [sys.executable, "-m", "aegis_cli", "check", ROOT / "kernels/examples/scale_shift.py", "--json",
             "--server", server, "--out", tmp_path / "out"],
            env=os.environ | {"AEGIS_TOKEN": (folder / "secrets/token").read_text().strip()},
            capture_output=True, text=True, timeout=300,
        )  # fmt: skip
        with client_of(f"http://{cockpit}", (folder / "secrets/token").read_text().strip()) as client:
            listed = client.get("/api/runs", params={"words": "SCALE_shift", "verdict": "defective", "mode": "check"})
            streamed = [beat["type"] for beat in beats(client, json.loads(check.stdout)["run"])]
            checks = client.get(f"/api/runs/{json.loads(check.stdout)['run']}/trust").json()["checks"]
        audit = subprocess.run(
            ["sh", "-c", '. "$1" && "$0" -m aegis_cli log audit --json', sys.executable, folder / "secrets/admin.sh"],
            capture_output=True, text=True, timeout=60,
        )  # fmt: skip
        monitors = [group["targets"][0] for group in json.loads((folder / "monitors.json").read_text())]
        ready = [fetch(int(address.partition(":")[2]), "/readyz") for address in monitors]
        running = processes_marked(mark)
        searchers, askers = (processes_marked(f"{n}={env[n]}") & running for n in ("TAVILY_API_KEY", "AEGIS_MODEL_KEY"))
        holders = [Path(f"/proc/{pid}/cmdline").read_text().split("\0")[4] for pid in searchers - {up.pid}]
        code = up.stop()
    assert second.returncode == 1
    assert "already running" in second.stderr
    assert check.returncode == 1, check.stderr
    assert "oob-write" in {finding["kind"] for finding in json.loads(check.stdout)["findings"]}
    assert json.loads(check.stdout)["advice"]["sources"] == ["https://docs.example/ptx"]
    assert [row["run"] for row in listed.json()["rows"]] == [json.loads(check.stdout)["run"]]
    assert (streamed[0], streamed[-1]) == ("RunRequested", "RunEnded")
    assert {each["check"]: each["status"] for each in checks} == {"events": "pass", "seal": "pass"}
    assert (holders, askers) == (["oracle"], {up.pid})
    assert [json.loads(audit.stdout)[count] for count in ("seals_verified", "copies")] == [1, 1]
    assert ready == [b"ok\n"] * len(SERVICES)
    assert code == 0, log.read_text()
    assert len(running) > len(SERVICES)
    assert processes_marked(mark) == set()
    assert not (folder / "postgres/postmaster.pid").exists()
