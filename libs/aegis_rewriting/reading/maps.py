"""Launches in which element i of each output depends on element i of each input, and on no other."""

import ast
from dataclasses import dataclass

from aegis_rewriting.reading import flow
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, assigned_in, names_in, parameters
from aegis_rewriting.reading.rows import Row
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import name_of, named

_DESCRIBING = "shape size numel stride dtype device dim ndim new_empty new_zeros empty_like zeros_like".split()


@dataclass(frozen=True)
class Map:
    kernel: Kernel
    host: Host
    passed: dict[str, str]  # the wrapper's words for each parameter
    block: str
    length: str
    # By the wrapper's words for the tensor.
    loaded: dict[str, list[Access]]
    stored: dict[str, Access]

    @classmethod
    def of(cls, kernel: Kernel, host: Host) -> "Map | None":
        function, row = kernel.trace.kernel, Row.of(kernel)
        given = {name: ast.unparse(node) for name in parameters(function) if (node := host.passed(name))}
        straight = all(isinstance(s, ast.Assign | ast.AugAssign | ast.Expr) for s in function.body)
        plain = len(function.decorator_list) == 1 and not kernel.tuner and not assigned_in(function) & given.keys()
        if not (row and straight and plain and kernel.trace.module is host.module and host.function):
            return None
        walk, block, length = row.walk, name_of(row.walk.block), name_of(row.walk.bound)
        step = [walk.offset.coefficient(atom) for atom in walk.offset.atoms if atom.kind == "program"]
        flat = step == [walk.block] and len(walk.offset.terms) == 1 and kernel.launch_from(host).grid[1:] == (1, 1)
        if not (block and length and flat and len(given) == len(parameters(function))):
            return None
        found = cls(kernel, host, given, block, length, {}, {})
        for access in kernel.trace.accesses:
            tensor = kernel.tensor_of(access) or ""
            if access.pointer != named(tensor) + walk.index or len(access.tests) != 1 or given[tensor] in found.stored:
                return None
            if access.operation == "load":
                found.loaded.setdefault(given[tensor], []).append(access)
            else:
                found.stored[given[tensor]] = access
        return found if all(text.isidentifier() for text in found.stored) else None

    @property
    def function(self) -> ast.FunctionDef:
        return self.kernel.trace.kernel

    def is_runtime(self, parameter: str) -> bool:
        return parameter not in self.kernel.launches[0].constants

    def leads_to(self, later: "Map") -> bool:
        """Whether the later launch reads what this one stores, and this one could as well wait until then."""
        module = self.host.module
        mine, theirs = module.parents[self.host.call], later.host.module.parents[later.host.call]
        if not (isinstance(mine, ast.Expr) and isinstance(theirs, ast.Expr) and self.stored.keys() & later.loaded):
            return False
        lists = (value for _, value in ast.iter_fields(module.parents[mine]) if isinstance(value, list))
        body = next(statements for statements in lists if mine in statements)
        if theirs not in body[body.index(mine) + 1 :] or self._count() != later._count():
            return False
        needed = {name for value in self.host.ancestry(self.host.call) for name in names_in(value)}
        between = body[body.index(mine) + 1 : body.index(theirs)]
        uses = [use for statement in between for name in self.stored for use in flow.reads(statement, name)]
        memories = self._memories(later)
        return (
            all(isinstance(statement, ast.Assign) and not assigned_in(statement) & needed for statement in between)
            and all(is_described_only(module, use) for use in uses)
            and not any(isinstance(n, ast.Call) and not _is_idle(module, n) for s in between for n in ast.walk(s))
            and all(len(texts) == 1 or not texts & {*self.stored, *later.stored} for texts in memories.values())
        )

    def _memories(self, other: "Map") -> dict[object, set[str]]:
        """The wrapper's words for each piece of memory. Two views of one may be shifted against each other."""
        found: dict[object, set[str]] = {}
        for each in (self, other):
            for name in each.kernel.launches[0].tensors:
                found.setdefault(each.host.storage(name), set()).add(each.passed[name])
        return found

    def _count(self) -> str:
        """The number of elements, with a tensor that is made like another put down to that one."""
        host, count = self.host, self.host.origin(self.host.passed(self.length) or self.host.call)
        match count:
            case ast.Call(ast.Attribute(tensor, "numel")):
                while isinstance(made := host.origin(tensor), ast.Call) and host.module.called(made).endswith("_like"):
                    tensor = made.args[0]
                return f"{ast.unparse(tensor)}.numel()"
        return ast.unparse(count)


def is_described_only(module: Module, use: ast.Name) -> bool:
    """Whether this use of a tensor asks for its shape or type, and cannot reach its elements."""
    match module.parents[use]:
        case ast.Attribute(attr=attribute):
            return attribute in _DESCRIBING
        case ast.Call() as call:
            return module.called(call) in _DESCRIBING
    return False


def _is_idle(module: Module, call: ast.Call) -> bool:
    return module.called(call) in (*_DESCRIBING, "empty", "zeros", "cdiv", "next_power_of_2", "min", "max")
