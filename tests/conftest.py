import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from aegis.gathering import gather
from aegis.log import latest
from aegis.report import Report
from aegis.settings import load_settings
from aegis.store import Store, embedded_store
from aegis.submission import Submission
from aegis_cli.embedded import Embedded
from aegis_sandbox.start import start_server
from local import Nats, Postgres


def pytest_addoption(parser):
    parser.addoption("--device", choices=("cpu", "cuda"), default="cpu", help="where kernels run")
    parser.addoption("--thorough", action="store_true", help="also run the slow variants")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    if config.getoption("--device") == "cpu":
        for item in items:
            if "gpu" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="needs a GPU and --device cuda"))


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session", autouse=True)
def aegis_home(tmp_path_factory):
    """No test touches the user's own log or keys, a paid service or a code host."""
    theirs = ("AEGIS_NATS", "AEGIS_DATABASE", "AEGIS_MODEL", "AEGIS_TAVILY", "NEBIUS_", "TAVILY_", "OPENAI_")
    theirs += ("AEGIS_GITHUB", "AEGIS_SIGNING", "GITHUB_TOKEN", "GITHUB_API_URL")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().startswith(theirs)]:
            patch.delenv(name)
        home = tmp_path_factory.mktemp("home")
        patch.setenv("AEGIS_HOME", str(home))
        yield home


@pytest.fixture(scope="session")
def server(aegis_home, device):
    with start_server(aegis_home, want_gpu=device == "cuda", allow_unisolated=False) as started:
        yield started


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def nats(tmp_path):
    with Nats(tmp_path / "servers") as started:
        yield started


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as started:
        yield started


@dataclass
class Finished:
    report: Report
    records: list
    store: Store

    def event(self, kind):
        return latest(self.records, kind)

    def blob(self, digest):
        return asyncio.run(self.store.blobs.get(digest))


@pytest.fixture
def run(server, device, tmp_path):
    """Runs `check` or `heal` as the command line does, on one warm sandbox and with a log of the test's own."""

    with embedded_store(tmp_path / "home") as store:

        def go(mode, target, embedded=Embedded, **options):
            target, options = Path(target), {"device": device, "budget_seconds": 900} | options
            submission = Submission(mode, str(target), target.name, gather(target), **options)
            records = asyncio.run(embedded(store, server, load_settings()).run(submission, lambda record: None))
            return Finished(Report.of(str(target), records), records, store)

        yield go
