"""Follows `candidate(*inputs(...))` on sizes alone, to see what it would launch. None of the target's code is run.

It takes every branch, and one turn of a loop that is not over a tuple. What it does not understand is unknown.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from aegis.cases import Contract
from aegis_knowledge.source import shapes
from aegis_knowledge.source.shapes import Size, Tensor
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.modules import Module, Project, parameters

# Expressions in all, calls within calls, and the items of a `*tuple`. Past any of these, the rest is unknown.
MAX_STEPS = 20_000
MAX_DEPTH = 8
MAX_ITEMS = 64
# For a constant that an autotuner would choose.
USUAL_BLOCK = Size(64)

Names = dict[str, object]


@dataclass(frozen=True)
class Launch:
    module: Module
    kernel: ast.FunctionDef
    grid: tuple[object, ...] = ()
    arguments: Mapping[str, object] = field(default_factory=dict)
    empty: frozenset[Tensor] = frozenset()  # those that nothing had written before it


@dataclass(frozen=True)
class _Function:
    module: Module
    node: ast.FunctionDef | ast.Lambda
    names: Names = field(default_factory=dict, compare=False)  # that it closes over
    receiver: tuple[object, ...] = ()


@dataclass(frozen=True)
class _Launcher:
    kernel: _Function
    grid: object


@dataclass(frozen=True)
class _Class:
    methods: Mapping[str, _Function]


def is_jit(function: ast.FunctionDef) -> bool:
    return any("jit" in ast.unparse(decorator) for decorator in function.decorator_list)


def launches(project: Project, target: Module, contract: Contract, sizes: Mapping[str, int]) -> list[Launch]:
    run = _DryRun(project)

    def call(name: str, args: Sequence[object], keywords: Names) -> object:
        return run.call(run.value(ast.Name(name), target, {}), args, keywords)

    dims: Names = {name: Size(size) for name, size in sizes.items()}
    if call("valid", [], dims) == Size(0):  # How far the sizes go together is not known.
        dims = dict.fromkeys(dims)
    made, naming = call("inputs", [], dims), target.function("reference") or target.function("candidate")
    given = dict.fromkeys(parameters(naming) if naming else ())
    given |= zip(given, made if isinstance(made, tuple) else [made], strict=False)
    for argument in contract.arguments:
        strided = bool({"transposed", "sliced"} & {*argument.layouts})
        given[argument.name] = Tensor(getattr(given.get(argument.name), "shape", None), given=True, strided=strided)
    call("candidate", [*given.values()], {})
    return run.launches


class _DryRun:
    def __init__(self, project: Project) -> None:
        self.launches: list[Launch] = []
        self._project = project
        self._globals: dict[Module, Names] = {}
        self._steps = self._depth = 0

    def call(self, callee: object, args: Sequence[object], keywords: Names) -> object:
        if isinstance(callee, _Launcher):
            self._launch(callee, args, keywords)
        if not isinstance(callee, _Function) or self._depth == MAX_DEPTH:
            return None
        self._depth += 1
        names = callee.names | self._passed(callee, args, keywords)
        if isinstance(callee.node, ast.Lambda):
            names["return"] = self.value(callee.node.body, callee.module, names)
        else:
            if any("contiguous" in ast.unparse(decorator) for decorator in callee.node.decorator_list):
                _trust(*args)
            self._run(callee.node.body, callee.module, names)
        self._depth -= 1
        return names.get("return")

    def value(self, node: ast.AST | None, module: Module, names: Names) -> object:
        def of(inner: ast.AST | None) -> object:
            return self.value(inner, module, names)

        self._steps += 1
        match node if self._steps <= MAX_STEPS else None:
            case ast.Constant(value=int(number)):
                return Size(number)
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name) if name in names:
                return names[name]
            case ast.Name() | ast.Attribute() as name if found := self._project.definition(module, name):
                return _Function(*found)
            case ast.Name(id=name):
                return self._globals_of(module).get(name)
            case ast.Attribute(value=owner, attr=attribute):
                held = of(owner)
                return held.shape if isinstance(held, Tensor) and attribute == "shape" else shapes.item(held, attribute)
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return self._items(items, module, names)
            case ast.Dict(keys=keys, values=values):
                return {key: of(value) for key, value in zip(map(of, keys), values, strict=True) if type(key) is str}
            case ast.GeneratorExp(item, [loop]) | ast.ListComp(item, [loop]):
                made = tuple(self.value(item, module, own) for own in _turns(loop.target, of(loop.iter), dict(names)))
                return made if len(made) > 1 else None
            case ast.Lambda() as function:
                return _Function(module, function, names)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return shapes.combine(Size(0), ast.Sub(), of(operand))
            case ast.BinOp(ast.BinOp(size, ast.Add() | ast.Sub() as op, extra), ast.FloorDiv(), divisor):
                return shapes.quotient(of(size), op, of(extra), of(divisor))
            case ast.BinOp(left, op, right):
                return shapes.combine(of(left), op, of(right))
            case ast.Compare(left, [op, *_], [right, *_]):
                _trust(*(sides := (of(left), of(right))))
                return shapes.combine(sides[0], op, sides[1])
            case ast.IfExp(test, body, orelse):
                return of(orelse if of(test) == Size(0) else body)
            case ast.Subscript(value=whole, slice=ast.Slice(lower, upper)):
                return shapes.item(of(whole), slice(*(getattr(of(end), "value", None) for end in (lower, upper))))
            case ast.Subscript(value=whole, slice=index):
                held, at = of(whole), of(index)
                return _Launcher(held, at) if isinstance(held, _Function) else shapes.item(held, at)
            case ast.Call() as call:
                return self._called(call, module, names)
            case ast.BoolOp(op, values):
                return Size(0) if Size(0) in [*map(of, values)] and isinstance(op, ast.And) else None
            case ast.UnaryOp(operand=operand):
                of(operand)
        return None

    def _globals_of(self, module: Module) -> Names:
        if module not in self._globals:
            names = self._globals[module] = {}
            settings = [n for n in module.tree.body if isinstance(n, ast.Assign | ast.AnnAssign | ast.ClassDef)]
            self._run(settings, module, names)
        return self._globals[module]

    def _run(self, body: Sequence[ast.AST], module: Module, names: Names) -> None:
        for node in body if self._steps <= MAX_STEPS else ():
            match node:
                case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, value):
                    _bind(target, self.value(value, module, names), names)
                case ast.AugAssign(target, op, value):
                    _bind(target, self.value(ast.BinOp(target, op, value), module, names), names)
                case ast.Return(value):
                    names["return"] = self.value(value, module, names)
                case ast.FunctionDef(name):
                    names[name] = _Function(module, node, names)
                case ast.ClassDef(name, body=members):
                    methods = (member for member in members if isinstance(member, ast.FunctionDef))
                    names[name] = _Class({method.name: _Function(module, method) for method in methods})
                case ast.For(target, items, inside):
                    for _ in _turns(target, self.value(items, module, names), names):
                        self._run(inside, module, names)
                case ast.expr():
                    self.value(node, module, names)
                case _:
                    self._run([*ast.iter_child_nodes(node)], module, names)

    def _called(self, call: ast.Call, module: Module, names: Names) -> object:
        args = self._items(call.args, module, names)
        keywords: Names = {}
        for keyword in call.keywords:
            given = self.value(keyword.value, module, names)
            keywords |= {keyword.arg: given} if keyword.arg else given if isinstance(given, dict) else {}
        if isinstance(call.func, ast.Attribute) and not module.dotted(call.func):
            return self._method(self.value(call.func.value, module, names), call.func.attr, args, keywords)
        match self.value(call.func, module, names), args:
            case _Class(methods), _:  # An instance stands for what calling it does.
                forward = methods.get("forward") or methods.get("__call__")
                return forward and replace(forward, receiver=({},))
            case None, [_Function() as decorated]:
                return decorated
            case None, _:
                name = module.called(call)
                return keywords if name == "dict" else shapes.function(name, args, keywords)
            case callee, _:
                return self.call(callee, args, keywords)

    def _method(self, owner: object, name: str, args: Sequence[object], keywords: Names) -> object:
        match owner, name:
            case Tensor() as tensor, _:
                return shapes.method(tensor, name, args, keywords)
            case dict(context), "save_for_backward":
                context["saved_tensors"] = args
            case _Class(methods), "apply":  # An autograd function: forward, and then backward.
                shared: Names = {}
                result = self.call(methods.get("forward"), [shared, *args], {})
                self.call(methods.get("backward"), [shared, Tensor(getattr(result, "shape", None))], {})
                return result
        return None

    def _launch(self, launcher: _Launcher, args: Sequence[object], keywords: Names) -> None:
        kernel = launcher.kernel
        if not isinstance(node := kernel.node, ast.FunctionDef):
            return
        arguments = self._passed(kernel, args, keywords)
        for call in flow.calls(kernel.module, node.decorator_list, "heuristics"):
            rules = self.value(next(iter(call.args), None), kernel.module, {})
            for name, rule in rules.items() if isinstance(rules, dict) else ():
                arguments[name] = self.call(rule, [arguments], {})
        constants = (arg.arg for arg in node.args.args if arg.annotation and "constexpr" in ast.unparse(arg.annotation))
        arguments = dict.fromkeys(constants, USUAL_BLOCK) | arguments
        grid = self.call(launcher.grid, [arguments], {}) or launcher.grid
        empty = frozenset(given for given in arguments.values() if isinstance(given, Tensor) and given.empty)
        self.launches.append(Launch(kernel.module, node, grid if isinstance(grid, tuple) else (), arguments, empty))
        for tensor in empty:
            tensor.empty = False

    def _passed(self, callee: _Function, args: Sequence[object], keywords: Names) -> Names:
        signature = callee.node.args
        order = [arg.arg for arg in (*signature.posonlyargs, *signature.args)]
        defaults = zip(reversed(order), reversed(signature.defaults), strict=False)
        passed = {name: self.value(default, callee.module, {}) for name, default in defaults}
        return passed | dict(zip(order, (*callee.receiver, *args), strict=False)) | keywords

    def _items(self, nodes: Sequence[ast.expr], module: Module, names: Names) -> tuple[object, ...]:
        """Up to the first `*items` whose length is not known."""
        items: list[object] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self.value(node, module, names))
            elif isinstance(several := self.value(node.value, module, names), tuple) and len(several) <= MAX_ITEMS:
                items += several
            else:
                break
        return tuple(items)


def _bind(target: ast.expr, value: object, names: Names) -> None:
    match target:
        case ast.Name(id=name):
            names[name] = value
        case ast.Attribute(ast.Name(id=owner), name) if isinstance(held := names.get(owner), dict):
            held[name] = value
        case ast.Tuple(elts=targets):
            items = value if isinstance(value, tuple) and len(value) == len(targets) else [None] * len(targets)
            for inner, item in zip(targets, items, strict=True):
                _bind(inner, item, names)


def _turns(target: ast.expr, items: object, names: Names) -> Iterator[Names]:
    for item in items if isinstance(items, tuple) else [None]:
        _bind(target, item, names)
        yield names


def _trust(*values: object) -> None:
    """A wrapper that tests a stride is taken to handle what it finds."""
    for value in values:
        if tensor := value if isinstance(value, Tensor) else getattr(value, "last_stride_of", None):
            tensor.strided = False
