"""A target as its text reads: what it would launch at the far corner of DOMAIN, and what those kernels do."""

import ast
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

from aegis.cases import Contract
from aegis.errors import AegisError
from aegis_knowledge.source import dry_run
from aegis_knowledge.source.dry_run import Launch
from aegis_knowledge.source.shapes import Size, Tensor
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Atom, Value, farthest
from aegis_rewriting.reading.modules import Module, Project, argument, parameters
from aegis_rewriting.reading.trace import MAX_CALL_DEPTH, Access, Trace

# With its helpers written out. Following names is quadratic in this, and the libraries surveyed stay below half of it.
MAX_KERNEL_NODES = 20_000
MAX_LAUNCHES = 16


def name_of(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def calls(nodes: Iterable[ast.AST], *names: str) -> list[ast.Call]:
    return [node for node in nodes if isinstance(node, ast.Call) and name_of(node) in names]


def operations(nodes: Iterable[ast.AST], *kinds: type[ast.operator]) -> list[ast.BinOp]:
    return [node for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, kinds)]


def mentions(nodes: Iterable[ast.AST], *words: str) -> bool:
    """As an attribute, a keyword or a string."""
    fields = {ast.Attribute: "attr", ast.keyword: "arg", ast.Constant: "value"}
    return any(getattr(node, fields.get(type(node), ""), None) in words for node in nodes)


class Kernel:
    """One launch of a kernel, with its helpers."""

    def __init__(self, launch: Launch, trace: Trace) -> None:
        self.launch, self.trace = launch, trace
        self._homes = {node: function for function in trace.functions for node in ast.walk(function)}
        self.nodes = list(self._homes)

    def behind(self, expression: ast.AST | None) -> list[ast.AST]:
        """The expression and all that its names were ever bound to, up to and including the loads that give data."""
        found: dict[ast.AST, None] = {}
        pending = [expression] if expression else []
        while pending:
            if (node := pending.pop()) not in found:
                found[node] = None
                pending += self._sources.get(node, () if calls([node], "load") else ast.iter_child_nodes(node))
        return list(found)

    def operands(self, *names: str) -> Iterator[list[ast.AST]]:
        """What stands behind the first argument of each such call."""
        return (self.behind(call.args[0]) for call in calls(self.nodes, *names) if call.args)

    def value_of(self, node: ast.expr) -> Value:
        return self.trace.value_of(node, self.trace.functions[self._homes[node]])

    def farthest(self, value: Value) -> float:
        """NaN if it is not known."""
        numbers = {name: size.value for name, size in self.launch.arguments.items() if isinstance(size, Size)}
        x, y, z = (size.value if (size := self.extent(axis)) else 1 for axis in range(3))
        return farthest(value, numbers, (x, y, z))

    def extent(self, axis: int) -> Size | None:
        """Of the grid."""
        return next((size for size in self.launch.grid[axis : axis + 1] if isinstance(size, Size)), None)

    def axis_of(self, program: Atom) -> int:
        return int(axis) if math.isfinite(axis := self.farthest(program.parts[0])) else 0

    def given(self, value: Value) -> Iterator[object]:
        """What the launch passes for each argument that the value is computed from."""
        return (self.launch.arguments.get(atom.name) for atom in value.roots_of("argument"))

    def tensor_of(self, access: Access) -> Tensor | None:
        own = (self.launch.arguments.get(atom.name) for atom in access.pointer.atoms)
        blocks = (given for block in access.pointer.roots_of("block") for given in self.given(block.parts[0]))
        return next((given for given in (*own, *blocks) if isinstance(given, Tensor)), None)

    def is_certain(self, access: Access) -> bool:
        """No branch stands before it, but for flags that this launch sets. Any other may be what makes it safe."""
        places = [(access.call, access.scope)]
        while caller := places[-1][1].caller:
            places.append(caller)
        paths = ([call, *scope.module.ancestors(call)] for call, scope in places)
        branches = ((outer, inner) for path in paths for inner, outer in pairwise(path) if isinstance(outer, ast.If))
        return all(
            isinstance(branch.test, ast.Name) and self.farthest(self.value_of(branch.test)) == (inner in branch.body)
            for branch, inner in branches
        )

    @cached_property
    def _sources(self) -> dict[ast.AST, list[ast.expr]]:
        """For each name that is read, and each call of a helper, the expressions that it may stand for."""
        bound: dict[tuple[ast.FunctionDef, str], list[ast.expr]] = defaultdict(list)
        sources: dict[ast.AST, list[ast.expr]] = {}
        for function in self.trace.functions:
            for binding in flow.bindings(function):
                bound[function, binding.name].append(binding.value)
        for scope in self.trace.scopes.values():
            if scope.caller and (call := scope.caller[0]) not in sources:
                returns = (node for node in ast.walk(scope.function) if isinstance(node, ast.Return))
                sources[call] = [node.value for node in returns if node.value]
                for position, name in enumerate(parameters(scope.function)):
                    bound[scope.function, name] += filter(None, [argument(call, name, position)])
        return sources | {n: bound[home, n.id] for n, home in self._homes.items() if isinstance(n, ast.Name)}


class Program:
    def __init__(self, target: str, files: Mapping[str, bytes], contract: Contract) -> None:
        self.contract = contract
        self._project = Project(target, files)
        self._modules: dict[str, Module | None] = {}
        for name in sorted(name for name in files if name.endswith(".py")):
            with suppress(AegisError):  # A module that the target names, and may never import.
                self._modules[name] = self._project.module(name)
        self.target = self._modules.get(target)
        self._jitted = [
            Launch(module, node)
            for module in filter(None, self._modules.values())
            for node in module.tree.body
            if isinstance(node, ast.FunctionDef) and dry_run.is_jit(node)
        ]

    def uses(self, *names: str) -> bool:
        return any(calls(ast.walk(each.kernel), *names) for each in self._jitted)

    @cached_property
    def kernels(self) -> list[Kernel]:
        """As launched at the largest sizes and at ragged ones. If no launch can be followed, with nothing known."""
        found = [launch for short in (0, 1) for launch in self._launches(short)]
        launches = found or self._jitted[:MAX_LAUNCHES]
        traces = {
            kernel: Trace(self._project, module, kernel)
            for module, kernel in dict.fromkeys((launch.module, launch.kernel) for launch in launches)
            if self._weight(module, kernel) <= MAX_KERNEL_NODES
        }
        return [Kernel(launch, traces[launch.kernel]) for launch in launches if launch.kernel in traces]

    def _launches(self, short: int) -> list[Launch]:
        """With each size this many points short of its largest."""
        sizes = {axis.name: axis.sizes[max(len(axis.sizes) - 1 - short, 0)] for axis in self.contract.size_axes}
        return dry_run.launches(self._project, self.target, self.contract, sizes)[:MAX_LAUNCHES] if self.target else []

    def _weight(self, module: Module, function: ast.FunctionDef, depth: int = 0) -> int:
        """Its nodes and those of each helper that it calls, counted no further than the limit."""
        weight = 0
        for node in ast.walk(function) if depth <= MAX_CALL_DEPTH else ():
            helper = self._project.definition(module, node.func) if isinstance(node, ast.Call) else None
            weight += 1 + (self._weight(*helper, depth + 1) if helper else 0)
            if weight > MAX_KERNEL_NODES:
                break
        return weight
