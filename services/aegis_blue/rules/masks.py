"""Bounds masks: adds the missing ones, and corrects those that test the wrong index or bound."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from aegis_blue import masking, passing
from aegis_blue.bounds import MAX_GUARDS, Guard, guards, tails
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair, Splice
from aegis_rewriting.reading.algebra import Scope, Test, Value
from aegis_rewriting.reading.expressions import evaluate
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import fresh_name
from aegis_rewriting.reading.phrases import Phrase, conjunction, phrases, spell
from aegis_rewriting.reading.trace import Access

Plan = dict[Access, list[Guard]]  # the guards that each access lacks
_BLANK = re.compile(r"\b_\b")


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("oob-read", "oob-write", "race", "uninitialized", "wrong-result"):
        return
    strays = scene.symptoms("oob-read", "oob-write")
    for kernel in scene.kernels:
        options = {access: guards(kernel, access) for access in kernel.trace.accesses}
        blamed = [access for symptom in strays for access in kernel.accesses_at(symptom.site)]
        for choice in range(MAX_GUARDS):
            plan = _plan(options, choice)
            seen = {access: lacking for access, lacking in plan.items() if access in blamed}
            for part in (seen, plan, *({access: lacking} for access, lacking in (seen or plan).items() if not choice)):
                yield _carry_out(kernel, part, at_definition=True)
                yield _carry_out(kernel, part, at_definition=False)


def propose_tails(scene: Scene) -> Iterator[Candidate]:
    """For a loop over part of a tensor, whose last block takes in elements that are not its own."""
    for kernel in scene.kernels if scene.shows("race", "wrong-result") else ():
        plan = _plan({access: [[guard] for guard in tails(access)] for access in kernel.trace.accesses}, 0)
        yield _carry_out(kernel, plan, at_definition=True)
        yield _carry_out(kernel, plan, at_definition=False)


def _plan(options: dict[Access, list[list[Guard]]], choice: int) -> Plan:
    """The best guards that are lacking, or for those indices the runners-up."""
    plan: Plan = {}
    for access, indices in options.items():
        present = [test.excess for test in access.tests]
        unguarded = [ranked for ranked in indices if ranked[0].excess not in present]
        chosen = [ranked[min(choice, len(ranked) - 1)] for ranked in unguarded]
        if lacking := [guard for guard in chosen if guard.needed and guard.excess not in present]:
            plan[access] = sorted(lacking, key=lambda guard: guard.driver.axes, reverse=True)
    return plan


def _carry_out(kernel: Kernel, plan: Plan, *, at_definition: bool) -> Candidate:
    repairs: list[Repair] = []
    additions: Plan = {}
    for access, lacking in plan.items():
        for guard in lacking:
            mended = at_definition and (_correct(kernel, access, guard) or _extend(kernel, access, guard))
            if mended:
                repairs.append(mended)
            else:
                additions.setdefault(access, []).append(guard)
    return (*repairs, *_add(kernel, additions))


def _correct(kernel: Kernel, access: Access, guard: Guard) -> Repair | None:
    """Rewrites, where it stands, the comparison that was meant to be this guard."""
    for test in access.tests:
        meant = test.excess.coefficient(guard.driver) == Value.number(1) and not test.excess.roots_of("load")
        if meant and test.excess.axes == guard.index.axes and isinstance(test.node, ast.Compare):
            flat = dict.fromkeys(guard.index.axes, 0) if test.rank == 1 else {}
            local = replace(guard, index=guard.index.moved(flat, test.rank))
            if written := _comparison(kernel, local, test.scope, _own_sides(test) + phrases(test.scope, test.rank)):
                module, (text, needs) = test.scope.module, written
                sentence = f"Corrected `{ast.unparse(test.node)}` to `{text}` in `{test.scope.function.name}`."
                return edits.repair(module, sentence, edits.replace(module, test.node, text), *needs)
    return None


def _own_sides(test: Test) -> list[Phrase]:
    sides = [side for side in ast.iter_child_nodes(test.node) if isinstance(side, ast.expr)]
    return [Phrase(ast.unparse(side), evaluate(side, test.scope)) for side in sides]


def _extend(kernel: Kernel, access: Access, guard: Guard) -> Repair | None:
    """Adds the guard to the definition of a mask, if every access that uses the mask lacks the same."""
    if not isinstance(access.mask, ast.Name):
        return None
    name, held = access.mask.id, access.scope.names.get(access.mask.id)
    uses = [node for node in ast.walk(access.scope.function) if isinstance(node, ast.Name) and node.id == name]
    users = [other for other in kernel.trace.accesses if other.mask in uses]
    definition = access.scope.module.statement(uses[0])
    if (
        not isinstance(definition, ast.Assign)
        or definition.targets != uses[:1]
        or definition not in kernel.trace.scopes
    ):
        return None
    scope, rank = kernel.trace.scopes[definition], access.pointer.rank
    if held is None or held.rank != rank or not all(guard.driver in user.pointer.atoms for user in users):
        return None
    if written := _condition(kernel, [guard], scope, rank):
        text, needs = written
        sentence = f"Added `{text}` to `{name}` in `{scope.function.name}`."
        return edits.repair(scope.module, sentence, masking.conjoin(access, definition.value, text), *needs)
    return None


def _add(kernel: Kernel, plan: Plan) -> Iterator[Repair]:
    """Masks each access. Those that need the same new predicate share one definition of it."""
    groups: dict[tuple[ast.FunctionDef, str, tuple[Value, ...]], list[tuple[Access, Sequence[Splice]]]] = {}
    for access, lacking in plan.items():
        if written := _condition(kernel, lacking, access.scope, access.pointer.rank):
            key = (access.scope.function, written[0], tuple(guard.index for guard in lacking))
            groups.setdefault(key, []).append((access, written[1]))
    named = 0
    for (function, text, _), members in groups.items():
        module, calls = members[0][0].scope.module, [access.call for access, _ in members]
        first, use, defined = module.statement(calls[0]), text, []
        shared = len(set(calls)) > 1 and all(module.parents[first] in module.ancestors(call) for call in calls)
        if shared and "<" in text and not isinstance(module.parents[first], ast.If):
            named += 1
            use = fresh_name(function, "mask" if named == 1 else f"mask{named}")
            defined = [edits.insert_before(module, first, f"{use} = {text}")]
        for access, needs in members:
            sentence = f"Masked {masking.describe(access)} with `{text}`."
            yield edits.repair(module, sentence, *needs, *defined, *masking.restrict(kernel, access, use))


def _condition(kernel: Kernel, lacking: list[Guard], scope: Scope, rank: int) -> tuple[str, list[Splice]] | None:
    """The guards as source, by the names of masks in scope as far as those go."""
    known = phrases(scope, rank)
    texts: list[str] = []
    needs: list[Splice] = []
    wanted = {guard.excess for guard in lacking}
    for phrase in sorted(known, key=lambda phrase: -len(phrase.value.tests)):
        tested = {test.excess for test in phrase.value.tests}
        if tested and tested <= wanted and "<" not in phrase.text and ">" not in phrase.text:
            texts.append(phrase.text)
            wanted -= tested
    for guard in lacking:
        if guard.excess in wanted:
            if not (written := _comparison(kernel, guard, scope, known)):
                return None
            texts.append(written[0])
            needs += written[1]
    return conjunction(texts), needs


def _comparison(kernel: Kernel, guard: Guard, scope: Scope, known: list[Phrase]) -> tuple[str, list[Splice]] | None:
    index, bound = guard.index, guard.bound
    start = Value.of(term for term in index.terms if not any(atom.axes for atom in term[0]))
    if isinstance(bound, Value) and spell(index - start, known):
        # How much remains from the block's start may have a name, and is all that a helper needs to be handed.
        named = not (spell(index, known) or "").isidentifier() and (spell(bound - start, known) or "").isidentifier()
        if named or (scope.caller and not spell(index, known)):
            index, bound = index - start, bound - start
    left, right = (passing.written(kernel, v, scope, known, role) for v, role in ((index, "index"), (bound, "bound")))
    if not (left and right):
        return None
    text, needs = _named_counter(left[0], scope)
    return f"{text} < {right[0]}", [*needs, *left[1], *right[1]]


def _named_counter(index: str, scope: Scope) -> tuple[str, list[Splice]]:
    """The `_` of `for _ in range(...)` gets a name, now that a mask reads it."""
    blanks = [node for node in ast.walk(scope.function) if isinstance(node, ast.Name) and node.id == "_"]
    if not _BLANK.search(index) or len(blanks) != 1:
        return index, []
    name = fresh_name(scope.function, "step")
    return _BLANK.sub(name, index), [edits.replace(scope.module, blanks[0], name)]
