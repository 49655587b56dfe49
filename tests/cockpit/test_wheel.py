"""An install needs no Node, and no checkout."""

import re
import subprocess
import sys
import zipfile

from cockpit.rig import Ui
from local.host import ROOT


def test_the_wheel_serves_the_page_all_that_it_loads_and_the_examples(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed := tmp_path / "installed")
        assert not [name for name in wheel.namelist() if "node_modules" in name or name.endswith(".tsx")]
    (installed / "aegis_gateway/examples/only_here.py").touch()

    with Ui(tmp_path / "home", {"PYTHONPATH": str(installed)}) as ui, ui.client() as client:
        texts = client.get("/").text + client.get("/assets/index.css").text
        assets = set(re.findall(r"/assets/[\w.-]+", texts))
        assert {name.rpartition(".")[2] for name in assets} == {"js", "css", "svg", "woff2"}
        assert {client.get(name).status_code for name in (*assets, "/licenses.md")} == {200}
        examples = {example["name"] for example in client.get("/api/menu").json()["examples"]}
    assert examples == {"only_here.py", *(path.name for path in (ROOT / "kernels/examples").glob("*.py"))}
