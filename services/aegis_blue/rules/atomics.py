"""Programs that race to update one element: turns load, combine and store into one atomic."""

import ast
from collections.abc import Iterator

from aegis_blue import masking, starting
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair, Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument
from aegis_rewriting.reading.phrases import tight
from aegis_rewriting.reading.trace import Access

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "add",
    ast.BitOr: "or",
    ast.BitAnd: "and",
    ast.BitXor: "xor",
}
_FUNCTIONS = {"maximum": "max", "max": "max", "minimum": "min", "min": "min"}
_HINTS = ("cache_modifier", "eviction_policy")


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("race"):
        return
    for kernel in scene.kernels:
        accesses = [access for access in kernel.trace.accesses if not access.is_block]
        stores = [access for access in accesses if access.operation == "store"]
        raced = [a for symptom in scene.symptoms("race") for a in kernel.accesses_at(symptom.site) if a in stores]
        stores = list(dict.fromkeys([*raced, *stores]))
        pairs = [(a, s) for s in stores for a in accesses if a.operation == "load" and a.pointer == s.pointer]
        fused = [repair for load, store in pairs for repair in _fuse(kernel, load, store)]
        yield from ((repair,) for repair in fused)
        yield tuple(fused)
        for store in stores if not fused else ():
            yield from _clearing(kernel, store) if not store.value.varies else _overwriting(kernel, store)


def _fuse(kernel: Kernel, load: Access, store: Access) -> Iterator[Repair]:
    """Follows the old value through casts and one name to where it is combined, and takes it out there."""
    module, old = load.scope.module, _with_casts(load.scope.module, load.call)
    uses, splices = [old], []
    match module.parents[old]:
        case ast.Assign(targets=[ast.Name(id=name)]) as definition:
            named = flow.reads(load.scope.function, name)
            uses = [use for use in named if any(b.value is old for b in flow.reaching(module, use))]
            last = [b for b in flow.bindings(load.scope.function) if b.name == name][-1]
            loop = flow.loop_around(module, definition)
            steps = (b for b, _ in flow.accumulations(module, load.scope.function) if b.name == name)
            if step := next((b for b in steps if flow.loop_around(module, b.statement) is not loop), None):
                yield _from_neutral(kernel, load, store, step)
                return
            if isinstance(update := last.statement, ast.AugAssign) and type(update.op) in _OPERATORS:
                always = module.parents[update] is module.parents[definition]
                yield _from_nothing(store, definition, update) if always else _from_neutral(kernel, load, store, last)
                return
            uses, splices = [_with_casts(module, use) for use in uses], [edits.remove(module, definition)]
    for dot in flow.calls(module, load.scope.function, "dot"):
        if [argument(dot, "acc", 2)] == uses:
            yield _atomic(store, "add", *splices, edits.without_arguments(module, dot, uses))
    for combination, kind, rest in _combinations(module, uses):
        if isinstance(combination, ast.AugAssign):
            yield _atomic(store, kind, *splices, edits.remove(module, combination))
        elif isinstance(combination, ast.If):
            yield _atomic(store, kind, *splices, edits.unwrap(module, combination))
        else:
            yield _atomic(store, kind, *splices, edits.replace(module, combination, rest))


def _combinations(module: Module, uses: list[ast.expr]) -> Iterator[tuple[ast.expr | ast.stmt, str, str]]:
    """Where the old value meets the new one, the atomic that does the same, and the new one's source."""
    old = min(uses, key=module.span, default=None)
    match module.parents[old] if old else None:
        case ast.AugAssign(op=op) as update if len(uses) == 1 and type(op) in _OPERATORS:
            yield update, _OPERATORS[type(op)], ""
        case ast.BinOp(left, op, right) as total if len(uses) == 1 and type(op) in _OPERATORS:
            rest = module.code(right if left is old else left)
            yield total, _OPERATORS[type(op)], f"-{tight(rest)}" if isinstance(op, ast.Sub) else rest
        case ast.Call(args=[left, right]) as extreme if len(uses) == 1 and module.called(extreme) in _FUNCTIONS:
            yield extreme, _FUNCTIONS[module.called(extreme)], module.code(right if left is old else left)
        case ast.Call(args=[left, right, last]) as fused if uses == [last] and module.called(fused) == "fma":
            yield fused, "add", f"{tight(module.code(left))} * {tight(module.code(right))}"
        case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as op], [right]) as test:
            rises, new = isinstance(op, ast.Lt | ast.LtE) == (left is old), right if left is old else left
            match module.parents[test]:
                case ast.If(body=[_], orelse=[]) as branch:
                    yield branch, "max" if rises else "min", ""
                case ast.Call(args=[_, chosen, _]) as select if module.called(select) == "where":
                    yield select, "max" if rises != (chosen in uses) else "min", module.code(new)


def _from_nothing(store: Access, definition: ast.Assign, update: ast.AugAssign) -> Repair:
    """The old value is updated once, so the update alone is what to combine with it."""
    module, kind, name = store.scope.module, _OPERATORS[type(update.op)], ast.unparse(update.target)
    step = module.code(update.value)
    first = f"{name} = {f'-{tight(step)}' if isinstance(update.op, ast.Sub) else step}"
    return _atomic(store, kind, edits.remove(module, definition), edits.replace(module, update, first))


def _from_neutral(kernel: Kernel, load: Access, store: Access, step: flow.Binding) -> Repair:
    """The old value starts an accumulator, which can as well start at what its updates do not notice."""
    module, pointer = load.scope.module, tight(ast.unparse(argument(load.call, "pointer", 0) or load.call))
    extremes = flow.calls(module, [step.value], *_FUNCTIONS) if isinstance(step.statement, ast.Assign) else []
    operator = getattr(step.statement, "op", getattr(step.value, "op", None))
    kind = _FUNCTIONS[module.called(extremes[0])] if extremes else _OPERATORS.get(type(operator), "add")
    fill = "-1" if kind == "and" else masking.typed(masking.neutral(kind), kernel, load)
    start = f"{module.spell('full')}({pointer}.shape, {fill}, {pointer}.dtype.element_ty)"
    return _atomic(store, kind, edits.replace(module, load.call, start))


def _with_casts(module: Module, node: ast.expr) -> ast.expr:
    outer = module.parents[module.parents[node]]
    is_cast = isinstance(outer, ast.Call) and outer.func is module.parents[node] and module.called(outer) == "to"
    return _with_casts(module, outer) if is_cast and isinstance(outer, ast.Call) else node


def _overwriting(kernel: Kernel, store: Access) -> Iterator[Candidate]:
    """Partial results that overwrite each other. The output must then start as what their combination ignores."""
    kinds = [root.name for root in store.value.roots_of("reduced") if root.name in _FUNCTIONS]
    for kind in dict.fromkeys([*kinds, "add"]):
        starts = starting.refill(kernel, kernel.tensor_of(store) or "", masking.neutral(kind))
        yield (_atomic(store, kind, *(splice for start in starts for splice in start.splices), uncovers=True),)


def _clearing(kernel: Kernel, store: Access) -> Iterator[Candidate]:
    """One program clears the output while others already add to it. The host can do that before any starts."""
    module, tensor, written = store.scope.module, kernel.tensor_of(store), argument(store.call, "value", 1)
    atomics = [a for a in kernel.trace.accesses if a.operation.startswith("atomic") and kernel.tensor_of(a) == tensor]
    if atomics and tensor and written:
        statement = module.statement(store.call)
        if isinstance(branch := module.parents[statement], ast.If) and branch.body == [statement] and not branch.orelse:
            statement = branch
        sentence = f"Removed {masking.describe(store)}, which could undo another program's update."
        fill = masking.neutral(atomics[0].operation.removeprefix("atomic_"))
        yield (edits.repair(module, sentence, edits.remove(module, statement)), *starting.refill(kernel, tensor, fill))


def _atomic(store: Access, kind: str, *splices: Splice, uncovers: bool = False) -> Repair:
    module, call, name = store.scope.module, store.call, f"atomic_{kind}"
    # The default orders the whole program's memory around each atomic, which is slow, and no partial result needs it.
    splices += (edits.replace(module, call.func, module.spell(name)), edits.add_keywords(module, call, sem='"relaxed"'))
    for keyword in call.keywords:
        start, end = module.span(keyword)
        if keyword.arg == "value":
            splices += (Splice(module.name, start, start + len("value"), "val"),)
        elif keyword.arg in _HINTS:
            splices += (Splice(module.name, module.text.rindex(",", 0, start), end, ""),)
    sentence = f"Made {masking.describe(store)} an `{name}`, since several programs update the same elements."
    return edits.repair(module, sentence, *splices, uncovers=uncovers)
