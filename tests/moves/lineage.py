"""A target taken through one change after another, on the real sandbox and with the gate's first stage."""

from aegis import sources
from aegis.gathering import gather
from aegis.jobs import Execute, Inspect
from aegis.model import sha256
from aegis_cli.testing import open_workshop
from aegis_evolver.moves import GENERATORS, Parent
from aegis_sandbox.inspecting import inspect
from aegis_verifier import syntax


class Lineage:
    def __init__(self, path, device="cpu", **timed):
        """`timed` is the point at which launches are recorded, if it is not the first of `BENCH`."""
        self.workshop, self.device = open_workshop(path, device=device), device
        self.contract = self.workshop.contract()
        self.timed = self.contract.everyday().at(timed or self.contract.bench[0])
        self.name, self.original = path.name, gather(path)
        self.files, self.sentences, self._parents = self.original, [], {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.workshop.close()

    @property
    def text(self):
        return self.files[self.name].decode()

    @property
    def source(self):
        self.workshop.blobs |= {sha256(data): data for data in self.files.values()}
        return sources.Source(target=self.name, files={name: sha256(data) for name, data in self.files.items()})

    @property
    def parent(self):
        if self.source.digest not in self._parents:
            (outcome,) = self.run([self.timed], "cpu")
            parent = Parent(self.name, self.files, self.contract, self.workshop.jail.gpu, outcome.launches)
            self._parents[self.source.digest] = parent
        return self._parents[self.source.digest]

    def offers(self, generator):
        return list(GENERATORS[generator](self.parent))

    def take(self, generator, words=""):
        """The first change whose sentence has the words."""
        changes = [change for change in self.offers(generator) if words in change.sentence]
        assert changes, f"{generator} offers {[change.sentence for change in self.offers(generator)]} for\n{self.text}"
        self.files = changes[0].files
        self.sentences.append(changes[0].sentence)
        assert syntax.objection(self.name, self.original, self.files) is None, self.text
        return self

    def run(self, cases, device):
        outcomes = self.workshop.execute(Execute(cases=tuple(cases), source=self.source, device=device)).outcomes
        for outcome in outcomes:
            assert outcome.passed, f"{outcome.case}: {outcome.primary or outcome.note}\n{self.text}"
        return outcomes

    def check(self, *points, layouts=None):
        """Compares results with the reference at each point, in each layout."""
        everyday = self.contract.everyday()
        cases = [everyday.at(dims).but(layout=layout) for dims in points for layout in layouts or self.contract.layouts]
        for outcome in self.run(cases, self.device):
            assert outcome.compared
            assert all(deed.kind == "rounding" for deed in outcome.deeds), outcome.deeds

    def build(self):
        """Its last kernel at the timed point, compiled for an H100."""
        *_, kernel = inspect(self.workshop, Inspect(case=self.timed, kernels=(), source=self.source)).version.kernels
        build = kernel.build("sm_90a")
        assert not build.error, build.error
        return build
