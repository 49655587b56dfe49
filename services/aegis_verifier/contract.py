"""What a patch must leave alone: the contract, and every global that it reads, in whichever file."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from aegis import pairs
from aegis_verifier import names

CONTRACT = ("DOMAIN", "inputs", "reference", "valid", "LAYOUTS", "VALUES", "GRAD", "MUTATES", "TOLERANCE", "BENCH")


def frozen_names(target: str, modules: Mapping[str, ast.Module]) -> dict[str, set[str]]:
    """By file. Names are followed into the other files by their spelling, which errs on the side of freezing."""
    own = {PurePosixPath(file).parts[0].removesuffix(".py") for file in modules}
    of_a_pair = set(pairs.FROZEN_NAMES) if pairs.is_solution(pairs.defined(modules[target])) else set()
    frozen = {target: _closure(modules[target], {*CONTRACT, *of_a_pair})}
    wanted = of_a_pair | set(_taken_from(own, modules[target], frozen[target]))
    while True:  # `wanted` grows on every turn, within the files' finitely many names.
        frozen |= {file: _closure(module, wanted) for file, module in modules.items() if file != target}
        taken = {name for file, module in modules.items() for name in _taken_from(own, module, frozen[file])}
        if taken <= wanted:
            return frozen
        wanted |= taken


def touched(old: ast.Module, new: ast.Module, frozen: set[str]) -> str | None:
    return next((name for name in sorted(frozen) if _about(old, name) != _about(new, name)), None)


def _closure(module: ast.Module, start: set[str]) -> set[str]:
    found, pending = set(start), [(_changed(module, statement), statement) for statement in module.body]
    while reached := [statement for bound, statement in pending if bound & found]:
        pending = [entry for entry in pending if not entry[0] & found]
        found.update(*map(names.read, reached))
    return found


def _changed(module: ast.Module, statement: ast.stmt) -> set[str]:
    """A file often ends by trying its kernel. Calling `torch` or `reference` there ties no kernel to the contract."""
    if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
        return set()
    if not isinstance(statement, ast.Expr):
        return names.bound(statement)
    callees = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    called = {callee.id for callee in callees if isinstance(callee, ast.Name)}
    return names.bound(statement) - called - names.imports(module).keys()


def _taken_from(own: set[str], module: ast.Module, frozen: set[str]) -> Iterator[str]:
    """The names that the frozen part of a module takes from the run's other files."""
    local = {name: path for name, path in names.imports(module).items() if path.partition(".")[0] in {*own, ""}}
    if "*" in local:
        yield from frozen
    for statement in module.body:
        for root, attributes in names.chains(statement) if names.bound(statement) & frozen else ():
            if root in local:
                yield from (local[root].rpartition(".")[2], *attributes)
    yield from (path.rpartition(".")[2] for name, path in local.items() if name in frozen)


def _about(module: ast.Module, name: str) -> list[str]:
    # One name of an import may be frozen while the patch adds another beside it.
    return [
        names.imports(statement).get(name, "") if isinstance(statement, ast.ImportFrom) else ast.dump(statement)
        for statement in module.body
        if name in names.bound(statement)
    ]
