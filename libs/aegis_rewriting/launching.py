"""Edits that must reach every launch of a kernel."""

import ast
from collections.abc import Callable, Sequence

from aegis_rewriting import edits
from aegis_rewriting.copying import copied
from aegis_rewriting.edits import Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, Placed, assigned_in, names_in


def pass_values(kernel: Kernel, names: Sequence[str], at: Callable[[Host], Sequence[str | None]]) -> list[Splice]:
    """Nothing, if some launch cannot give them all."""
    function, position = kernel.trace.kernel, place_for_parameter(kernel.trace.kernel)
    passed = {host: at(host) for host in launches(kernel)}
    if not position or not passed or not all(all(texts) for texts in passed.values()):
        return []
    splices = [edits.add_parameter(kernel.trace.module, function, position, name) for name in names]
    for host, texts in passed.items():
        pairs = zip(names, texts, strict=True)
        splices += [add_argument(host.module, host.call, position, name, text or "") for name, text in pairs]
    return splices


def pass_constant(kernel: Kernel, name: str, at: Callable[[Host], str | None]) -> list[Splice]:
    """A compile-time constant, after the others. Nothing, if some launch cannot give it."""
    module, function = kernel.trace.module, kernel.trace.kernel
    position = len(function.args.args) - len(function.args.defaults)
    passed = {host: at(host) for host in launches(kernel)}
    if not position or not passed or not all(passed.values()):
        return []
    splices = [edits.add_parameter(module, function, position, f"{name}: {module.spell('constexpr')}")]
    for host, text in passed.items():
        if len(host.call.args) > position:
            splices.append(add_argument(host.module, host.call, position, name, text or ""))
        else:
            splices.append(edits.add_keywords(host.module, host.call, **{name: text or ""}))
    return splices


def launches(kernel: Kernel) -> list[Host]:
    """Those that ran, and the others in the files at hand, which a change to the kernel would break."""
    hosts = {host.call: host for host in kernel.hosts}
    for module in kernel.trace.project.mentioning(kernel.name):
        for node in ast.walk(module.tree):
            match node:
                case ast.Call(func=ast.Subscript(value=callee, slice=grid)):
                    if kernel.trace.project.definition(module, callee) == (kernel.trace.module, kernel.trace.kernel):
                        hosts.setdefault(node, Host(module, node, grid, kernel.trace.kernel))
    return list(hosts.values())


def place_for_parameter(function: ast.FunctionDef) -> int:
    """After the last parameter that has no default and is not a compile-time constant."""
    args = function.args.args
    plain = args[: len(args) - len(function.args.defaults)]
    return max((at + 1 for at, a in enumerate(plain) if "constexpr" not in ast.dump(a.annotation or a)), default=0)


def add_argument(module: Module, call: ast.Call, position: int, name: str, text: str) -> Splice:
    if len(call.args) >= position and not any(isinstance(arg, ast.Starred) for arg in call.args[:position]):
        return edits.add_positional(module, call, position, text)
    return edits.add_keywords(module, call, **{name: text})


def set_option(host: Host, name: str, text: str) -> list[Splice]:
    """Passes something else for a keyword, and drops what only the old value needed."""
    old = host.passed(name)
    if old is None:
        return [edits.add_keywords(host.module, host.call, **{name: text})]
    return superseded(host, old, text)


def superseded(host: Host, old: ast.expr, text: str) -> list[Splice]:
    kept = set(names_in(ast.parse(text)))
    unread = flow.orphans(host.module, old, kept) if host.function else ()
    alone = (statement for statement in unread if host.module.parents[statement] is host.function)
    return [edits.replace(host.module, old, text), *(edits.remove(host.module, statement) for statement in alone)]


def grid_at(host: Host) -> list[str] | None:
    """Each axis of the grid, in words that mean the same at the launch itself."""
    found, module = host.grid_tuple(), host.module
    if not (found and host.function) or host.function not in module.ancestors(found[0]):
        return None
    grid, meta = found

    def given(node: Placed) -> str | None:
        match node:
            case ast.Subscript(ast.Name(id=name), ast.Constant(value=str(key))) if name == meta:
                return ast.unparse(passed) if (passed := host.passed(key)) else None
        return None

    axes = [copied(module, axis, given) for axis in grid.elts]
    maker = module.around(grid, ast.FunctionDef)
    hidden = {meta, *(assigned_in(maker) if maker and maker is not host.function else ())}
    later = (
        b.name for b in flow.bindings(host.function or grid) if grid.lineno < b.statement.lineno < host.call.lineno
    )
    read = {name for axis in axes for name in names_in(ast.parse(f"({axis})"))}
    return None if read & {*hidden, *later} else axes


def regrid(host: Host, before: str, after: str) -> list[Splice]:
    """Wraps the first axis of a grid whose `grid_at` is known."""
    first, *others = grid_at(host) or []
    return superseded(host, host.grid, f"({', '.join([before + first + after, *others])}{',' * (not others)})")
