"""Rows per program: a kernel that takes one short row takes a tile of them.

The program's number becomes a column of row numbers, and each `arange` a row of lanes. Broadcasting does the rest.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from aegis_evolver.moves.parent import Change, Parent, by_promise, doublings
from aegis_rewriting import edits, launching
from aegis_rewriting.copying import Names, code_of, copied, has_own_lines, within
from aegis_rewriting.edits import Repair, Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Placed, argument, assigned_in
from aegis_rewriting.reading.phrases import conjunction
from aegis_rewriting.reading.rows import SHAPED, folds, is_lanewise
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import tile_size, walks

COUNTS = (2, 4, 8, 16, 32)
# In elements.
IDEAL_TILE, MAX_TILE = 2048, 8192


def propose(parent: Parent) -> list[Change]:
    return by_promise(pair for kernel in parent.kernels if _has_rows(kernel) for pair in _tiled(parent, kernel))


def _tiled(parent: Parent, kernel: Kernel) -> Iterator[tuple[float, Change]]:
    size = tile_size(kernel, kernel.launches[0])
    ranked = sorted((doublings(count * size, IDEAL_TILE), count) for count in COUNTS if count * size <= MAX_TILE)
    for rank, count in ranked[:2]:  # From there on it is a block size like any other.
        yield rank, parent.changed("kernel", Tiling(kernel, Names(kernel.trace.kernel)).edit(count))


def _has_rows(kernel: Kernel) -> bool:
    """Whether the first axis of its grid counts rows, which all go the same way through it."""
    trace, module, function = kernel.trace, kernel.trace.module, kernel.trace.kernel
    if not (is_lanewise(kernel) and has_own_lines(module, function)) or flow.calls(module, function, "num_programs"):
        return False
    nodes = list(ast.walk(function))
    choices = [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp)]
    choices += [node.iter for node in nodes if isinstance(node, ast.For)]
    along = [walk for access in trace.accesses for walk in walks(access)]
    hosts = launching.launches(kernel)
    return (
        bool(along and hosts and launching.place_for_parameter(function))
        and not any(_differs(trace.value_of(choice, module)) for choice in choices)
        and not any(_differs(walk.offset) for walk in along)
        and all(_differs(access.pointer) for access in trace.accesses if access.operation == "store")
        and all(launching.grid_at(host) for host in hosts)
    )


def _differs(value: Value) -> bool:
    """Between rows."""
    return bool(value.roots_of("reduced")) or any(not root.parts[0].terms for root in value.roots_of("program"))


@dataclass(frozen=True)
class Tiling:
    kernel: Kernel
    names: Names

    def edit(self, count: int) -> Repair:
        kernel, module = self.kernel, self.kernel.trace.module
        size, rows, n_rows, inside = map(self.names, ("ROWS", "rows", "n_rows", "row_mask"))
        statements = code_of(kernel.trace.kernel)
        numbers = f"{module.spell('program_id')}(0) * {size} + {module.spell('arange')}(0, {size})[:, None]"
        opening = (f"{rows} = {numbers}", f"{inside} = {rows} < {n_rows}")
        splices = [edits.insert_before(module, statements[0], text) for text in opening]
        splices += [Splice(module.name, *module.span(s), copied(module, s, self._lifted)) for s in statements]
        splices += launching.pass_values(kernel, [n_rows], lambda host: (launching.grid_at(host) or [])[:1])
        splices += launching.pass_constant(kernel, size, lambda _: str(count))
        for host in launching.launches(kernel):
            cdiv = host.module.spell("cdiv", "triton")
            splices += launching.regrid(host, f"{cdiv}(", f", {count})")
        return edits.repair(module, f"Gave each program of `{kernel.name}` {count} rows.", *splices)

    def _lifted(self, node: Placed) -> str | None:
        trace, module, size = self.kernel.trace, self.kernel.trace.module, self.names("ROWS")
        if not isinstance(node, ast.expr):
            return None
        if self._starts_a_total(node):
            return f"{module.spell('full')}(({size}, 1), {module.code(node)}, {module.spell('float32')})"
        if not isinstance(node, ast.Call):
            return None
        name, value = module.called(node), trace.value_of(node, module)
        if node in folds(trace):
            return f"{module.spell(name)}({self._copy(module.operands(node)[0])}, axis=1, keep_dims=True)"
        if access := next((a for a in trace.accesses if a.call is node and _differs(a.pointer)), None):
            return self._masked(access)
        match name, node.args:
            case "program_id", _ if _differs(value):
                return self.names("rows")
            case "arange", _:
                return f"{module.code(node)}[None, :]"
            case "multiple_of", [_, multiple] if value.rank or _differs(value):
                return self._with(node, multiple, f"[{module.code(multiple)}, {module.code(multiple)}]")
            case _ if name in SHAPED and isinstance(shape := argument(node, "shape", 0), ast.Tuple | ast.List):
                return self._with(node, shape, f"({size}, {module.code(shape.elts[0]) if shape.elts else 1})")
        return None

    def _starts_a_total(self, node: ast.expr) -> bool:
        """A float that a loop goes on to change. Its shape may not change there, so it starts as a column."""
        module = self.kernel.trace.module
        bindings = (b for b in flow.bindings(self.kernel.trace.kernel) if b.value is node)
        loops = [n for n in ast.walk(self.kernel.trace.kernel) if isinstance(n, ast.For) and n.lineno > node.lineno]
        carried = any(binding.name in assigned_in(loop) for binding in bindings for loop in loops)
        bare = node.operand if isinstance(node, ast.UnaryOp) else node
        named = isinstance(bare, ast.Call) and module.called(bare) == "float"
        return carried and (named or (isinstance(bare, ast.Constant) and isinstance(bare.value, float)))

    def _masked(self, access: Access) -> str:
        inside = self.names("row_mask")
        if access.mask:
            return self._with(access.call, access.mask, conjunction([self._copy(access.mask), inside]))
        given = [*map(self._copy, access.call.args), *map(self._copy, access.call.keywords)]
        added = [f"mask={inside}", *["other=0"] * (access.operation == "load")]
        return f"{self._copy(access.call.func)}({', '.join([*given, *added])})"

    def _with(self, call: ast.Call, old: ast.expr, text: str) -> str:
        return within(self.kernel.trace.module, call, lambda part: text if part is old else self._lifted(part))

    def _copy(self, node: Placed) -> str:
        return copied(self.kernel.trace.module, node, self._lifted)
