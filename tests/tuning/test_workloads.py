import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from aegis.errors import BadInput, Busy, CannotCheck
from aegis.views import RunRow
from aegis_cli.main import app
from aegis_evolver.workload.output import Unusable, drift, time_of
from aegis_evolver.workload.spec import Check, Metric, read_workload
from aegis_evolver.workload.tuner import identity
from aegis_gateway import messages

# It prints the time that its knobs stand for, so that no test depends on a clock.
TRAIN = """
echo "$1 $ALGO" >> runs
ms=120 loss=2.5
case $1 in fused) ms=60 ;; cheat) ms=1 loss=2.6 ;; crash) echo out of memory >&2; exit 7 ;; esac
[ "$ALGO" = ring ] && ms=$((ms * 2 / 3))
printf 'ms=9999 loss=3\\nms=%s loss=%s\\n' $ms $loss
"""
# While the file `trap` exists, the ninth run starts a daemon and hangs.
HANG = """
if [ -e trap ] && [ "$(wc -l < runs)" = 9 ]; then
  (setsid sh -c 'echo $$ $0 > started; mv started pids; exec sleep 300' $$ &)
  exec sleep 300
fi
"""
FILE = {
    "command": ["sh", "train.sh", "{norm}"],
    "metric": {"pattern": r"ms=(\S+)", "skip": 1, "unit": "ms"},
    "check": {"pattern": r"loss=(\S+)", "rtol": 0.01},
    "knobs": {
        "norm": {"layer": "kernel", "values": ["plain", "cheat", "crash", "fused"]},
        "algo": {"layer": "communication", "env": "ALGO", "values": [None, "ring"]},
    },
    "rounds": 5,
    "confirming_rounds": 10,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def write(script=TRAIN, **keys):
    Path("train.sh").write_text(script)
    Path("work.yaml").write_text(yaml.safe_dump(FILE | keys, sort_keys=False))
    return Path("work.yaml")


def invoke(*arguments):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def aegis(*arguments):
    return [json.loads(line) for line in invoke(*arguments, "--json").stdout.splitlines()]


def tune(*options):
    return aegis("tune", "--workload", "work.yaml", *options)[0]


def runs():
    return Path("runs").read_text().splitlines()


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def all_gone():
    return not any(Path("/proc", pid).exists() for pid in Path("pids").read_text().split())


def test_the_gain_is_attributed_and_what_is_wrong_is_never_timed(monkeypatch):
    monkeypatch.setenv("ALGO", "ring")  # The baseline's null removes it.
    write()
    report = tune()
    steps = {step["change"]: (step["layer"], round(step["gain"]["value"], 6)) for step in report["tuning"]["lineage"]}
    assert steps == {"Set norm to fused.": ("kernel", 2), "Set algo to ring.": ("communication", 1.5)}
    winner = report["winner"]
    assert (winner["before"], winner["after"], winner["drift"]) == (120, 40, 0)
    assert (winner["command"], winner["env"]) == (["sh", "train.sh", "fused"], {"ALGO": "ring"})
    assert {trial["reason"] for trial in report["trials"] if trial["status"] == "rejected"} == {
        "value 2 of its check was 2.6, and the baseline's 2.5.",
        "it exited with 7. Its last line: out of memory",
    }
    cheats = [run for run in runs() if run.startswith("cheat")]
    assert len(cheats) == len(set(cheats))
    assert json.loads(Path(report["plot"]).with_suffix(".json").read_text()) == report
    assert "Set norm to fused." in Path(report["plot"]).read_text()
    *events, result, _, ended = aegis("log", "show", report["run"])
    assert [event["body"]["trial"] for event in events if event["type"] == "TrialFinished"] == report["trials"]
    assert (result["body"]["tuning"], ended["type"]) == (report["tuning"], "RunEnded")
    assert aegis("log", "audit")[0]["seals_verified"] == 1
    (row,) = aegis("log", "list")
    assert (row["mode"], row["target"]) == ("workload", report["tuning"]["subject"])
    assert messages.row_from(messages.row_to(listed := RunRow(sequence=1, **row))) == listed


def test_a_value_is_one_argument_and_never_shell_text():
    value = "$(touch made); `touch made` '[red]"
    script = 'printf "%s|" "$@" "$ALGO" >> runs; echo >> runs; echo loss=1 rate=$#'
    knobs = {"norm": {"layer": "launch", "values": ["", [value, "{norm}"]]}}
    write(script, knobs=knobs, env={"ALGO": value}, metric={"pattern": r"rate=(\S+)", "better": "higher", "unit": "/s"})
    result = invoke("tune", "--workload", "work.yaml")
    assert "WITHOUT ISOLATION" in result.stderr
    assert "1 → 2 /s" in result.stdout
    subprocess.run(["sh", "-c", result.stdout.partition("  command ")[2].splitlines()[0]], check=True)
    assert set(runs()) == {f"|{value}|", f"{value}|{{norm}}|{value}|"}
    assert (runs()[-1].count(value), Path("made").exists()) == (2, False)


def test_a_candidate_that_goes_wrong_while_it_is_timed_does_not_count():
    write(TRAIN + '[ $1 = fused ] && [ "$(grep -c fused runs)" = 4 ] && echo loss=0; true', knobs=only("fused"))
    report = tune()
    assert (report["winner"], report["trials"][0]["status"]) == (None, "rejected")
    assert "timed run of trial 1, it printed 3 values to check, and the baseline 2" in report["trials"][0]["reason"]


@pytest.mark.parametrize("run", [5, 20], ids=["in the trial", "in the confirmation"])
def test_a_baseline_that_fails_while_it_is_timed_is_not_reported_as_no_gain(run):
    write(TRAIN + f'[ $1 = plain ] && [ "$(wc -l < runs)" -gt {run} ] && exit 9; true', knobs=only("fused"))
    with pytest.raises(CannotCheck, match="Trial 1: the baseline could not be timed: it exited with 9"):
        tune()


def test_a_budget_that_allows_no_trial_is_not_reported_as_no_gain():
    write()
    with pytest.raises(CannotCheck, match="leaves none to search"):
        tune("--budget", "0.00001")


def test_numbers_reach_the_command_as_they_were_written():
    Path("work.yaml").write_text(
        "command: [run, 3.10, 010, 12:30, '{lr}']\nenv: {MASK: 0x1F}\ncheck: {pattern: (.), rtol: 0.10}\n"
        "knobs: {lr: {layer: framework, values: [1.0e-5, 1_000]}}"
    )
    workload = read_workload(Path("work.yaml"))
    assert workload.arguments((0,)) == ["run", "3.10", "010", "12:30", "1.0e-5"]
    assert (workload.variables((0,)), workload.check.rtol) == ({"MASK": "0x1F"}, 0.1)


def only(value):
    return {"norm": {"layer": "kernel", "values": ["plain", value]}}


@pytest.mark.parametrize(
    ("script", "keys", "message"),
    [
        ("echo ms=1 ms=1 loss=$$", {"check": {"pattern": r"loss=(\S+)"}}, "run again, value 1 .* Seed it"),
        ("echo ms=1 ms=1 loss=nan", {}, "value 1 of its check was nan"),
        ("echo ms=1 ms=1", {}, "matches `check.pattern`"),
        ("echo ms=1 loss=1", {}, "leaves none of the 1"),
        ("echo ms=1 ms=0 loss=1", {}, "not a positive number"),
        ("kill -9 $$", {}, "ended by signal 9"),
        ("head -c 70000000 /dev/zero", {}, "printed over 64 MiB"),
        ("", {"command": ["./missing", "{norm}"]}, "could not be started: No such file"),
        ("echo $$ > pids; exec sleep 300", {"timeout": 0.5}, "past the `timeout` of 0.5 s"),
    ],
)
def test_a_baseline_that_cannot_be_measured_says_why(script, keys, message):
    write(script, **keys)
    with pytest.raises(CannotCheck, match=message):
        tune()
    assert [row["verdict"] for row in aegis("log", "list")] == ["inconclusive"]
    assert not Path("pids").exists() or all_gone()


def test_what_a_run_leaves_behind_is_gone_before_the_next():
    leave = "for pid in $(cat pids); do [ -e /proc/$pid ] && exit 1; done; setsid sleep 300 & echo $! >> pids"
    write(TRAIN + leave, knobs=only("other"))
    assert (tune()["trials"][0]["status"], all_gone()) == ("same", True)


@pytest.fixture
def hanging():
    write(TRAIN + HANG, knobs=only("fused"))
    Path("trap").touch()
    command = [sys.executable, "-m", "aegis_cli", "tune", "--workload", "work.yaml"]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True) as process:
        try:
            until(Path("pids").exists)
            Path("trap").unlink()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_kill_leaves_no_process_and_costs_only_the_round_in_hand(hanging, sent, code):
    with pytest.raises(Busy, match="already being tuned"):
        tune()
    os.killpg(hanging.pid, sent)
    assert hanging.wait() == code
    until(all_gone)
    report = tune()
    assert [(row["run"], row["verdict"]) for row in aegis("log", "list")] == [(report["run"], "clean")]
    # Three checks, five rounds and ten to confirm, and the two runs of the round that was cut short.
    assert (len(runs()), report["winner"]["after"]) == (3 + 2 * 5 + 2 * 10 + 2, 60)
    assert tune("--trials", "60")["run"] != report["run"]


def test_measurements_are_not_shared_across_an_edit_to_the_program_or_another_seed():
    path = write().absolute()
    before = identity(path, workload := read_workload(path), 0)
    Path("runs").touch()
    assert identity(path, workload, 0) == before != identity(path, workload, 1)
    Path("train.sh").write_text(TRAIN + "true")
    assert identity(path, workload, 0) != before


def test_a_cancel_stops_the_command(hanging):
    aegis("cancel", aegis("log", "list")[0]["run"])
    assert (hanging.wait(), all_gone()) == (3, True)
    assert "was cancelled" in hanging.stderr.read()
    assert aegis("log", "audit")[0]["intact"]


def knob(**keys):
    return {"knobs": {"norm": {"layer": "kernel", "values": ["a", "b"]} | keys}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": "sh train.sh"}, "command: should be a list"),
        ({"command": ["sh", "-c", "train {norm}"]}, r"command\[2\]: \{norm\} is part of a longer word"),
        ({"command": ["sh", "{nrom}"]}, "no such knob. Did you mean 'norm'"),
        ({"command": ["{norm}"]}, "needs a program"),
        ({"command": ["sh"]}, "knobs.norm: reaches nothing"),
        ({"env": {"ALGO": "tree"}}, "ALGO is already set"),
        ({"check": {"pattern": "loss"}}, "exactly one group"),
        ({"check": {"pattern": "("}}, "not a regular expression"),
        ({"metric": {"better": "higher"}}, "metric.better: needs `pattern`"),
        ({"rounds": 4}, "rounds: should be greater than or equal to 5"),
        ({"round": 9}, "Did you mean 'rounds'"),
        (knob(values=["a", False]), "true or false. Put it in quotes"),
        (knob(values=["a", "b\0"]), "no command can be given"),
        (knob(values=["a", "b" * 501]), "over 500 characters"),
        (knob(values=[1, "1"]), "a value twice"),
        (knob(values=["a", ["b", "c"]], env="X"), "one word"),
        (knob(layer="network"), "'communication' or 'transport'"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(keys, message):
    with pytest.raises(BadInput, match=rf"work.yaml:\d+: .*{message}"):
        read_workload(write(**keys))


def test_text_and_long_checksums_must_be_equal_and_numbers_close():
    exact, loose = Check(pattern="(.*)"), Check(pattern="(.*)", atol=0.5, rtol=0.1)
    assert drift(loose, ["a cat", "11.5"], ["a cat", "10"]) == 1.5
    assert drift(exact, ["12e45678", "2.50"], ["12e45678", "2.5"]) == 0
    long = [(exact, form.format(2**62), form.format(2**62 + 1)) for form in ("{}", "-{}", " {}", "{}.0")]
    for check, ours, theirs in [(loose, "11.6", "10"), (loose, "dog", "cat"), (loose, "1", "1e999"), *long]:
        with pytest.raises(Unusable, match="value 1"):
            drift(check, [ours], [theirs])
    assert time_of(Metric(), "ms=1", wall_seconds=4.5) == 4.5
