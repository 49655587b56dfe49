"""The worker that tries to prove a source safe for all of DOMAIN."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from aegis.cases import MAX_EFFORT, Case, Contract
from aegis.hardware import Gpu
from aegis.observations import Outcome
from aegis.proofs import CLAIMS, Claim, Proof
from aegis_prover.claims import Lead, Prover
from aegis_prover.regions import explore
from aegis_prover.solver import Point, Solver
from aegis_prover.terms import Bool, evaluate, every
from aegis_prover.traces import Launch
from aegis_prover.ttir import Unmodelled
from aegis_sandbox.adapter import launches
from aegis_sandbox.adapter.stand_in import OnCuda
from aegis_sandbox.adapter.symbolic.host import Recorder
from aegis_sandbox.messages import Message, Reason, Reasoned
from aegis_sandbox.wire import Buffer
from aegis_sandbox.worker.target import Target
from aegis_sandbox.worker.tracing import Space, Traced, check_against, trace

# Runs of the wrapper, over all choices and configs. Each takes a few milliseconds.
MAX_REGIONS = 1500
# Of TTIR, over all variants of all kernels. Compiling a million takes about five seconds.
MAX_COMPILED_CHARS = 4_500_000
MAX_LEADS = 8
MAX_UNVISITED = 16
# Of those, the ones that are run whole even if they are large, which takes seconds.
MAX_COSTLY = 2
MAX_REFUSALS = 64
# A sampled run is told which program to run. A race or a gap shows only when all of them do.
_SHOWN_WHOLE = ("race-free", "fully-written")


class Reasoner:
    def __init__(self, load: Callable[[], Target], gpu: Gpu) -> None:
        self._recorder = Recorder(gpu)
        self._recorder.begin(launches.Call.caseless())
        with OnCuda():
            self._target = load()
        self._target.withhold_reference()
        self._prover = Prover(Solver(), gpu.max_grid)
        self._regions = 0
        self._visited: set[Bool] = set()
        self._leads: list[Case] = []
        self._certain: dict[Claim, Case] = {}
        self._refusals: dict[object, Case] = {}
        self._traces: list[tuple[Space, list[Traced]]] = []
        self._repeated: set[object] = set()
        self._unvisited: list[Case] = []

    def answer(self, request: Message, buffers: list[bytearray]) -> tuple[Message, Sequence[Buffer]]:
        """Asked again, it only sets its traces against the further runs."""
        assert isinstance(request, Reason)
        try:
            for space, traces in self._traces:
                visits = _visits(space, request.seen)
                for traced in traces:
                    _runs_within(traced, visits)
            for space in () if self._traces else self._spaces(request.contract):
                self._cover(space, request.seen)
                if len(self._leads) >= MAX_LEADS or len(self._prover.conclude()) == len(CLAIMS):
                    raise Unmodelled("the search stopped at its first counterexamples")
        except Unmodelled as gap:
            self._prover.give_up(str(gap))
        obstacles = self._prover.conclude()
        proofs = {
            c: Proof(status="unknown" if c in obstacles else "proved", reason=obstacles.get(c, "")) for c in CLAIMS
        }
        costly = (case.but(effort=MAX_EFFORT) for case in self._unvisited[:MAX_COSTLY])
        leads = (*self._leads[:MAX_LEADS], *costly, *self._unvisited[MAX_COSTLY:])
        refusals = tuple(self._refusals.values())
        return Reasoned(proofs=proofs, leads=leads, certain=self._certain, refusals=refusals), ()

    def _spaces(self, contract: Contract) -> Iterator[Space]:
        axes = [axis for axis in contract.axes if not axis.span]
        if math.prod(len(axis.points) for axis in axes) > MAX_REGIONS:
            raise Unmodelled(f"DOMAIN has over {MAX_REGIONS} combinations of choices")
        for config in itertools.takewhile(lambda config: config < self._recorder.configs, itertools.count()):
            for choices in itertools.product(*(axis.points for axis in axes)):
                yield Space(contract, dict(zip((axis.name for axis in axes), choices, strict=True)), config)

    def _cover(self, space: Space, seen: Sequence[Outcome]) -> None:
        visits = _visits(space, seen)
        first = space.point_of(space.contract.everyday().at(space.choices).but(config=space.config)) or {}
        traces: list[Traced] = []
        self._traces.append((space, traces))
        try:
            for point, traced in explore(lambda at: self._trace(space, at), first, self._prover.solver):
                self._confirm(space, point, traced, visits)
                traces.append(traced)
        except Unmodelled as gap:
            self._prover.give_up(str(gap))
        for lead in self._prover.check([traced for traced in traces if traced.ending == "returned"]):
            cases = _cases_of(space, {**first, **lead.point}, lead)
            self._leads += [case for case in cases if case not in self._leads]
            if cases and lead.certain and lead.claim in _SHOWN_WHOLE:
                self._certain.setdefault(lead.claim, cases[0])

    def _trace(self, space: Space, point: Point) -> Traced:
        self._regions += 1
        if self._regions > MAX_REGIONS or self._recorder.compiled_chars > MAX_COMPILED_CHARS:
            raise Unmodelled(f"the wrapper has over {MAX_REGIONS} paths, or too many variants of its kernels")
        traced = trace(self._target, self._recorder, space, point)
        # Whatever a wrapper remembers shows in a second call. One for each way through it is enough to ask.
        way = tuple(step.kernel.name if isinstance(step, Launch) else type(step) for step in traced.steps)
        if way not in self._repeated:
            self._repeated.add(way)
            if trace(self._target, self._recorder, space, point) != traced:
                raise Unmodelled(f"the wrapper acts otherwise when it is called again at {space.cases_at(point)[0]}")
        return traced

    def _confirm(self, space: Space, point: Point, traced: Traced, visits: Sequence[tuple[Point, Outcome]]) -> None:
        """A trace is believed only as far as real runs agree with it."""
        region = every(traced.guards)
        decided, inside = _is_decided(region), _runs_within(traced, visits)
        full = len(self._unvisited) >= MAX_UNVISITED
        if traced.ending == "raised" or (traced.ending == "refused" and not decided):
            self._prover.give_up(f"the wrapper may raise at {space.cases_at(point)[0]}: {traced.note}")
            self._leads += space.cases_at(point)[:1]
        elif traced.ending == "refused":
            self._refused(space, point, traced, confirmed=inside)
        elif traced.ending == "returned" and decided and not (inside or region in self._visited or full):
            # A branch that no attack took may compute something wrong, of which no proof speaks.
            self._unvisited += space.cases_at(self._prover.smallest(region, point))[:1]
        self._visited.add(region)

    def _refused(self, space: Space, point: Point, traced: Traced, *, confirmed: bool) -> None:
        """A wrapper may refuse a layout, if it really does. If it refuses a size, a proof would leave that out."""
        region, reasoning = every(traced.guards), self._prover
        usual = reasoning.solver.find(condition := space.in_usual_layouts(region))
        if usual != "never":
            at = point if isinstance(usual, str) else reasoning.smallest(condition, {**point, **usual})
            case = space.cases_at(at)[0].but(layout=space.contract.everyday().layout, layout_args=None)
            reasoning.give_up(f"the wrapper may refuse {case}: {traced.note}")
            self._leads.append(case)
        elif not confirmed:
            for case in [c for c in space.cases_at(point) if evaluate(region, space.point_of(c) or {})][:1]:
                if len(self._refusals) >= MAX_REFUSALS:
                    raise Unmodelled(f"the wrapper refuses layouts in over {MAX_REFUSALS} ways")
                self._refusals.setdefault((traced.note, case.layout, case.layout_args), case)


def _visits(space: Space, seen: Sequence[Outcome]) -> list[tuple[Point, Outcome]]:
    return [(point, outcome) for outcome in seen if (point := space.point_of(outcome.case)) is not None]


def _is_decided(region: Bool) -> bool:
    """By the case alone, and not by a value in a tensor."""
    return all(atom.origin == "size" for atom in region.variables)


def _runs_within(traced: Traced, visits: Sequence[tuple[Point, Outcome]]) -> bool:
    """Whether any real run fell in the trace's region. Raises if one of those disagrees with it."""
    region = every(traced.guards)
    inside = [(at, outcome) for at, outcome in visits if evaluate(region, at)] if _is_decided(region) else []
    for at, outcome in inside:
        check_against(traced, at, outcome)
    return bool(inside)


def _cases_of(space: Space, point: Point, lead: Lead) -> list[Case]:
    whole = lead.claim in _SHOWN_WHOLE
    return [case.but(effort=MAX_EFFORT) if whole else case.but(program=lead.program) for case in space.cases_at(point)]
