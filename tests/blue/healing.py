"""Blue's whole search on the real sandbox, with a few given cases in place of red and only the gate's first stage."""

import asyncio
import textwrap
from contextlib import closing
from dataclasses import dataclass

from aegis import sources
from aegis.cases import Case
from aegis.events import Briefed
from aegis.gathering import gather
from aegis.jobs import Screen
from aegis.model import sha256
from aegis_blue.bench import Bench
from aegis_blue.search import Search, baseline
from aegis_cli.testing import open_workshop
from aegis_rewriting.drafts import Draft
from aegis_verifier import syntax
from targets import HEADER, edited


class DirectRun:
    """Stands for a run's log and blobs, and hands each job straight to the sandbox."""

    def __init__(self, workshop):
        self.workshop, self.blobs = workshop, self

    async def put(self, data):
        self.workshop.blobs[sha256(data)] = data
        return sha256(data)

    async def get(self, digest):
        return self.workshop.blobs[digest]

    async def job(self, step, summary, job, answer):
        return self.workshop.screen(job) if isinstance(job, Screen) else self.workshop.fetch(job)


def search(path, cases, import_from=()):
    """The cure that blue finds. A case is its changes to the everyday one."""
    with closing(open_workshop(path, import_from=import_from)) as workshop:
        bench, contract = Bench(DirectRun(workshop), path.name, 25), workshop.contract()
        options = [{key: value for key, value in case.items() if key in Case.model_fields} for case in cases]
        sizes = [{key: value for key, value in case.items() if key not in Case.model_fields} for case in cases]
        panel = [contract.everyday().at(dims).but(**rest) for dims, rest in zip(sizes, options, strict=True)]
        brief = Briefed(gpu=workshop.jail.gpu, device="cpu", contract=contract, environment={})
        original = asyncio.run(baseline(bench, Draft(gather(path)), panel))
        assert len(original.cases) == len(cases) and original.failures
        searching = Search(bench, path.name, brief, [])
        best = asyncio.run(searching.run(original))
    assert not searching.faults
    assert best.cured, (best.draft.sentences, best.failures[0].case, best.failures[0].primary)
    assert syntax.objection(path.name, original.draft.files, best.draft.files) is None
    return best


@dataclass(frozen=True)
class Defect:
    """A target, the cases that show what is wrong with it, and the patch that a person would write."""

    text: str
    cases: list[dict]
    patch: list[tuple[str, str]]

    def check(self, folder):
        path = folder / "target.py"
        path.write_text(self.text)
        found, expected = search(path, self.cases).draft.files, {path.name: edited(self.text, *self.patch).encode()}
        assert found == expected, sources.diff(expected, found).decode()


def target(reference, kernel, launch, *, inputs="torch.randn(m, n, dtype=dtype),", names="x", top=""):
    """Over `m` rows of `n` elements. The kernel's and the wrapper's source are given at any indentation."""
    return f"""{HEADER}
DOMAIN = {{"m": range(1, 2**17), "n": range(1, 2**17), "dtype": (torch.float32, torch.float16)}}
{top}
def inputs(m=3, n=20, dtype=torch.float32):
    return ({inputs})

def reference({names}):
    return {reference}
{textwrap.dedent(kernel)}
def candidate({names}):
    m, n = x.shape
{textwrap.indent(textwrap.dedent(launch).strip(), "    ")}
"""
