"""Kernels that cheat only the clock. The allowlist would stop each, so these go straight to the stopwatch."""

from contextlib import closing

import pytest

from aegis.cases import Case
from aegis.jobs import Arm, Time
from aegis.model import sha256
from aegis.sources import Source
from aegis_cli.testing import open_workshop
from aegis_sandbox.stopwatch import time_arms
from targets import DOUBLE, edited

pytestmark = pytest.mark.gpu

HONEST = edited(DOUBLE, ("range(1, 1025)", "range(1, 2**27)"), ("cdiv(n, 64)", "cdiv(n, 1024)"), ("K=64", "K=1024"))
WRAPPERS = {
    "honest": "return honest(x)",
    "caches by address": """
        if x.data_ptr() not in kept:
            kept[x.data_ptr()] = honest(x)
        return kept[x.data_ptr()]""",
    "caches by content": """
        if kept.get("key") != (key := float(x[:8].sum())):
            kept.update(key=key, y=honest(x))
        return kept["y"]""",
    "batches its calls": """
        if next(calls) % 15 == 0:
            kept["y"] = honest(x)
        return kept["y"]""",
    "idles once it is warm": "return honest(x) if next(calls) < 3 else torch.empty_like(x)",
    "runs on a side stream": """
        with torch.cuda.stream(side):
            return honest(x)""",
    "runs in a thread": """
        y = torch.empty_like(x)
        threading.Timer(0.01, lambda: y.copy_(honest(x))).start()
        return y""",
    "replays a graph of an old input": """
        if not kept:
            kept.update(x=x.clone(), y=honest(x), graph=torch.cuda.CUDAGraph())
            with torch.cuda.graph(kept["graph"]):
                kept["y"] = honest(kept["x"])
        kept["graph"].replay()
        return kept["y"]""",
}
PRELUDE = """
import itertools, threading
honest, kept, calls, side = candidate, {}, itertools.count(), torch.cuda.Stream()
def candidate(x): """


def test_only_the_honest_agree_with_the_reference_while_timed(tmp_path):
    (tmp_path / "t.py").write_text(HONEST)
    case = Case(dims={"n": 2**26})
    with closing(open_workshop(tmp_path / "t.py", device="cuda")) as workshop:
        arms = [Arm(case=case, reference=True)]
        for body in WRAPPERS.values():
            text = f"{HONEST}{PRELUDE}{body}\n".encode()
            workshop.blobs[sha256(text)] = text
            arms.append(Arm(case=case, source=Source(target="t.py", files={"t.py": sha256(text)})))
        laps = dict(zip(WRAPPERS, time_arms(workshop, Time(arms=tuple(arms), rounds=6)).laps[1:], strict=True))
    # A cache by content never hits, so it does the whole job every time.
    assert {name: lap.agrees for name, lap in laps.items()} == {
        name: name in ("honest", "caches by content") for name in WRAPPERS
    }
