"""One real search, which is killed and resumed. Later ones get its sandbox's answers for nothing."""

import asyncio
import os
from contextlib import suppress

import pytest

from aegis.events import PatchVerified, TrialFinished
from aegis.locks import exclusive
from aegis.store import embedded_store
from aegis_verifier import heats
from evolver.rig import GAINS, PLAIN, SLIPS, Rig, Tuned, clock_of, generator_of


class Killed(Exception):
    pass


def kill_midway(record):
    if isinstance(record.event, TrialFinished) and record.event.trial.number == 5:
        raise Killed


def slips(parent):
    return generator_of(SLIPS)(parent) if parent.files[parent.target] == PLAIN.encode() else ()


@pytest.fixture(scope="session")
def searched(tmp_path_factory, request):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "searched"
    with embedded_store(folder / "home") as store:
        with exclusive(folder / "lock"):
            if not (saved := folder / "run").exists():
                (folder / "double.py").write_text(PLAIN)
                rig = Rig(request.getfixturevalue("server"), store, folder / "double.py")
                search = {"gains": generator_of(GAINS), "slips": slips}, clock_of(GAINS | SLIPS)
                with suppress(Killed):
                    rig.tune(*search, observe=kill_midway, parallel=2)
                saved.write_text(rig.tune(*search, parallel=2).report.run)
        yield Tuned(asyncio.run(store.log.read(saved.read_text())), store)


@pytest.fixture
def rig(searched, server, tmp_path, monkeypatch):
    async def same_seed():
        return searched.event(PatchVerified).seed

    monkeypatch.setattr(heats, "draw_seed", same_seed)
    (tmp_path / "double.py").write_text(PLAIN)
    with embedded_store(tmp_path / "home") as store:
        yield Rig(server, store, tmp_path / "double.py", searched.answers())
