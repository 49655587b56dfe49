"""Masks that are not a tensor's bound: a condition that the kernel tests elsewhere, or a sentinel among the indices."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from aegis_blue import masking, passing
from aegis_blue.bounds import Unpassed, sizes_along
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair, Splice
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.expressions import evaluate
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import argument, names_in
from aegis_rewriting.reading.phrases import Phrase, is_pure, phrases, tight
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import seen

_OPPOSITES = {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.GtE, ast.GtE: ast.Lt, ast.Gt: ast.LtE, ast.LtE: ast.Gt}


@dataclass(frozen=True)
class _Condition:
    text: str
    about: Value
    needs: list[Splice] = field(default_factory=list)


def propose_on_data(scene: Scene) -> Iterator[Candidate]:
    """A live length or a sentinel says more than the tensor's bound does, so the best of these goes before it."""
    return islice(propose(scene, only_on_data=True), 1)


def propose(scene: Scene, *, only_on_data: bool = False) -> Iterator[Candidate]:
    for kernel in scene.kernels:
        below = {
            access: symptom.access.offset < 0
            for symptom in scene.lead.symptoms
            if symptom.kind in ("oob-read", "oob-write") and symptom.access
            for access in kernel.accesses_at(symptom.site)[:1]
            if not access.is_block
        }
        options = [(access, condition) for access in below for condition in _conditions(kernel, access, below[access])]
        for text in dict.fromkeys(c.text for _, c in options if c.about.roots_of("load") or not only_on_data):
            yield tuple(_masked(kernel, access, condition) for access, condition in options if condition.text == text)
        if scene.shows("wrong-result") and not below:
            yield from ((repair,) for repair in _silenced(kernel))


def _masked(kernel: Kernel, access: Access, condition: _Condition) -> Repair:
    keep, on_data = not _implies(condition.about, access), bool(condition.about.roots_of("load"))
    splices = masking.restrict(kernel, access, condition.text, keep=keep, shown=on_data)
    sentence = f"Masked {masking.describe(access)} with `{condition.text}`."
    return edits.repair(access.scope.module, sentence, *splices, *condition.needs, uncovers=on_data)


def _conditions(kernel: Kernel, access: Access, below: bool) -> list[_Condition]:
    module, known = access.scope.module, phrases(access.scope, access.pointer.rank)
    later = dict(_defined_later(access))
    shared = [phrase for phrase in (*later, *known) if _bears_on(phrase.value, access)]
    # A test of the loaded index itself is likelier than one that merely runs along the same lanes.
    shared.sort(key=lambda phrase: not set(phrase.value.roots_of("load")) & access.pointer.roots)
    found: list[_Condition] = []
    for phrase in shared:
        moves = []
        if definition := later.get(phrase):
            moves = [edits.insert_before(module, module.statement(access.call), module.code(definition))]
            moves.append(edits.remove(module, definition))
        found += [_Condition(text, phrase.value, moves) for text in _senses(phrase)]
    floors, ceilings = list(_floors(kernel, access, known)), list(_ceilings(kernel, access, known))
    on_data = [condition for condition in found if condition.about.roots_of("load")]
    # A negative index that is far enough out can also land above the tensor, in a view of a larger one.
    ordered = [*on_data, *(floors if below else ceilings), *found, *(ceilings if below else floors)]
    return list({condition.text: condition for condition in ordered}.values())


def _defined_later(access: Access) -> Iterator[tuple[Phrase, ast.Assign]]:
    """Named conditions further down the same block, which could as well be defined before the access."""
    scope, statement = access.scope, access.scope.module.statement(access.call)
    for node in ast.iter_child_nodes(scope.module.parents[statement]):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if node.lineno > statement.lineno:
                ready = all(n in scope.names or n in scope.module.imports for n in names_in(value))
                if ready and name not in scope.names and is_pure(value, scope):
                    yield from ((laid, node) for laid in Phrase(name, evaluate(value, scope)).laid(access.pointer.rank))


def _bears_on(condition: Value, access: Access) -> bool:
    related = set(condition.roots_of("lane", "load", "trip", "program")) & access.pointer.roots
    fits = condition.axes <= access.pointer.axes
    return bool(related) and fits and not set(condition.tests) <= set(access.tests)


def _implies(condition: Value, access: Access) -> bool:
    return bool(access.tests) and set(access.tests) <= set(condition.tests)


def _senses(phrase: Phrase) -> list[str]:
    """A test of data may pick out the lanes to skip, as `label == ignored` does, or the lanes to keep."""
    if not phrase.value.roots_of("load") or len(phrase.value.tests) > 1:
        return [phrase.text]
    match ast.parse(phrase.text, mode="eval").body:
        case ast.Compare(left=left, ops=[op], comparators=right) if type(op) in _OPPOSITES:
            opposite = ast.unparse(ast.Compare(left, [_OPPOSITES[type(op)]()], right))
            return [opposite, phrase.text] if isinstance(op, ast.Eq) else [phrase.text, opposite]
    return [phrase.text, f"~{tight(phrase.text)}"]


def _indices(kernel: Kernel, access: Access, known: list[Phrase]) -> Iterator[tuple[Phrase, Value]]:
    """What can be written here that, times a stride, is part of the address."""
    for phrase in known:
        index = phrase.value
        drivers = [a for a in index.atoms if index.coefficient(a) == Value.number(1) and a.kind != "argument"]
        if not index.tests and drivers and all(atom.name != kernel.tensor_of(access) for atom in index.atoms):
            stride = access.pointer.coefficient(drivers[0])
            if stride.terms and access.pointer.includes(index * stride):
                yield phrase, stride


def _floors(kernel: Kernel, access: Access, known: list[Phrase]) -> Iterator[_Condition]:
    """For the parts of the address that can be negative."""
    for phrase, stride in _indices(kernel, access, known):
        index, (atoms, factor) = phrase.value, stride.terms[0]
        behind = -sum(n // factor for term, n in (access.pointer - index * stride).terms if term == atoms)
        if index.roots_of("load") or any(n < 0 for _, n in index.terms) or behind > 0:
            yield _Condition(f"{phrase.text} >= {max(behind, 0)}", index)
    # A sentinel that is divided, as a slot is into a block and an offset, is no term of the address.
    for phrase in known:
        loaded = len(phrase.value.atoms) == 1 and phrase.value.atoms[0].kind == "load"
        if loaded and phrase.value.roots <= access.pointer.roots and phrase.value.axes <= access.pointer.axes:
            yield _Condition(f"{phrase.text} >= 0", phrase.value)


def _ceilings(kernel: Kernel, access: Access, known: list[Phrase]) -> Iterator[_Condition]:
    """For a loaded index whose sentinel is one past the end."""
    tensor = kernel.tensor_of(access) or ""
    launches = kernel.launches_with(tensor)
    for phrase, stride in _indices(kernel, access, known):
        if not launches or not phrase.value.roots_of("load"):
            continue
        sizes = [{*sizes_along(at.tensors[tensor], seen(stride, at))} for at in launches]
        bounds: list[Value | Unpassed] = [
            bound.value for bound in known if bound.text.isidentifier() and not bound.value.varies
        ]
        bounds += [Unpassed(tensor, dimension) for dimension in range(len(launches[0].tensors[tensor].shape))]
        for bound in bounds:
            given = (bound.of(at) if isinstance(bound, Unpassed) else seen(bound, at) for at in launches)
            fits = all(size in along for size, along in zip(given, sizes, strict=True))
            if fits and (limit := passing.written(kernel, bound, access.scope, known, "bound")):
                yield _Condition(f"{phrase.text} < {limit[0]}", phrase.value, limit[1])


def _silenced(kernel: Kernel) -> Iterator[Repair]:
    """A result that is computed from a load that a sentinel switched off, and should be zero."""
    for store in (access for access in kernel.trace.accesses if access.operation != "load"):
        module, written = store.scope.module, argument(store.call, "value", 1)
        feeding = (access for access in kernel.trace.accesses if access.feeds(store.value))
        tests = {test.excess for load in feeding for test in load.tests if test.excess.roots_of("load")}
        for phrase in phrases(store.scope, store.value.rank) if tests and written else ():
            if written and phrase.value.tests and {test.excess for test in phrase.value.tests} <= tests:
                splices = edits.wrap(module, written, f"{module.spell('where')}({phrase.text}, ", ", 0.0)")
                yield edits.repair(
                    module, f"Made {masking.describe(store)} write zero unless `{phrase.text}`.", *splices
                )
