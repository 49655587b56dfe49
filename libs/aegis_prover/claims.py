"""From a set of traces that covers DOMAIN to what is proved, and what should be tried."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

from aegis.proofs import CLAIMS, Claim
from aegis_prover import obligations
from aegis_prover.accesses import Access, accesses_of
from aegis_prover.obligations import Breach, Result
from aegis_prover.promises import promises
from aegis_prover.solver import BRIEF_STEPS, QUERY_STEPS, Point, Solver
from aegis_prover.terms import Bool, Int, by_age, evaluate, every, lift, of_atom, some
from aegis_prover.traces import Blank, Filled, Frame, Launch, Read, Step, Trace
from aegis_prover.ttir import Unmodelled
from aegis_prover.writes import unwritten

# Each halves the gap to the smallest counterexample. Red shrinks what is left.
MAX_HALVINGS = 24
# A claim that is lost is pursued a little further, since its first lead may be a false one.
MAX_SETBACKS = 4
# A claim is about the mathematical program, so it holds of the real one only if these do.
_RESTS_ON: dict[Claim, tuple[Claim, ...]] = {
    "in-bounds": ("no-overflow",),
    "race-free": ("no-overflow", "in-bounds"),
    "fully-written": ("no-overflow", "in-bounds", "grid-limits"),
}


@dataclass(frozen=True)
class Lead:
    """A point at which a claim may fail. It is no finding until it has been run."""

    claim: Claim
    point: Point
    program: tuple[int, int, int]
    certain: bool  # as far as the model goes


@dataclass
class Prover:
    solver: Solver
    grid_limits: Sequence[int]
    obstacles: dict[Claim, str] = field(default_factory=dict)  # the first for each claim that is not proved
    _trusted_contents: bool = False
    _setbacks: Counter[Claim] = field(default_factory=Counter)

    def give_up(self, reason: str, claims: Iterable[Claim] = CLAIMS) -> None:
        for claim in claims:
            self.obstacles.setdefault(claim, reason)

    def check(self, traces: Sequence[Trace]) -> list[Lead]:
        """Regions that make the same launch are asked about together."""
        launches: dict[Launch, list[Bool]] = {}
        histories: dict[tuple[Step, ...], list[Bool]] = {}
        for trace in traces:
            histories.setdefault(tuple(trace.steps), []).append(every(trace.guards))
            for launch in (step for step in trace.steps if isinstance(step, Launch)):
                launches.setdefault(launch, []).append(every(trace.guards))
        leads: list[Lead] = []
        for launch, regions in launches.items():
            leads += self._launch(launch, some(regions))
        for steps, regions in histories.items():
            leads += self._settle("fully-written", self._initialised(steps, some(regions)))
        return leads

    def conclude(self) -> dict[Claim, str]:
        # What `inputs` drew says nothing of a value loaded from outside its tensor.
        if self._trusted_contents and "in-bounds" in self.obstacles:
            self.give_up("it rests on in-bounds", ["no-overflow"])
        for claim, grounds in _RESTS_ON.items():
            for ground in (ground for ground in grounds if ground in self.obstacles):
                self.give_up(f"it rests on {ground}", [claim])
        return self.obstacles

    def _launch(self, launch: Launch, premise: Bool) -> Iterator[Lead]:
        too_large = obligations.grid_over_limit(self.solver, premise, launch.grid, self.grid_limits)
        yield from self._settle("grid-limits", [(f"the grid of {launch.kernel.name}", too_large)])
        yield from self._settle("no-overflow", self._overflows(launch, premise))
        yield from self._settle("in-bounds", self._strays(launch, premise))
        yield from self._settle("race-free", self._races(launch, premise))

    def _overflows(self, launch: Launch, premise: Bool) -> Iterator[tuple[str, Result]]:
        program, accesses = accesses_of(launch, "")
        for access in accesses:
            self._trusted_contents |= access.pointer.contents is not None
            sources = sorted(access.active.variables | access.offset.variables, key=by_age)
            if opaque := next((atom for atom in sources if atom.origin == "unmodelled"), None):
                self.give_up(f"{access}, depends on {_source(opaque.name)}, which is not modelled", ["no-overflow"])
        for demand, where in dict.fromkeys(demand for access in accesses for demand in access.demands):
            yield f"the arithmetic of {where}", obligations.unmet(self.solver, premise, program, demand)

    def _strays(self, launch: Launch, premise: Bool) -> Iterator[tuple[str, Result]]:
        program, accesses = accesses_of(launch, "")
        for access in accesses:
            yield f"{access},", obligations.out_of_bounds(self.solver, premise, access)
        for what, kept in promises(program):
            yield what, obligations.unmet(self.solver, premise, program, kept)

    def _races(self, launch: Launch, premise: Bool) -> Iterator[tuple[str, Result]]:
        (one, ours), (other, theirs) = accesses_of(launch, ""), accesses_of(launch, "other ")
        apart = some(~a.equals(b) for a, b in zip(one.ids, other.ids, strict=True))
        for first, second in combinations_with_replacement(range(len(ours)), 2):
            if obligations.may_conflict(a := ours[first], b := theirs[second]):
                yield f"{a},", obligations.race(self.solver, premise, a, b, apart)

    def _initialised(self, steps: Sequence[Step], premise: Bool) -> Iterator[tuple[str, Result]]:
        """Whatever came from `empty` must be written whole by earlier launches, before anything reads any of it."""
        blank: dict[int, tuple[Frame, Result]] = {}
        so_far: dict[Frame, list[Access]] = {}
        for number, step in enumerate(steps):
            if isinstance(step, Blank):
                blank[step.frame.storage] = step.frame, obligations.breach(self.solver, premise, step.frame.extent > 0)
            elif isinstance(step, Filled):
                del blank[step.frame.storage]
            accesses = accesses_of(step, "")[1] if isinstance(step, Launch) else []
            reads = [
                Read(a.pointer.frame, f"`{a.pointer.name}`, at {a.where},") for a in accesses if a.verb != "writes"
            ]
            for read in [step] if isinstance(step, Read) else reads:
                if read.frame.storage in blank:
                    yield read.what, blank[read.frame.storage][1]
            for storage, (frame, before) in blank.items():
                if isinstance(step, Launch) and before != "never" and _stores(accesses, frame):
                    # What two launches load is unrelated, so a later one has variables of its own.
                    own = accesses_of(step, f"launch {number} ")[1] if frame in so_far else accesses
                    so_far[frame] = [*so_far.get(frame, ()), *_stores(own, frame)]
                    blank[storage] = frame, unwritten(self.solver, premise, so_far[frame])

    def _settle(self, claim: Claim, results: Iterable[tuple[str, Result]]) -> Iterator[Lead]:
        lost = any(each in self.obstacles for each in (claim, *_RESTS_ON.get(claim, ())))
        self.solver.limit = BRIEF_STEPS if lost else QUERY_STEPS  # Then only a quick counterexample is worth having.
        try:
            for what, result in results if self._setbacks[claim] < MAX_SETBACKS else ():
                self._setbacks[claim] += result != "never"
                if result == "undecided":
                    self.solver.limit = BRIEF_STEPS
                    self.give_up(f"{what} is beyond the solver's budget", [claim])
                elif isinstance(result, Breach):
                    sources = sorted(result.fault.variables, key=by_age)
                    if unknown := next((atom for atom in sources if atom.origin in ("data", "unmodelled")), None):
                        self.give_up(f"{what} depends on {_source(unknown.name)}", [claim])
                    else:
                        self.give_up(f"{what} may fail, but no run showed it", [claim])
                        point = self.smallest(result.condition, result.point)
                        program = point.get("id0", 0), point.get("id1", 0), point.get("id2", 0)
                        yield Lead(claim, point, program, result.confirm(point))
                        return
        except Unmodelled as gap:
            self.give_up(str(gap), [claim])
        finally:
            self.solver.limit = QUERY_STEPS

    def smallest(self, condition: Bool, point: Point) -> Point:
        sizes = sorted((a for a in condition.variables if a.origin == "size"), key=by_age)
        total: Int = sum(map(of_atom, sizes), lift(0))
        low = total.lo
        for _ in range(MAX_HALVINGS):
            if (high := evaluate(total, point)) <= low:
                break
            # Most faults are near the bottom, so the first steps are geometric.
            middle = low + min((high - low) // 2, 8 * max(low - total.lo, 1))
            found = self.solver.find(condition & (total <= middle), BRIEF_STEPS)
            point, low = (point, middle + 1) if isinstance(found, str) else ({**point, **found}, low)
        return point


def _stores(accesses: Iterable[Access], frame: Frame) -> list[Access]:
    return [access for access in accesses if access.verb == "writes" and access.pointer.frame == frame]


def _source(name: str) -> str:
    return name.partition(":")[2]
