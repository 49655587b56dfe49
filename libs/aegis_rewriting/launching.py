"""Edits that must reach every launch of a kernel."""

import ast
from collections.abc import Callable, Sequence

from aegis_rewriting import edits
from aegis_rewriting.edits import Splice
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module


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
