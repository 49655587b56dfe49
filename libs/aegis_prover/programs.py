"""One arbitrary program of a launch: the value of any lane, and whether control reaches any block."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from aegis_prover.dataflow import is_within, may_stay_narrow
from aegis_prover.lanes import Index, Lane, joined, one_of
from aegis_prover.operations import RULES
from aegis_prover.terms import TRUE, Atom, Int, Origin, every, lift, long_division, maximum, some, variable
from aegis_prover.traces import Launch, Pointer
from aegis_prover.ttir import Block, Op, Unmodelled, Value

# Wider than any machine type, so that no demand on such a variable is met by its interval alone.
_UNBOUNDED = 2**80
# What these give has no sign until it is used, so taking it for unsigned is no wrap.
_RAW_BITS = ("tt.load", "tt.descriptor_load", "tt.atomic", "tt.bitcast")


@dataclass
class Program:
    """Two programs with different tags share no variable but the sizes."""

    launch: Launch
    tag: str
    written: Collection[int] = ()  # the storages that this launch writes, whose contents are then unknown
    _probed: frozenset[Op] = frozenset()  # loops whose variables stand for those of any trip
    _surveyed: frozenset[Op] = frozenset()  # `while` loops that are taken to go on for ever, to find where they end
    _sources: dict[Atom, Value] = field(default_factory=dict)
    _lanes: dict[tuple[Value, Index], Lane] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._slacks: dict[Op, tuple[Int, Int] | None] = {}
        grid = self.launch.grid
        self.ids = tuple(variable(f"{self.tag}id{axis}", 0, size.hi - 1, "index") for axis, size in enumerate(grid))
        self.exists = every(pid < size for pid, size in zip(self.ids, grid, strict=True))

    def at(self, value: Value, index: Index = ()) -> Lane:
        """A dimension of size 1 ignores its index, and that is all that broadcasting is."""
        index = tuple(lift(0) if size == 1 else i for i, size in zip(index, value.type.shape, strict=False))
        if (value, index) not in self._lanes:
            self._lanes[value, index] = self._evaluate(value, index)
        return self._lanes[value, index]

    def any_lane(self, value: Value, name: str = "lane") -> Index:
        sizes = enumerate(value.type.shape)
        return tuple(variable(f"{self.tag}{name}{axis}", 0, size - 1, "index") for axis, size in sizes)

    def fitted(self, value: Value, index: Index, where: str, *, unsigned: bool = False) -> Lane:
        """For an operation that looks at the bits."""
        if not value.type.is_integer:
            raise Unmodelled(f"{where} treats an address as a number")
        lane, half = self.at(value, index), 2 ** (value.type.bits - 1)
        if unsigned and value.op and value.op.name.startswith(_RAW_BITS):
            return joined(lane.term % (2 * half), lane)
        return lane.demanding(
            lane.term.within(0, 2 * half) if unsigned or half == 1 else lane.term.within(-half, half), where
        )

    def unknown(self, value: Value, index: Index, origin: Origin, why: str, span: tuple[int, int] | None = None) -> Int:
        """Any value of the type, or of `span`. The name says where it came from."""
        if value.type.is_pointer and span is None:
            raise Unmodelled(f"an address comes from {why}")
        half = 2 ** (value.type.bits - 1)
        lo, hi = span or ((-half, half - 1) if half > 1 else (0, 1))
        term = variable(f"{self.tag}{value.number}{[i.serial for i in index]}:{why}", lo, hi, origin)
        self._sources |= dict.fromkeys(term.variables, value)
        return term

    def reaches(self, block: Block) -> Lane:
        """Inside a loop, on one arbitrary trip."""
        owner = block.owner
        if _is_jumped_to(block):
            ways = [way for way, _ in self._jumps_to(block)]
            return Lane.of(some(way.truth for way in ways), *(demand for way in ways for demand in way.demands))
        if owner is None:
            return Lane.of(TRUE)
        outer = self.reaches(owner.block)
        if owner.name == "tt.call":
            return outer
        if owner.name == "scf.if":
            test = self.at(owner.operands[0])
            return outer.and_then(test if block is owner.regions[0] else test.negated())
        if owner.name == "scf.for":
            start, stop, step = self._bounds(owner)
            inside = start.term + self.trip(owner) * step.term < stop.term
            return outer.and_then(Lane.of(inside, *start.demands, *stop.demands, *step.demands))
        if owner.name == "scf.while":
            if slack := self._slack(owner):
                room, pace = slack
                tested = self.trip(owner).equals(0) | ((self.trip(owner) - 1) * pace <= room)
                outer = outer.and_then(Lane.of(tested).demanding(pace > 0, owner.where))
            return outer if block is owner.regions[0] else outer.and_then(self.at(owner.regions[0].ops[-1].operands[0]))
        raise Unmodelled(f"{owner.name} at {owner.where} touches memory")

    def trip(self, loop: Op) -> Int:
        """The last trip of a `while` is the one whose test fails."""
        if loop.name == "scf.for":
            start, stop, step = (self.at(value).term for value in loop.operands[:3])
            last = ((stop - start).hi - 1) // max(step.lo, 1)
        else:
            slack = None if loop in self._surveyed else self._slack(loop)
            last = slack[0].hi // max(slack[1].lo, 1) + 1 if slack else _UNBOUNDED
        first = loop.regions[0].args[0]
        trip = variable(f"{self.tag}trip{first.number}", 0, last, "index")
        self._sources |= dict.fromkeys(trip.variables, first)
        return trip

    def after(self, loop: Op, position: int, index: Index) -> Lane:
        """A loop's variable once the loop has ended."""
        start, stop, step = self._bounds(loop)
        trips = maximum((stop.term - start.term + step.term - 1) // step.term, lift(0))
        lane = self._carried(loop, loop.regions[0].args[1 + position], trips, index, loop.results[position])
        return joined(lane.term, lane, start, stop, step)

    def _bounds(self, loop: Op) -> tuple[Lane, Lane, Lane]:
        unsigned = loop.text.lstrip().startswith("unsigned")
        start, stop, step = (self.fitted(value, (), loop.where, unsigned=unsigned) for value in loop.operands[:3])
        # The counter is stepped before it is compared, so it must not wrap on its way past the end.
        steps_past = (stop.term - start.term + step.term - 1) // step.term * step.term
        limit = 2 ** (loop.operands[0].type.bits - 1)
        fits = stop.term + step.term <= limit
        fits = fits if fits is TRUE else fits | (stop.term <= start.term) | (start.term + steps_past < limit)
        return start, stop, step.demanding((step.term > 0) & fits, loop.where)

    def _slack(self, loop: Op) -> tuple[Int, Int] | None:
        """Of a `while` that counts: its test is `trip * step <= room`, and this is the room and the step."""
        if loop not in self._slacks:
            self._slacks[loop] = None
            *computing, condition = loop.regions[0].ops
            plain = loop.regions[0].args and all(op.name.startswith("arith.") for op in computing)
            if plain and loop not in self._surveyed | self._probed:
                survey = replace(self, _surveyed=self._surveyed | {loop}, _lanes={})
                test, trip = survey.at(condition.operands[0]).truth, survey.trip(loop)
                step, rest = long_division(test.args[0] if test.op == "le" else lift(0), trip)
                if step.hi > 0 and not self._varies(step.variables | rest.variables, loop):
                    self._slacks[loop] = -rest, step
        return self._slacks[loop]

    def _varies(self, atoms: Iterable[Atom], loop: Op) -> bool:
        return any(is_within(self._sources[atom], loop) for atom in atoms if atom in self._sources)

    def _evaluate(self, value: Value, index: Index) -> Lane:
        if value.block is not None:
            return self._argument(value, value.block, index)
        op = value.op
        assert op is not None
        if may_stay_narrow(op):
            return Lane(self.unknown(value, index, "unmodelled", f"arithmetic on under 32 bits at {op.where}"))
        if (rule := RULES.get(op.name)) and (lane := rule(self, op, value, index)):
            return lane
        from_data = op.name.startswith(("arith.cmpf", *_RAW_BITS))
        return Lane(self.unknown(value, index, "data" if from_data else "unmodelled", f"{op.name} at {op.where}"))

    def _argument(self, value: Value, block: Block, index: Index) -> Lane:
        owner = block.owner
        if block is self.launch.kernel.blocks[0]:
            given = self.launch.args[value.position]
            assert given is not None
            return Lane(lift(0), pointer=given) if isinstance(given, Pointer) else Lane(given)
        if owner is None or _is_jumped_to(block):
            return one_of([(taken, self.at(args[value.position], index)) for taken, args in self._jumps_to(block)])
        if owner.name == "tt.call":
            return self.at(owner.operands[value.position], index)
        if owner.name == "scf.while" and block is owner.regions[1]:
            return self.at(owner.regions[0].ops[-1].operands[1 + value.position], index)
        if owner in self._probed:
            pointer = self.at(_ends(owner, value)[0], index).pointer if value.type.is_pointer else None
            return Lane(self.unknown(value, index, "unmodelled", "a trip", (-_UNBOUNDED, _UNBOUNDED)), (), pointer)
        if owner.name == "scf.for" and value.position == 0:
            return Lane(self.at(owner.operands[0]).term + self.trip(owner) * self.at(owner.operands[2]).term)
        if owner.name == "scf.for" or owner in self._surveyed or (owner.name == "scf.while" and self._slack(owner)):
            return self._carried(owner, value, self.trip(owner), index, value)
        return Lane(self.unknown(value, index, "unmodelled", f"a variable of the loop at {owner.where}"))

    def _carried(self, loop: Op, carried: Value, trips: Int, index: Index, wanted: Value) -> Lane:
        """A loop's variable after some trips, if every trip adds the same to it."""
        probe = replace(self, _probed=self._probed | {loop}, _lanes={})
        first, handed_on = _ends(loop, carried)
        start, after = self.at(first, index), probe.at(handed_on, index)
        step = after.term - probe.at(carried, index).term
        used = step.variables.union(*(demand.variables for demand, _ in after.demands))
        if self._varies(used, loop) or after.pointer != start.pointer:
            return Lane(self.unknown(wanted, index, "unmodelled", f"a variable of the loop at {loop.where}"))
        return joined(start.term + trips * step, start, after)

    def _jumps_to(self, block: Block) -> list[tuple[Lane, list[Value]]]:
        blocks, ways = block.owner.regions if block.owner else self.launch.kernel.blocks, []
        for source in blocks:
            jump = source.ops[-1]
            for number, (label, args) in enumerate(jump.jumps):
                if label != block.label:
                    continue
                if blocks.index(source) >= blocks.index(block) or jump.name not in ("cf.br", "cf.cond_br"):
                    raise Unmodelled(f"the jump at {jump.where} is not followed")
                way = self.reaches(source)
                if jump.name == "cf.cond_br":
                    test = self.at(jump.operands[0])
                    way = way.and_then(test.negated() if number else test)
                ways.append((way, args))
        return ways


def _is_jumped_to(block: Block) -> bool:
    return bool(block.label) and (block.owner is None or block.owner.name == "tt.call")


def _ends(loop: Op, carried: Value) -> tuple[Value, Value]:
    """What a loop's variable starts as, and what each trip hands to the next."""
    place = carried.position - (loop.name == "scf.for")
    return loop.operands[place + 3 * (loop.name == "scf.for")], loop.regions[-1].ops[-1].operands[place]
