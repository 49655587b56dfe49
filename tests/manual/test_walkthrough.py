"""The manual's commands, run by a shell as they are printed. Those that need a server or a GPU have tests beside it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from manual.pages import script
from servers import AEGIS
from targets import ROOT, UNMASKED_STORE, double


@pytest.fixture
def shell(tmp_path):
    """`blanks` are the words that the manual leaves to its reader."""
    shutil.copytree(ROOT / "kernels" / "examples", tmp_path / "kernels" / "examples")
    preamble = f'set -e -o pipefail; aegis() {{ {shlex.join(AEGIS)} "$@"; }}\n'
    env = os.environ | {"AEGIS_HOME": str(tmp_path / ".home"), "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}

    def run(text, **blanks):
        for blank, value in blanks.items():
            text = re.sub(rf"\b{blank}\b", shlex.quote(str(value)), text)
        done = subprocess.run(["bash", "-c", preamble + text], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"
        return done.stdout

    return run


def test_a_heal_and_all_that_can_be_done_with_it(shell, tmp_path):
    printed = " ".join(shell(script("README.md", "aegis heal")).split())
    shown = re.search(r"\$ aegis heal.*?\n(.*?)\.\.\.\n", (ROOT / "README.md").read_text(), re.S)[1]
    assert [line for line in shown.splitlines() if " ".join(line.split()) not in printed] == []

    (folder,) = (tmp_path / "aegis-out").glob("*-*")
    for name in ("attestation.json", "attestation.sigstore.json"):
        shutil.copy(folder / name, tmp_path)
    shutil.copy(tmp_path / "kernels" / "examples" / "scale_shift.py", tmp_path / "kernel.py")
    assert "original/scale_shift.py" in shell(script("docs/attestations.md", "aegis verify"), RUN_FOLDER=folder)
    shell(script("docs/attestations.md", "cosign"))

    shutil.copy(tmp_path / "aegis.pem", tmp_path / "attestor.pem")
    shell(script("docs/log.md", "aegis log audit"))
    shell(script("docs/log.md", "aegis log replay"), RUN=json.loads(shell("aegis log list --json"))["run"])

    lesson = json.loads(shell("aegis lessons list --status verified --json").splitlines()[0])
    _, after_the_heal = script("docs/lessons.md", "aegis lessons promote").split("\n", 1)
    shell(after_the_heal, LESSON=lesson["id"])
    assert [lesson["id"] in file.name for file in (tmp_path / "lessons").glob("*.yaml")] == [True]


def test_a_baseline_lets_a_known_defect_through(shell, tmp_path):
    shutil.rmtree(tmp_path / "kernels" / "examples")
    double(tmp_path / "kernels", UNMASKED_STORE)
    shell(script("docs/ci.md", "--update-baseline"))
    (result,) = json.loads((tmp_path / "aegis.sarif").read_text())["runs"][0]["results"]
    assert result["ruleId"] == "oob-write"


def test_a_log_of_nccl_is_explained(shell, tmp_path):
    shutil.copy(ROOT / "tests" / "fleet" / "logs" / "job-02.log", tmp_path / "train.log")
    assert "InfiniBand" in shell(script("docs/fleet.md", "aegis nccl").splitlines()[0])
