"""Block sizes: any power of two where a loop or the grid makes up for it, and else the least that covers a row."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from aegis_evolver.moves.parent import Change, Parent, by_promise, doublings
from aegis_rewriting import edits, launching
from aegis_rewriting.edits import Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel, numbers
from aegis_rewriting.reading.modules import Module, argument, assigned_in, names_in, parameters
from aegis_rewriting.reading.phrases import tight
from aegis_rewriting.reading.walks import Walk, name_of, named, seen, tile_size, walks

# Where a search starts, in elements: a side of a dot's result, its depth, one trip of a loop, and one program.
DOT_SIDE, DOT_DEPTH, TRIP, PROGRAM = 128, 64, 4096, 1024
DOT_SIDES = range(16, 257)
TILES = range(128, 2**15 + 1)


@dataclass(frozen=True)
class Block:
    kernel: Kernel
    host: Host
    name: str
    size: int
    module: Module
    source: ast.expr  # what sets it

    @property
    def walks(self) -> list[Walk]:
        lengths = (named(self.name), Value.number(self.size))
        return [walk for access in self.kernel.trace.accesses for walk in walks(access) if walk.block in lengths]


def propose(parent: Parent) -> list[Change]:
    ranked = []
    for kernel in parent.kernels:
        for host in kernel.hosts:
            for block in _blocks(kernel, host):
                for rank, text, splices in (*_fitted(block), *_resized(block)):
                    sentence = f"Changed `{block.name}` of `{kernel.name}` from {block.size} to {text}."
                    ranked.append((rank, parent.changed("launch", edits.repair(host.module, sentence, *splices))))
    return by_promise(ranked)


def _blocks(kernel: Kernel, host: Host) -> Iterator[Block]:
    """Those that an autotuner sets have no source here, and are left to it."""
    module, function = kernel.trace.module, kernel.trace.kernel
    shapes = [argument(call, "end", 1) for call in flow.calls(module, function, "arange")]
    shapes += [argument(call, "block_shape", 4) for call in flow.calls(module, function, "make_block_ptr")]
    lanes = (lane for access in kernel.trace.accesses for lane in access.pointer.roots_of("lane"))
    names = [name for shape in shapes if shape for name in names_in(shape)]
    defaults = dict(zip(reversed(function.args.args), reversed(function.args.defaults), strict=False))
    for name in dict.fromkeys([*names, *filter(None, (name_of(lane.parts[0]) for lane in lanes))]):
        size = numbers(kernel.launch_from(host)).get(name)
        if name not in parameters(function):
            match module.constant(ast.Name(name)):
                case ast.Call(args=[ast.Constant(value=int(size)) as literal]):
                    yield Block(kernel, host, name, size, module, literal)
        elif size and (passed := host.passed(name)):
            yield Block(kernel, host, name, size, host.module, host.origin(passed))
        elif size and (kernel.heuristic(name) or not kernel.tuner):
            default = next((value for arg, value in defaults.items() if arg.arg == name), None)
            if source := kernel.heuristic(name) or default:
                yield Block(kernel, host, name, size, module, source)


def _resized(block: Block) -> Iterator[tuple[float, str, list[Splice]]]:
    kernel, divisors = block.kernel, list(_divisors(block))
    looped = _steps_a_loop(block)
    if not divisors and not (looped and _is_shared_out_by_loops(block)):
        return
    others = max(tile_size(kernel, kernel.launch_from(block.host)) // block.size, 1)
    ideal = max((TRIP if looped else PROGRAM) // others, 1)
    if kernel.multiplies:
        ideal = DOT_SIDE if divisors else DOT_DEPTH
    for size in {block.size // 2, block.size * 2, ideal // 2, ideal, ideal * 2, ideal * 4} - {0, block.size}:
        if size in DOT_SIDES if kernel.multiplies else size * others in TILES:
            written = {d: d.value for d in divisors if isinstance(d, ast.Constant) and isinstance(d.value, int)}
            copies = [edits.replace(block.host.module, d, str(n - block.size + size)) for d, n in written.items()]
            if splices := _set(block, size):
                yield doublings(size, ideal), str(size), [*splices, *copies]


def _divisors(block: Block) -> Iterator[ast.expr]:
    """Where the host rounds up by it to count programs: by name, by its key in the arguments, or as numbers."""
    host, grid = block.host, block.host.grid_tuple()
    wholes = [*host.ancestry(host.call), *([grid[0]] if grid else [])]
    for node in dict.fromkeys(node for whole in wholes for node in ast.walk(whole)):
        match node:
            case ast.Call(args=[length, divisor]) if host.module.called(node) == "cdiv":
                literals = [divisor]
            case ast.BinOp(ast.BinOp(length, ast.Add() | ast.Sub(), extra), ast.FloorDiv(), divisor):
                literals = [extra, divisor] if getattr(extra, "value", None) == block.size - 1 else []
            case _:
                continue
        origin = host.origin(divisor)
        by_key = isinstance(divisor, ast.Subscript) and getattr(divisor.slice, "value", None) == block.name
        by_name = isinstance(origin, ast.Name) and ast.unparse(origin) == ast.unparse(block.source)
        if by_key or by_name or origin is block.source:
            yield divisor
        elif isinstance(divisor, ast.Constant) and divisor.value == block.size and _is_its_length(block, length):
            yield from literals


def _is_its_length(block: Block, length: ast.expr) -> bool:
    """Whether a division of this by the block's number can be for this block alone."""
    host, constants = block.host, block.kernel.launch_from(block.host).constants
    bounds = (host.passed(name) for walk in block.walks if walk.offset.terms and (name := name_of(walk.bound)))
    own = ast.unparse(host.origin(length)) in (ast.unparse(host.origin(bound)) for bound in bounds if bound)
    unique = all(name == block.name or value != block.size for name, value in constants.items())
    return isinstance(block.source, ast.Constant) and (own or unique)


def _steps_a_loop(block: Block) -> bool:
    steps: list[ast.expr] = []
    for function, module in block.kernel.trace.functions.items():
        for loop in ast.walk(function):
            if isinstance(loop, ast.While):
                steps += [statement.value for statement in loop.body if isinstance(statement, ast.AugAssign)]
            elif isinstance(loop, ast.For):
                counts = flow.calls(module, flow.ancestry(module, loop.iter), "cdiv")
                steps += [*getattr(loop.iter, "args", [])[2:], *(call.args[-1] for call in counts if call.args)]
    return any(isinstance(step, ast.Name) and step.id == block.name for step in steps)


def _is_shared_out_by_loops(block: Block) -> bool:
    """Whether the grid need not know of it: no program's place is a multiple of it, or programs loop until done."""
    trace = block.kernel.trace
    products = (trace.module.parents[name] for name in flow.reads(trace.kernel, block.name))
    places = (trace.value_of(node, trace.module) for node in products if isinstance(node, ast.BinOp))
    persistent = flow.calls(trace.module, trace.kernel, "num_programs")
    factors = (Value.atom(atom) for place in places for atom in place.atoms if atom.kind != "trip")
    return bool(persistent) or not any(factor.roots_of("program") for factor in factors)


def _set(block: Block, size: int) -> list[Splice]:
    """A size that the wrapper computes keeps following the input, within a new limit."""
    module, source, limit = block.module, block.source, "min" if size < block.size else "max"
    parts = source.args if isinstance(source, ast.Call) and module.called(source) in ("min", "max") else [source]
    for part in (block.host.origin(part) if module is block.host.module else part for part in parts):
        if isinstance(part, ast.Constant) and part.value == block.size:
            return [] if _is_read_elsewhere(block, part) else [edits.replace(module, part, str(size))]
    if not isinstance(source, ast.Name):
        return list(edits.wrap(module, source, f"{limit}(", f", {size})"))
    unpacked = flow.definition(module, source)
    text = f"{source.id} = {limit}({source.id}, {size})"
    return [edits.insert_after(module, unpacked.statement, text)] if unpacked else []


def _is_read_elsewhere(block: Block, number: ast.expr) -> bool:
    """A global that other code reads, as `inputs` or `reference` may, can mean more than a block's size."""
    module, own = block.module, {block.host.function, *block.kernel.trace.functions}
    names = assigned_in(module.statement(number)) if not module.around(number, ast.FunctionDef) else ()
    return any(own.isdisjoint(module.ancestors(use)) for name in names for use in flow.reads(module.tree, name))


def _fitted(block: Block) -> Iterator[tuple[float, str, list[Splice]]]:
    """Once a row is peeled, its block need hold only the whole vectors. Just past a power of two, that is half."""
    host, found = block.host, set(block.walks)
    if len(found) != 1 or (walk := found.pop()).offset.terms or not (whole := _whole_vectors(walk.bound)):
        return
    length, vector = whole
    needed = seen(named(length), block.kernel.launch_from(host)) // vector * vector
    given, passed = host.passed(length), host.passed(block.name)
    if guessed := block.source is block.kernel.heuristic(block.name):
        keyed = (node for node in ast.walk(block.source) if isinstance(node, ast.Subscript))
        given = next((node for node in keyed if getattr(node.slice, "value", None) == length), None)
    if not (given and (passed or guessed) and 0 < needed <= block.size // 2):
        return
    power = (block.module if guessed else host.module).spell("next_power_of_2", "triton")
    text = f"{power}(max({tight(ast.unparse(given))} // {vector} * {vector}, 1))"
    if guessed:
        splices = [edits.replace(block.module, block.source, text)]
    elif isinstance(block.source, ast.Call) and host.module.called(block.source) == "next_power_of_2":
        parts = dict.fromkeys(node for whole in host.ancestry(host.call) for node in ast.walk(whole))
        copies = [n for n in parts if isinstance(n, ast.Call) and ast.dump(n) == ast.dump(block.source)]
        splices = [edits.replace(host.module, copy, text) for copy in copies]
    else:
        splices = launching.set_option(host, block.name, text)
    yield -1, f"{1 << int(needed - 1).bit_length()}, which holds a row's whole vectors", splices


def _whole_vectors(bound: Value) -> tuple[str, int] | None:
    """The `n` and `v` of `maximum(n - head, 0) // v * v`, where `head` is a remainder."""
    match bound.terms:
        case [([quotient], vector)] if quotient.name == "FloorDiv" and quotient.parts[1] == Value.number(vector):
            for clamp in (atom for atom in quotient.parts[0].atoms if atom.name == "maximum"):
                head = Value.of(((atom,), 1) for atom in clamp.parts[0].atoms if atom.name == "Mod")
                if quotient.parts[0] == Value.atom(clamp) and (length := name_of(clamp.parts[0] + head)):
                    return length, vector
    return None
