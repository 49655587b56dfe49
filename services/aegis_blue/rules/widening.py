"""Offsets that wrap at 32 bits: widens an operand, since widening the result would come too late."""

import ast
from collections.abc import Iterator
from itertools import zip_longest

from aegis.observations import Site
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading.algebra import Scope, Value
from aegis_rewriting.reading.expressions import evaluate
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module
from aegis_rewriting.reading.phrases import tight


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("index-overflow"):
        return
    options = [
        list(dict.fromkeys(repair for kernel in scene.kernels for repair in _repairs(scene, kernel, symptom.site)))
        for symptom in scene.symptoms("index-overflow")
    ]
    for tier in zip_longest(*options):
        yield tuple(filter(None, tier[:1]))
        yield tuple(filter(None, tier))


def _repairs(scene: Scene, kernel: Kernel, site: Site) -> Iterator[Repair]:
    module = scene.project.module(site.file)
    statement = module.at(site, ast.stmt) if module else None
    if module is None or statement not in kernel.trace.scopes:
        return
    scope, wrapped = kernel.trace.scopes[statement], module.at(site, ast.expr) or statement
    children = [node for node in ast.iter_child_nodes(wrapped) if isinstance(node, ast.expr)]
    operands = {
        node: evaluate(node, scope)
        for node in (module.operands(wrapped) if isinstance(wrapped, ast.Call) else children)
    }
    # An index is neatest widened where it is born, which also covers its other uses.
    for kind in ("program", "load"):
        for value in operands.values():
            yield from _at_birth(value, kind)
    constants = kernel.launches[0].constants
    for node, value in sorted(operands.items(), key=lambda pair: not pair[1].varies):
        at_run_time = any(root.name not in constants for root in value.roots)
        if at_run_time and not isinstance(getattr(node, "ctx", None), ast.Store):
            yield _in_place(node, value, scope)
    for value in operands.values():
        yield from _at_birth(value, "lane")


def _at_birth(value: Value, kind: str) -> Iterator[Repair]:
    # What a load's address was computed from does not make the loaded value any wider.
    behind = {root for load in value.roots_of("load") for root in load.roots}
    direct = set(value.atoms)
    for root in sorted(value.roots):
        if root.kind == kind and root.origin and (root not in behind or root in direct):
            yield _converted(*root.origin)


def _in_place(node: ast.expr, value: Value, scope: Scope) -> Repair:
    module = scope.module
    if value.rank or any(atom.kind in ("program", "load") for atom in value.atoms):
        return _converted(module, node)
    # An argument that equals 1 arrives as a plain number, which has no `.to`. So may a loop variable.
    splices = edits.wrap(module, node, f"{module.spell('cast')}(", f", {module.spell('int64')})")
    return edits.repair(module, _sentence(node), *splices, uncovers=True)


def _converted(module: Module, node: ast.expr) -> Repair:
    outer, int64 = module.parents[module.parents[node]], module.spell("int64")
    if isinstance(outer, ast.Call) and module.called(outer) == "to" and len(outer.args) == 1:
        return edits.repair(module, _sentence(node), edits.replace(module, outer.args[0], int64), uncovers=True)
    code, (start, end) = module.code(node), module.span(node)
    if tight(code) == code:
        splices = edits.wrap(module, node, "", f".to({int64})")
    elif module.text[start - 1] + module.text[end] == "()" and not isinstance(module.parents[node], ast.Call):
        splices = (edits.Splice(module.name, end + 1, end + 1, f".to({int64})"),)
    else:
        splices = edits.wrap(module, node, "(", f").to({int64})")
    return edits.repair(module, _sentence(node), *splices, uncovers=True)


def _sentence(node: ast.expr) -> str:
    return f"Widened `{ast.unparse(node)}` to int64, so that the offsets made from it do not wrap."
