"""A process for each service, on real NATS and PostgreSQL."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from local import Nats, Stack, tool
from servers import aegis, interruptible, lines
from targets import CORPUS, DOUBLE, ROOT, UNMASKED_STORE, double, edited, slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres, device):
    folder, env = tmp_path_factory.mktemp("stack"), {"AEGIS_SANDBOX_WAIT_SECONDS": "2"}
    with Nats(folder) as nats:
        database = postgres.create_database("stack")
        with Stack(folder, nats, database, replicas={"red": 2}, env=env, device=device) as started:
            started.nats = nats
            yield started


@pytest.fixture
def remote(stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AEGIS_TOKEN", stack.token)
    return lambda *args, code=0: lines(aegis(*args, "--json", "--server", stack.server, code=code))


@pytest.mark.parametrize("step", [6, slow(1)])
def test_the_corpus_gives_its_known_verdicts(remote, step):
    """`test_corpus` holds the embedded mode to the same answers."""
    expected = dict(sorted(json.loads((CORPUS / "expected.json").read_text()).items())[2 % step :: step])
    targets = (CORPUS / "targets" / f"{name}.py" for name in expected)
    reports = {Path(report["target"]).stem: report for report in remote("check", *targets, code=1)}
    verdicts = {name: "defective" if entry["defective"] else "clean" for name, entry in expected.items()}
    assert {name: report["verdict"] for name, report in reports.items()} == verdicts
    assert all(f["kind"] in expected[name]["kinds"] for name, report in reports.items() for f in report["findings"])


def test_a_heal_takes_its_local_imports_along_and_comes_back_signed(stack, remote, tmp_path):
    head, _, kernels = edited(DOUBLE, UNMASKED_STORE).partition("@triton.jit")
    (tmp_path / "ops").mkdir()
    module = tmp_path / "ops" / "double.py"
    module.write_text(head.partition("DOMAIN")[0] + "@triton.jit" + kernels)
    (tmp_path / "target.py").write_text(head + "from ops.double import candidate\n")
    (report,) = remote("heal", "target.py", "--apply")
    assert (report["verdict"], report["findings"][0]["file"]) == ("healed", "ops/double.py")

    Path("key.pem").write_text(aegis("key", env={"AEGIS_HOME": str(stack.home("attestor"))}).stdout)
    aegis("verify", report["attestation"], "--key", "key.pem", module, report["patch"])
    assert remote("log", "replay", report["run"])[0]["same"]
    (found,) = remote("log", "audit", "--key", "key.pem", "--seals", stack.home("attestor") / "attestor" / "nats-seals")
    assert (found["intact"], found["seals_verified"]) == (True, found["runs"])


def test_grpcurl_alone_submits_and_watches(stack):
    def grpcurl(method, request):
        login = ("-H", f"authorization: Bearer {stack.token}")
        command = [tool("grpcurl"), "-plaintext", *login, "-d", "@", stack.server, f"aegis.v1.AegisService/{method}"]
        output = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True, check=True).stdout
        return json.loads("[" + output.replace("}\n{", "},{") + "]")

    (submitted,) = grpcurl("SubmitRun", {"files": [{"name": "double.py", "text": edited(DOUBLE, UNMASKED_STORE)}]})
    first, *_, last = grpcurl("WatchRun", submitted)
    assert (first["event"]["summary"], last["event"]["type"]) == ("check double.py", "RunEnded")
    assert [finding["kind"] for finding in json.loads(last["report_json"])["findings"]] == ["oob-write"]


def test_a_command_can_use_nats_with_no_gateway(stack, tmp_path):
    (report,) = lines(aegis("check", double(tmp_path), "--json", env=stack.nats.env("gateway")))
    assert report["verdict"] == "clean"


def test_a_package_that_the_sandbox_lacks_is_named(remote, tmp_path):
    (report,) = remote("check", double(tmp_path, ("DOMAIN =", "import flash_attn_9\nDOMAIN =")), code=2)
    assert "No module named 'flash_attn_9'. Install it where the sandbox runs" in report["message"]


def test_a_run_that_no_sandbox_can_take_fails_with_that_reason(remote, tmp_path):
    (report,) = remote("check", double(tmp_path), "--device", "cuda", "--arch", "sm_100", code=3)
    assert "No sandbox has an sm_100" in report["message"]


def test_ctrl_c_cancels_the_run_and_frees_the_sandbox(stack, remote, tmp_path):
    endless = double(tmp_path, ("    x = x.contiguous()", "    __import__('time').sleep(999)"), name="endless.py")
    with interruptible("check", endless, "--server", stack.server) as client:
        client.stderr.readline()
        client.send_signal(signal.SIGINT)
        assert "was cancelled" in client.stderr.read()
    (report,) = remote("report", remote("log", "list")[-1]["run"], code=3)
    assert (client.returncode, report["message"]) == (130, "The run was cancelled.")
    assert remote("check", double(tmp_path))[0]["verdict"] == "clean"


@pytest.mark.parametrize("nodes", [slow(1), 3])
def test_kills_lose_and_double_nothing(nodes):
    command = [
        sys.executable,
        ROOT / "benchmarks" / "chaos.py",
        "--kills",
        "8",
        "--nodes",
        str(nodes),
        "--seed",
        str(nodes),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["Every promise held."]), done.stdout + done.stderr
