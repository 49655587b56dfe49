"""One real heal, which every test here takes up from the moment that its patch was verified."""

import asyncio
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from aegis.events import PatchVerified, RunRequested
from aegis.history.references import References
from aegis.locks import exclusive
from aegis.log import Record
from aegis.pulls import Destination
from aegis.report import Report
from aegis.runtime.driver import Driver
from aegis.settings import load_settings
from aegis.store import embedded_store
from aegis_attestor.service import Attestor
from attestor.gitea import running
from servers import aegis
from targets import DOUBLE, SMALL, UNMASKED_STORE, edited

HEAD, _, KERNELS = edited(DOUBLE, UNMASKED_STORE, SMALL).partition("@triton.jit")
TARGET = (HEAD + "from ops.double import candidate\n").encode()
# A project in the src layout, which has the kernel and knows nothing of the target.
PROJECT = {
    "src/ops/__init__.py": b"",
    "src/ops/double.py": (HEAD.partition("DOMAIN")[0] + "@triton.jit" + KERNELS).encode(),
    "tests/test_other.py": b"",
}
FLAGS = ("--device", "cpu", "--seed", "7")


@dataclass
class Healed:
    folder: Path
    report: dict
    files = PROJECT

    @property
    def bundle(self):
        return Path(self.report["attestation"]).parent

    @property
    def command(self):
        return ["heal", self.folder / "work" / "target.py", *FLAGS]

    @property
    def env(self):
        """The project is installed, as far as Python can tell."""
        return {"PYTHONPATH": os.pathsep.join([str(self.folder / "site"), os.environ.get("PYTHONPATH", "")])}

    async def copy_to(self, store, run, destination):
        """Its events up to the verdict, as a run that asked for this pull request."""
        copies = {}
        with embedded_store(self.folder / "home") as source:
            references = References(source.blobs)
            for record in await source.log.read(self.report["run"]):
                event = record.event
                if isinstance(event, RunRequested):
                    event = event.model_copy(update={"pull_request": destination})
                async for _, data in references.unseen(record):
                    await store.blobs.put(data)
                copies[record.id] = await store.log.append(Record.of(run, record.id, event, copies.get(record.cause)))
                if isinstance(event, PatchVerified):
                    break
        return next(iter(copies.values())).event

    def interrupted_in(self, home, destination, run="resumed"):
        """Leaves a run that the same command will resume."""
        with embedded_store(home) as store, exclusive(home / "locks" / run):
            return asyncio.run(self.copy_to(store, run, destination))


@pytest.fixture(scope="session")
def healed(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "healed"
    with exclusive(folder / "lock"):
        if not (saved := folder / "report.json").exists():
            files = {path.replace("src/", "site/"): data for path, data in PROJECT.items()} | {"work/target.py": TARGET}
            for name, data in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(data)
            heal = Healed(folder, {})
            env = heal.env | {"AEGIS_HOME": str(folder / "home")}
            saved.write_text(aegis(*heal.command, "--json", "--out", folder / "out", env=env).stdout)
    return Healed(folder, json.loads(saved.read_text()))


@pytest.fixture(scope="session")
def _gitea(tmp_path_factory):
    with running(tmp_path_factory.mktemp("gitea")) as started:
        yield started


@pytest.fixture
def gitea(_gitea, monkeypatch):
    _gitea.meddle, _gitea.requests = None, []
    for name, value in _gitea.env().items():
        monkeypatch.setenv(name, value)
    return _gitea


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def finish(healed, home):
    """Has the attestor finish a new run, in this process and with the settings of the environment."""
    runs = iter(range(100))

    def go(repository=None, *, dry_run=False, observe=lambda record: None):
        run, destination = f"run-{next(runs)}", repository and Destination(repository=repository, dry_run=dry_run)
        request = healed.interrupted_in(home, destination, run)
        with embedded_store(home) as store, exclusive(home / "locks" / run):
            driver = Driver(store.log, store.blobs, [Attestor(load_settings()).service()], observe)
            return Report.of("target.py", asyncio.run(driver.drive(run, request)))

    return go
