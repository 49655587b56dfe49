"""Ctrl-C leaves nothing running, here or on a host."""

import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

from aegis_fleet.parallel import PARALLEL_HOSTS
from commands import aegis
from fleet.cluster.rig import eventually

HEAR_CTRL_C = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A test run in the background ignores it.


def alive(file):
    return [pid for pid in file.read_text().split() if Path("/proc", pid).exists()]


def test_hosts_in_hand_are_left_and_no_other_is_begun(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / "home"))
    (pids := tmp_path / "pids").touch()
    (stuck := tmp_path / "python").write_text(f"#!/bin/sh\necho $$ >> '{pids}'\nexec sleep 100\n")
    stuck.chmod(0o755)
    hosts = {f"h{n}": {"local": True, "python": str(stuck)} for n in range(PARALLEL_HOSTS + 4)}
    (inventory := tmp_path / "hosts.yaml").write_text(json.dumps({"hosts": hosts}))
    command = [sys.executable, "-m", "aegis_cli", "node", "check", "-i", inventory]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=HEAR_CTRL_C) as child:
        eventually(lambda: len(alive(pids)) == PARALLEL_HOSTS)
        child.send_signal(signal.SIGINT)
        said = child.communicate(timeout=30)[1]
    (run,) = aegis("log", "list").lines
    assert said == f"aegis: Interrupted. `aegis log show {run['run']}` lists what was done.\n"
    assert (child.returncode, run["verdict"]) == (130, "inconclusive")
    assert (len(pids.read_text().split()), alive(pids)) == (PARALLEL_HOSTS, [])


def test_ranks_end_when_their_caller_has_gone(tmp_path):
    (pids := tmp_path / "pids").touch()
    rank = f"import os, pathlib, time; pathlib.Path({str(pids)!r}).write_text(str(os.getpid())); time.sleep(100)"
    launch = f"import os; from aegis_fleet.onnode.launch import answer; answer({rank!r}, [{{}}], {{}}, 100); os.wait()"
    with subprocess.Popen([sys.executable, "-c", launch], stdout=subprocess.PIPE) as child:
        eventually(lambda: alive(pids))
        child.stdout.close()
        child.wait(30)
    assert alive(pids) == []
