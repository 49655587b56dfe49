"""Giving a kernel or a helper what it was not passed: a new parameter, and an argument at every launch or call."""

import ast

from aegis_blue.bounds import Unpassed
from aegis_rewriting import edits
from aegis_rewriting.edits import Splice
from aegis_rewriting.launching import add_argument, pass_values, place_for_parameter
from aegis_rewriting.reading.algebra import Scope, Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, fresh_name, parameters
from aegis_rewriting.reading.phrases import Phrase, phrases, spell

# Source, and the edits that make it mean something where it is put.
Written = tuple[str, list[Splice]]


def written(kernel: Kernel, value: Value | Unpassed, scope: Scope, known: list[Phrase], role: str) -> Written | None:
    """A value as this scope can write it, if need be by having it handed down from the launch or the caller."""
    if isinstance(value, Value) and (text := spell(value, known)):
        return text, []
    if scope.caller is None:
        return _pass_size(kernel, value) if isinstance(value, Unpassed) else None
    call, outer = scope.caller
    rank = value.rank if isinstance(value, Value) else 0
    if not (given := written(kernel, value, outer, phrases(outer, rank), role)):
        return None
    calls = _calls(kernel, scope.function)
    # Each call that the kernel makes has its own access to mend, and passes its own value.
    others = {other: home for other, home in calls.items() if other not in kernel.trace.inlined}
    name = fresh_name(scope.function, given[0] if given[0].isidentifier() and len(calls) - len(others) == 1 else role)
    if not all(
        (f := home.around(other, ast.FunctionDef)) and given[0] in parameters(f) for other, home in others.items()
    ):
        return None
    position = place_for_parameter(scope.function)
    splices = [*given[1], edits.add_parameter(scope.module, scope.function, position, name)]
    splices += [
        add_argument(home, at, position, name, given[0]) for at, home in (others | {call: outer.module}).items()
    ]
    return (name, splices) if position else None


def _calls(kernel: Kernel, helper: ast.FunctionDef) -> dict[ast.Call, Module]:
    project = kernel.trace.project
    return {
        node: module
        for module in project.mentioning(helper.name)
        for node in ast.walk(module.tree)
        if isinstance(node, ast.Call) and helper in (project.definition(module, node.func) or ())
    }


def _pass_size(kernel: Kernel, size: Unpassed) -> Written | None:
    first = next((_size_at(kernel, host, size) for host in kernel.hosts), None) or ""
    unnamed = "n_elements" if size.dimension is None else f"size_{size.dimension}"
    name = fresh_name(kernel.trace.kernel, first if first.isidentifier() else unnamed)
    splices = pass_values(kernel, [name], lambda host: [_size_at(kernel, host, size)])
    return (name, splices) if splices else None


def _size_at(kernel: Kernel, host: Host, size: Unpassed) -> str | None:
    """Prefers a tensor of the same size that the host has already measured, so that accesses share one bound."""
    seen = kernel.launches_with(size.tensor)
    texts = []
    for tensor, facts in seen[0].tensors.items():
        for dimension in (None, *range(len(facts.shape))):
            twin = Unpassed(tensor, dimension)
            same = all(tensor in launch.tensors and twin.of(launch) == size.of(launch) for launch in seen)
            if same and (node := host.passed(tensor)):
                texts.append(host.size_of(node, dimension, len(facts.shape)))
    return min(texts, key=lambda text: (not text.isidentifier(), text.count("(") > 1), default=None)
