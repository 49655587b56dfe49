import os
import pickle
import shutil
from unittest import mock

import pytest

from aegis.locks import exclusive
from cockpit.history import make_history
from cockpit.rig import Ui, chromium, closed_doors
from evolver.conftest import searched  # noqa: F401 (a fixture)


@pytest.fixture(scope="module", autouse=True)
def nothing_outside():
    """For the commands that run in this process."""
    with mock.patch.dict(os.environ, closed_doors()):
        yield


@pytest.fixture(scope="session")
def history(tmp_path_factory, request):
    """Made once, by whichever worker asks first. No test changes it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "history"
    with exclusive(folder / "lock"), mock.patch.dict(os.environ, closed_doors()):
        if not (saved := folder / "saved").exists():
            made = make_history(folder, *map(request.getfixturevalue, ("server", "searched")))
            saved.write_bytes(pickle.dumps(made))
    return pickle.loads(saved.read_bytes())


@pytest.fixture(scope="module")
def ui(history, tmp_path_factory):
    """Over a copy of that history."""
    home = shutil.copytree(history.home, tmp_path_factory.mktemp("ui") / "home")
    with Ui(home, {"AEGIS_COCKPIT_HOSTS": "Cockpit.test"}) as started:
        yield started


@pytest.fixture
def browser():
    """Playwright holds this thread's event loop, so it must not outlast a test."""
    with chromium() as started:
        yield started
