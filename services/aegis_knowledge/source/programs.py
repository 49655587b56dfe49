"""A rough reading of a target: which calls its kernels make, and what their arguments depend on."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from aegis import sources
from aegis.cases import Contract
from aegis.errors import AegisError

# Following names is quadratic in a kernel's size. The largest in the libraries surveyed has a fifth of this.
MAX_KERNEL_NODES = 20_000
_CONTRACT = ("inputs", "reference", "valid")
_MASK_POSITIONS = {"load": 1, "store": 2, "atomic": 2}


def name_of(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def calls(nodes: Iterable[ast.AST], *names: str) -> list[ast.Call]:
    return [node for node in nodes if isinstance(node, ast.Call) and name_of(node) in names]


def operations(nodes: Iterable[ast.AST], kind: type[ast.operator]) -> list[ast.BinOp]:
    return [node for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, kind)]


def mentions(nodes: Iterable[ast.AST], *words: str) -> bool:
    """As an attribute, a keyword or a string."""
    fields = {ast.Attribute: "attr", ast.keyword: "arg", ast.Constant: "value"}
    return any(getattr(node, fields.get(type(node), ""), None) in words for node in nodes)


def argument(call: ast.Call, position: int, keyword: str) -> ast.expr | None:
    named = (each.value for each in call.keywords if each.arg == keyword)
    return call.args[position] if position < len(call.args) else next(named, None)


@dataclass(frozen=True)
class Access:
    kind: str  # load, store or atomic
    call: ast.Call
    pointer: list[ast.AST]  # all that it is computed from
    mask: list[ast.AST]


class Kernel:
    def __init__(self, function: ast.FunctionDef) -> None:
        self.nodes = list(ast.walk(function))
        self._values: dict[str, list[ast.expr]] = defaultdict(list)
        for node in self.nodes:
            match node:
                case ast.Assign(targets=[target, *_], value=value) | ast.For(target=target, iter=value):
                    self._bind(target, value)
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._bind(target, value)
                case ast.AugAssign(target=ast.Name() as target, op=operator, value=value):
                    self._bind(target, ast.BinOp(target, operator, value))

    def behind(self, expression: ast.AST | None) -> list[ast.AST]:
        """The expression and all that its names were ever bound to, up to and including the loads that give data."""
        found: list[ast.AST] = []
        pending, followed = [expression] if expression else [], set()
        while pending:
            found.append(node := pending.pop())
            if isinstance(node, ast.Name) and node.id not in followed:
                followed.add(node.id)
                pending += self._values.get(node.id, ())
            elif not calls([node], "load"):
                pending += ast.iter_child_nodes(node)
        return found

    @cached_property
    def accesses(self) -> list[Access]:
        return [
            Access(kind, call, self.behind(argument(call, 0, "pointer")), self.behind(argument(call, position, "mask")))
            for call in self.nodes
            if isinstance(call, ast.Call) and (position := _MASK_POSITIONS.get(kind := name_of(call).partition("_")[0]))
        ]

    def operands(self, *names: str) -> Iterator[list[ast.AST]]:
        """What stands behind the first argument of each such call."""
        return (self.behind(call.args[0]) for call in calls(self.nodes, *names) if call.args)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        for name in ast.walk(target):
            if isinstance(name, ast.Name):
                self._values[name.id].append(value)


class Program:
    def __init__(self, files: Mapping[str, bytes], contract: Contract) -> None:
        self.contract = contract
        self.kernels: list[Kernel] = []
        self.host: list[ast.AST] = []  # the wrappers
        for node in (node for name in sorted(files) for node in _statements(name, files[name])):
            if isinstance(node, ast.FunctionDef) and any("jit" in ast.unparse(each) for each in node.decorator_list):
                self.kernels += [Kernel(node)] * (sum(1 for _ in ast.walk(node)) <= MAX_KERNEL_NODES)
            elif isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name not in _CONTRACT:
                self.host += ast.walk(node)

    def accesses(self, *kinds: str) -> list[Access]:
        return [each for kernel in self.kernels for each in kernel.accesses if not kinds or each.kind in kinds]

    def uses(self, *names: str) -> bool:
        return any(calls(kernel.nodes, *names) for kernel in self.kernels)


def _statements(name: str, data: bytes) -> list[ast.stmt]:
    try:
        return sources.parse(name, data).body if name.endswith(".py") else []
    except AegisError:  # A module that the target names, and may never import.
        return []
