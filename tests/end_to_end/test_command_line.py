"""The commands as a user runs them."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from servers import aegis, interruptible, lines
from targets import DOUBLE, UNMASKED_STORE, double, edited


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / ".home"))


def pytest_on(path):
    return subprocess.run([sys.executable, "-m", "pytest", "-q", path], capture_output=True, text=True)


def test_from_a_defect_to_a_verified_attestation(tmp_path):
    folder = tmp_path / "my kernels é"
    folder.mkdir()
    target = folder / "doublé.py"
    saved = b"\xef\xbb\xbf# caf\xc3\xa9\r\n" + edited(DOUBLE, UNMASKED_STORE).replace("\n", "\r\n").encode()
    target.write_bytes(saved)

    (report,) = lines(aegis("heal", target, "--json", "--device", "cpu"))
    (finding,) = report["findings"]
    assert (report["verdict"], report["benchmark"], report["unchecked"]) == ("healed", None, [])
    assert {key: finding[key] for key in ("kind", "file", "dims", "layout", "values", "evidence", "signature")} == {
        "kind": "oob-write",
        "file": "doublé.py",
        "dims": {"n": 1},
        "layout": "contiguous",
        "values": "as-given",
        "evidence": "cpu",
        "signature": "SIGSEGV (exit 139)",
    }
    assert finding["nearest_passing"]["dims"] == {"n": 64}
    assert target.read_bytes() == saved
    assert "AssertionError: oob-write at doublé.py" in pytest_on(finding["reproducer"]).stdout

    subprocess.run(["git", "apply", report["patch"]], cwd=folder, check=True)
    assert target.read_bytes() == saved.replace(b"x * 2)", b"x * 2, mask=mask)")
    assert "1 passed" in pytest_on(finding["reproducer"]).stdout

    Path("key.pem").write_text(aegis("key").stdout)
    verify = ("verify", report["attestation"], "--key", "key.pem")
    evidence = Path(report["attestation"]).with_name("evidence.json")
    (verified,) = lines(aegis(*verify, target, report["patch"], evidence, "--json"))
    assert list(verified["files"].values()) == ["patched/doublé.py", "fix.patch", "evidence.json"]
    events = {event["id"]: event["digest"] for event in lines(aegis("log", "show", report["run"][:6], "--json"))}
    ancestors = verified["statement"]["predicate"]["events"]
    assert [ancestors[0]["type"], ancestors[-1]["type"]] == ["RunRequested", "PatchVerified"]
    assert all(events[ancestor["id"]] == ancestor["sha256"] for ancestor in ancestors)

    target.write_bytes(target.read_bytes() + b"#")
    assert "doublé.py" in aegis(*verify, target, code=1).stderr


def test_apply_patches_the_local_module_that_holds_the_kernel(tmp_path):
    head, _, kernels = edited(DOUBLE, UNMASKED_STORE).partition("@triton.jit")
    module = tmp_path / "ops.py"
    module.write_text(head.partition("DOMAIN")[0] + "@triton.jit" + kernels)
    module.chmod(0o754)
    (tmp_path / "target.py").write_text(head + "from ops import candidate\n")
    output = aegis("heal", "target.py", "--apply", "--device", "cpu").stdout
    assert "HEALED" in output
    assert "oob-write at ops.py" in output
    assert ("x * 2, mask=mask)" in module.read_text(), module.stat().st_mode & 0o777) == (True, 0o754)


def test_a_folder_gives_a_line_for_each_target_and_a_defect_decides_the_exit_code(tmp_path):
    double(tmp_path, name="a.py")
    double(tmp_path, ("def inputs(", "def inputs(("), name="b.py")
    double(tmp_path, UNMASKED_STORE, name="c.py")
    (tmp_path / "helper.py").write_text("SCALE = 2\n")
    reports = lines(aegis("check", ".", "--json", "--device", "cpu", code=1))
    assert [(r["target"], r["verdict"]) for r in reports] == [
        ("a.py", "clean"),
        ("b.py", "inconclusive"),
        ("c.py", "defective"),
    ]
    assert [run["verdict"] for run in lines(aegis("log", "list", "--json"))] == ["clean", "defective"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(tmp_path, stop):
    command = ["heal", double(tmp_path, UNMASKED_STORE), "--json", "--device", "cpu"]
    with interruptible(*command) as first:
        next(line for line in first.stderr if "patch 1" in line)
        first.send_signal(stop)
        assert "Traceback" not in first.stderr.read()
    assert first.returncode == (130 if stop == signal.SIGINT else -stop)
    (unfinished,) = lines(aegis("log", "list", "--json"))
    earlier = lines(aegis("log", "show", unfinished["run"], "--json"))

    (report,) = lines(aegis(*command))
    events = lines(aegis("log", "show", report["run"], "--json"))
    assert (unfinished["verdict"], report["run"], report["verdict"]) == (None, unfinished["run"], "healed")
    assert events[: len(earlier)] == earlier
    assert [event["type"] for event in events].count("AttackFinished") == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["check", "missing.py"], "Cannot read missing.py"),
        (["check", "."], "holds no target"),
        (["check", "t.py", "--arch", "sm_70"], "sm_89"),
        (["check", "t.py", "--budget", "0"], "--budget"),
        (["log", "show", "f00"], "No runs start with"),
        (["verify", "missing.json", "--key", "missing.pem"], "Cannot read missing.pem"),
    ],
)
def test_bad_usage_exits_2(args, message):
    assert message in aegis(*args, code=2).stderr


def test_a_targets_words_stay_text(tmp_path):
    target = double(tmp_path, ("DOMAIN =", r"raise ValueError('[bold]\x1b[2J[/oops]')" + "\nDOMAIN ="))
    assert "[bold]\N{REPLACEMENT CHARACTER}[2J[/oops]" in aegis("check", target, code=2).stdout


def test_asking_for_a_gpu_that_is_not_there_checks_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (report,) = lines(aegis("check", double(tmp_path), "--device", "cuda", "--json", code=3))
    assert "needs a GPU" in report["message"]


def test_an_interrupted_run_can_be_cancelled_and_reported(tmp_path):
    with interruptible("heal", double(tmp_path, UNMASKED_STORE), "--device", "cpu") as first:
        next(line for line in first.stderr if "1 finding" in line)
        first.kill()
    (row,) = lines(aegis("log", "list", "--json"))
    assert [lines(aegis("cancel", row["run"], "--json"))[0]["already_ended"] for _ in range(2)] == [False, True]
    (report,) = lines(aegis("report", row["run"], "--json", code=1))
    assert (report["verdict"], report["message"]) == ("defective", "The run was cancelled.")
    assert Path(report["findings"][0]["reproducer"]).is_file()


def test_the_embedded_mode_loads_no_torch_and_no_client_of_any_server():
    code = "import aegis_cli.runs, aegis_cli.embedded, aegis_blue.service, aegis_verifier.service"
    loaded = subprocess.run(
        [sys.executable, "-c", f"{code}, sys; print(*sys.modules)"], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {"torch", "nats", "faststream", "grpc", "psycopg", "prometheus_client"} & set(loaded) == set()
