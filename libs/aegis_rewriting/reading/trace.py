"""One symbolic pass over a kernel and its helpers, which notes every access and reduction."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from aegis_rewriting.reading.algebra import Atom, Scope, Test, Value, opaque
from aegis_rewriting.reading.expressions import combine, evaluate, sourced
from aegis_rewriting.reading.modules import LANGUAGE, Module, Project, argument, assigned_in, names_in, parameters

# Jit functions cannot recurse, but a file that does not compile may try.
MAX_CALL_DEPTH = 6
REDUCTIONS = ("sum", "max", "min", "argmax", "argmin", "reduce", "xor_sum")
# These keep their operand's axes, but mix its lanes all the same.
SCANS = ("cumsum", "cumprod", "associative_scan", "softmax", "sort", "dot")


@dataclass(frozen=True, eq=False)
class Access:
    call: ast.Call
    operation: str  # "load", "store", or the name of an atomic
    scope: Scope
    pointer: Value
    mask: ast.expr | None
    tests: tuple[Test, ...]
    value: Value  # what it writes

    @property
    def mask_position(self) -> int:
        return 1 if self.operation == "load" else 2

    @property
    def is_block(self) -> bool:
        return bool(self.pointer.roots_of("block")) and all(a.kind != "argument" for a in self.pointer.atoms)

    def feeds(self, value: Value) -> bool:
        return any(root.origin and root.origin[1] is self.call for root in value.roots_of("load"))

    def reaches(self, value: Value) -> bool:
        """Also through a reduction that leaves some axis, as from keys to their scores."""
        inner = (root.parts[0] for root in value.roots_of("reduced") if root.parts[0].rank > 1)
        return self.feeds(value) or any(map(self.reaches, inner))


@dataclass(frozen=True, eq=False)
class Reduction:
    """A place where lanes meet: an operand of a reduction, a scan or a dot."""

    operation: str
    operand: ast.expr
    value: Value
    scope: Scope
    axis: int | None = None  # counted from the last, where the source gives a number


class Trace:
    def __init__(self, project: Project, module: Module, kernel: ast.FunctionDef) -> None:
        self.module, self.kernel = module, kernel
        self.accesses: list[Access] = []
        self.reductions: list[Reduction] = []
        self.scopes: dict[ast.stmt, Scope] = {}  # as each statement starts
        self.inlined: set[ast.Call] = set()
        self.project = project
        self._seen: dict[ast.expr, Value] = {}  # the calls that only this pass can evaluate
        self._returns: list[list[Value]] = [[]]
        names = {name: Value.atom(Atom("argument", name)) for name in parameters(kernel)}
        self._entry = Scope(module, kernel, names)
        self._run(kernel.body, self._entry)

    @property
    def functions(self) -> dict[ast.FunctionDef, Module]:
        """The kernel, and every helper that it calls."""
        return {scope.function: scope.module for scope in self.scopes.values()}

    @property
    def limits(self) -> list[Value]:
        """Each `index - bound` that a mask or a block pointer keeps negative."""
        masks = [test.excess for access in self.accesses for test in access.tests]
        return masks + [edge for access in self.accesses for edge in self.edges(access)]

    def value_of(self, node: ast.expr, module: Module) -> Value:
        """Of an expression anywhere in the traced source."""
        return evaluate(
            node, self.scopes.get(module.statement(node), self._entry), lambda call, _: self._seen.get(call)
        )

    def rank_of(self, node: ast.expr, module: Module) -> int:
        return self.value_of(node, module).rank

    def edges(self, access: Access) -> Iterator[Value]:
        """`index - size` along each axis of a block pointer, where it was made."""
        for module, call in filter(None, (block.origin for block in access.pointer.roots_of("block"))):
            given = (argument(call, name, at) for name, at in (("shape", 1), ("offsets", 3), ("block_shape", 4)))
            for size, start, length in zip(*(self.value_of(n, module).items if n else () for n in given), strict=False):
                yield start + opaque("arange", [length], "lane", 1) - size

    def _value(self, node: ast.expr, scope: Scope) -> Value:
        return evaluate(node, scope, self._noted)

    def _noted(self, call: ast.Call, scope: Scope) -> Value | None:
        if value := self._call(call, scope):
            self._seen[call] = value
        return value

    def _run(self, body: Sequence[ast.stmt], scope: Scope) -> Scope:
        for statement in body:
            self.scopes[statement] = scope
            scope = self._step(statement, scope)
        return scope

    def _step(self, statement: ast.stmt, scope: Scope) -> Scope:
        match statement:
            case ast.Assign(targets=[target], value=node) | ast.AnnAssign(target=target, value=ast.expr() as node):
                return _bind(scope, target, self._value(node, scope))
            case ast.AugAssign(target=target, op=op, value=node):
                return _bind(scope, target, combine(evaluate(target, scope), op, self._value(node, scope), node, scope))
            case ast.Expr(value=node):
                self._value(node, scope)
            case ast.Return(value=ast.expr() as node):
                self._returns[-1].append(self._value(node, scope))
            case ast.If(test=test, body=body, orelse=orelse):
                self._value(test, scope)
                one, other = self._run(body, scope).names, self._run(orelse, scope).names
                differing = {n: opaque("either", [v, other[n]]) for n, v in one.items() if other.get(n, v) != v}
                return replace(scope, names={**one, **other, **differing})
            case ast.For() | ast.While():
                return self._loop(statement, scope)
        return scope

    def _loop(self, loop: ast.For | ast.While, scope: Scope) -> Scope:
        """Runs the body once, as iteration number `trip`."""
        steps = _steps(loop, scope)
        limits: list[Value] = []
        match loop:
            case ast.For(iter=ast.Call(args=args)) if args:
                given = [self._value(arg, scope) for arg in args]
                limits = [Value(), *given, Value.number(1)] if len(given) == 1 else [*given, Value.number(1)][:3]
            case ast.While(test=ast.Compare(left=ast.Name(id=name), ops=[ast.Lt() | ast.Gt()], comparators=[stop])):
                limits = [scope.names[name], evaluate(stop, scope), steps[name]] if name in steps else []
        trip = opaque(f"line {loop.lineno}", limits, "trip", 0)
        inside = replace(scope, names={**scope.names, **{n: scope.names[n] + trip * s for n, s in steps.items()}})
        if isinstance(loop, ast.For):
            inside = _bind(inside, loop.target, limits[0] + trip * limits[2] if limits else trip)
        after = self._run(loop.body, inside).names
        return replace(scope, names={name: after[name] for name in scope.names})

    def _call(self, call: ast.Call, scope: Scope) -> Value | None:
        module = scope.module
        if helper := self.project.definition(module, call.func):
            return self._inline(call, scope, *helper)
        name, operands = module.called(call), module.operands(call)
        if name in ("load", "store") or (name.startswith("atomic_") and name != "atomic_cas"):
            return self._access(call, name, scope) if module.dotted(call.func).startswith(LANGUAGE) else None
        builtin = isinstance(call.func, ast.Name) and not module.dotted(call.func)
        if name not in (*REDUCTIONS, *SCANS) or builtin or not operands:
            return None
        values = [self._value(operand, scope) for operand in operands]
        mixed = list(zip(operands, values, strict=True))[: 2 if name == "dot" else 1]
        axis = _axis(operands[1] if len(operands) > 1 else argument(call, "axis"), values[0].rank, scope)
        self.reductions += [Reduction(name, operand, value, scope, axis) for operand, value in mixed]
        if name in SCANS:
            return opaque(name, values, rank=values[0].rank)
        along_one = len(operands) > 1 or argument(call, "axis") is not None
        rank = values[0].rank if argument(call, "keep_dims") else max(values[0].rank - 1, 0) * along_one
        return opaque(name, values, "reduced", rank)

    def _access(self, call: ast.Call, operation: str, scope: Scope) -> Value | None:
        values = {node: self._value(node, scope) for node in (*call.args, *(k.value for k in call.keywords))}
        pointer, mask = argument(call, "pointer", 0), argument(call, "mask", 1 if operation == "load" else 2)
        if pointer is None:
            return Value()
        mask = None if mask is None or ast.unparse(mask) == "None" else mask
        address = values[pointer]
        given = None if operation == "load" else argument(call, "value", 1) or argument(call, "val")
        tests, value = values[mask].tests if mask else (), values[given] if given else Value()
        self.accesses.append(Access(call, operation, scope, address, mask, tests, value))
        return sourced(opaque(f"{call.lineno}:{call.col_offset}", [address], "load"), call, scope)

    def _inline(self, call: ast.Call, scope: Scope, module: Module, helper: ast.FunctionDef) -> Value | None:
        if len(self._returns) > MAX_CALL_DEPTH:
            return None
        given = {name: argument(call, name, position) for position, name in enumerate(parameters(helper))}
        names = {name: self._value(node, scope) if node else opaque(name, []) for name, node in given.items()}
        self._returns.append([])
        self.inlined.add(call)
        self._run(helper.body, Scope(module, helper, names, (call, scope)))
        returned = self._returns.pop()
        return returned[0] if len(returned) == 1 else opaque("either", returned)


def _axis(given: ast.expr | None, rank: int, scope: Scope) -> int | None:
    if given is None or not rank or (number := evaluate(given, scope)).atoms:
        return None
    return (-1 - sum(n for _, n in number.terms)) % rank


def _bind(scope: Scope, target: ast.expr, value: Value) -> Scope:
    if isinstance(target, ast.Name):
        return replace(scope, names={**scope.names, target.id: value})
    for position, inner in enumerate(target.elts if isinstance(target, ast.Tuple) else ()):
        item = value.items[position] if position < len(value.items) else opaque(f"[{position}]", [value])
        scope = _bind(scope, inner, item)
    return scope


def _steps(loop: ast.For | ast.While, scope: Scope) -> dict[str, Value]:
    """What each iteration adds to the pointers and counters that the loop bumps."""
    steps: dict[str, Value] = {}
    changing = assigned_in(loop)
    for statement in loop.body:
        match statement:
            case ast.AugAssign(target=ast.Name(id=name), op=ast.Add() | ast.Sub() as op, value=step):
                pass
            case ast.Assign([ast.Name(id=name)], ast.BinOp(ast.Name(id=old), ast.Add() | ast.Sub() as op, step)) if (
                old == name
            ):
                pass
            case _:
                continue
        if name in scope.names and not changing.intersection(names_in(step)):
            steps[name] = combine(steps.get(name, Value()), op, evaluate(step, scope), step, scope)
    return steps
