"""Sums and products in too narrow a type: widens the accumulator, the casts on the way to it, or what is loaded."""

import ast
from collections.abc import Iterator

from aegis_blue import masking
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument
from aegis_rewriting.reading.trace import Access

_WIDER = {
    **dict.fromkeys(("float16", "bfloat16"), "float32"),
    **dict.fromkeys(("int8", "uint8", "int16", "uint16"), "int32"),
    "int32": "int64",
}
_WIDEST = ("float32", "float64", "int64", "uint64", "uint32", "int1")


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("wrong-result"):
        return
    for kernel in scene.kernels:
        functions = kernel.trace.functions.items()
        starts = [repair for function, module in functions for repair in _accumulators(kernel, module, function)]
        casts = [repair for function, module in functions for repair in _casts(kernel, module, function)]
        loads = {access: repair for access in kernel.trace.accesses for repair in _load(kernel, access)}
        summed = [loads[load] for load in loads if any(load.feeds(r.value) for r in kernel.trace.reductions)]
        buffers = [repair for host in kernel.hosts for repair in _buffers(kernel, host)]
        yield tuple(repair for function, module in functions for repair in _named(kernel, module, function))
        for repairs in (starts, [*starts, *casts], summed, [*buffers, *casts], [*starts, *casts, *loads.values()]):
            yield tuple(repairs)
        yield from ((repair,) for repair in casts)
        yield (*starts, *casts, *loads.values(), *buffers)


def _wider(kernel: Kernel, module: Module, dtype: ast.expr | None) -> str | None:
    """A type that the source does not name outright is taken to be that of the narrowest data."""
    named = module.dotted(dtype).rpartition(".")[2] if dtype else ""
    if named or (dtype and ast.unparse(dtype) in _WIDEST):
        return _WIDER.get(named)
    present = {kernel.dtype_of(access) for access in kernel.trace.accesses if not kernel.steers(access)}
    return next((wide for narrow, wide in _WIDER.items() if narrow in present), None)


def _named(kernel: Kernel, module: Module, function: ast.FunctionDef) -> Iterator[Repair]:
    """A name for the working type is widened once, unless a dot would then lose its narrow operands."""
    starts = flow.calls(module, function, "zeros", "full") if not flow.calls(module, function, "dot") else []
    for dtype in filter(None, (_dtype(module, call) for call in starts)):
        if (binding := flow.definition(module, dtype)) and (wide := _wider(kernel, module, binding.value)):
            splice = edits.replace(module, binding.value, module.spell(wide))
            yield edits.repair(module, f"Made `{binding.name}`, in which `{function.name}` adds up, {wide}.", splice)


def _dtype(module: Module, start: ast.Call) -> ast.expr | None:
    return argument(start, "dtype", 2 if module.called(start) == "full" else 1)


def _accumulators(kernel: Kernel, module: Module, function: ast.FunctionDef) -> Iterator[Repair]:
    carried = {binding.name for binding, _ in flow.accumulations(module, function)}
    for binding in flow.bindings(function):
        for call in flow.calls(module, binding.value, "zeros", "full", "zeros_like") if binding.name in carried else ():
            dtype = _dtype(module, call)
            if wide := _wider(kernel, module, dtype):
                text = module.spell(wide)
                splices = (
                    (edits.replace(module, dtype, text),) if dtype else edits.wrap(module, call, "", f".to({text})")
                )
                yield edits.repair(module, f"Accumulated `{binding.name}` in {wide}.", *splices)
    for call in flow.calls(module, function, "dot", "sum", "cumsum"):
        if (dtype := argument(call, "out_dtype") or argument(call, "dtype")) and (
            wide := _wider(kernel, module, dtype)
        ):
            sentence = f"Had `{ast.unparse(call.func)}` in `{function.name}` add up in {wide}."
            yield edits.repair(module, sentence, edits.replace(module, dtype, module.spell(wide)))


def _casts(kernel: Kernel, module: Module, function: ast.FunctionDef) -> Iterator[Repair]:
    """A cast for a store loses nothing, and one for a dot is what lets it use the tensor cores."""
    addresses = {
        node
        for access in kernel.trace.accesses
        if access.scope.function is function
        for node in flow.ancestry(module, argument(access.call, "pointer", 0) or access.call)
    }
    for call in flow.calls(module, function, "to", "cast"):
        dtype = argument(call, "dtype") or module.operands(call)[-1]
        if call in addresses or argument(call, "bitcast") or _only_goes_to(module, call, "store", "dot"):
            continue
        if wide := _wider(kernel, module, dtype):
            sentence = f"Kept `{ast.unparse(module.operands(call)[0])}` in {wide}."
            yield edits.repair(module, sentence, edits.replace(module, dtype, module.spell(wide)))


def _load(kernel: Kernel, access: Access) -> Iterator[Repair]:
    module, wide = access.scope.module, _WIDER.get(kernel.dtype_of(access))
    if wide and access.operation == "load" and not kernel.steers(access):
        cast = getattr(module.parents[access.call], "attr", "") in ("to", "cast")
        if not cast and not _only_goes_to(module, access.call, "store", "dot", "trans"):
            splices = edits.wrap(module, access.call, "", f".to({module.spell(wide)})")
            yield edits.repair(module, f"Widened {masking.describe(access)} to {wide}.", *splices)


def _only_goes_to(module: Module, node: ast.expr, *callees: str) -> bool:
    uses, function = [node], module.around(node, ast.FunctionDef)
    match module.parents[node]:
        case ast.Assign([ast.Name(id=name)]) if function:
            named = flow.reads(function, name)
            uses = [use for use in named if any(binding.value is node for binding in flow.reaching(module, use))]
    users = (module.parents[use] for use in uses)
    users = (module.parents[user] if isinstance(user, ast.keyword) else user for user in users)
    return all(isinstance(user, ast.Call) and module.called(user) in callees for user in users)


def _buffers(kernel: Kernel, host: Host) -> Iterator[Repair]:
    """A half-precision tensor that is added to rounds every partial sum. It is rounded once, after the launch."""
    module = host.module
    halves = (access for access in kernel.trace.accesses if _WIDER.get(kernel.dtype_of(access)) == "float32")
    for tensor in dict.fromkeys(kernel.tensor_of(a) for a in halves if kernel.tensor_of(a) in kernel.updated):
        passed, call = host.passed(tensor or ""), host.allocation(tensor or "")
        if not (isinstance(passed, ast.Name) and call and host.resolved(passed) is call):
            continue
        wide, dtype = module.spell("float32", "torch"), argument(call, "dtype")
        model = (
            module.operands(call)[0] if module.called(call).endswith("_like") or not module.dotted(call.func) else None
        )
        if narrow := ast.unparse(dtype) if dtype else model and f"{ast.unparse(model)}.dtype":
            block = module.parents[module.statement(call)]
            last = next(n for n in module.ancestors(host.call) if module.parents.get(n) is block)
            assert isinstance(last, ast.stmt)
            yield edits.repair(
                module,
                f"Accumulated `{passed.id}` in float32, and rounded it once at the end.",
                edits.replace(module, dtype, wide) if dtype else edits.add_keywords(module, call, dtype=wide),
                edits.insert_after(module, last, f"{passed.id} = {passed.id}.to({narrow})"),
            )
