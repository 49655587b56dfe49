"""A flag that skips masks when `size % divisor == 0`, and that tests the wrong block, or leaves out a size."""

import ast
from collections.abc import Callable, Iterator

from aegis_blue.bounds import guards
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading.algebra import Atom, Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, names_in, parameters
from aegis_rewriting.reading.phrases import tight

# How the place that computes a flag writes one of the kernel's parameters, if it can.
Naming = Callable[[str], str | None]


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("oob-read", "oob-write", "race", "wrong-result"):
        return
    for kernel in scene.kernels:
        divided: list[Repair] = []
        joined: list[Repair] = []
        for size, block in _blocks(kernel):
            for module, remainder, naming in _remainders(kernel):
                if not ((dividend := naming(size)) and (divisor := naming(block))):
                    continue
                if _same(ast.unparse(remainder.left), dividend):
                    divided += _divide(module, remainder, tight(divisor))
                else:
                    joined += _join(module, remainder, f"{tight(dividend)} % {tight(divisor)} == 0")
        yield from ((repair,) for repair in dict.fromkeys([*divided, *joined]))
        yield tuple(divided)


def _blocks(kernel: Kernel) -> list[tuple[str, str]]:
    """Each argument that should bound a lane where no mask does, with the argument that is the lane's length."""
    names = {Value.atom(Atom("argument", name)): name for name in parameters(kernel.trace.kernel)}
    best = (
        ranked[0]
        for access in kernel.trace.accesses
        for ranked in guards(kernel, access)
        if all(test.excess != ranked[0].excess for test in access.tests)
    )
    pairs = ((guard.bound, guard.driver.parts[0]) for guard in best if guard.driver.kind == "lane")
    return list(dict.fromkeys((names[size], names[block]) for size, block in pairs if size in names and block in names))


def _remainders(kernel: Kernel) -> Iterator[tuple[Module, ast.BinOp, Naming]]:
    """Those in a heuristic, in the kernel's own tests, and in what a launch passes."""
    module, function = kernel.trace.module, kernel.trace.kernel
    named = (module.function(name) for decorator in function.decorator_list for name in names_in(decorator))
    for heuristic in (*function.decorator_list, *filter(None, named)):
        for remainder in _tested(module, heuristic):
            if isinstance(remainder.left, ast.Subscript) and isinstance(key := remainder.left.slice, ast.Constant):
                before, _, after = module.code(remainder.left).rpartition(str(key.value))
                yield module, remainder, f"{before}{{}}{after}".format
    yield from ((module, remainder, str) for statement in function.body for remainder in _tested(module, statement))
    for host in kernel.hosts:
        given = (value for name in parameters(function) if (node := host.passed(name)) for value in host.ancestry(node))
        for remainder in dict.fromkeys(found for value in given for found in _tested(host.module, value)):
            yield host.module, remainder, _naming(host)


def _naming(host: Host) -> Naming:
    return lambda name: ast.unparse(node) if (node := host.passed(name)) else None


def _tested(module: Module, node: ast.AST) -> list[ast.BinOp]:
    remainders = (inner for inner in ast.walk(node) if isinstance(inner, ast.BinOp) and isinstance(inner.op, ast.Mod))
    return [inner for inner in remainders if isinstance(module.parents[inner], ast.Compare | ast.UnaryOp)]


def _same(one: str, other: str) -> bool:
    return ast.dump(ast.parse(one)) == ast.dump(ast.parse(other))


def _divide(module: Module, remainder: ast.BinOp, divisor: str) -> Iterator[Repair]:
    if module.code(remainder.right) != divisor:
        sentence = f"Tested `{module.code(remainder.left)}` against `{divisor}`, the block that runs along it."
        yield edits.repair(module, sentence, edits.replace(module, remainder.right, divisor))


def _join(module: Module, remainder: ast.BinOp, condition: str) -> Iterator[Repair]:
    match module.parents[remainder]:
        case ast.Compare(ops=[ast.Eq()]) as test if ast.unparse(ast.parse(condition)) not in ast.unparse(
            module.parents[test]
        ):
            sentence = f"Added `{condition}` to the test that lets masks be skipped."
            yield edits.repair(module, sentence, edits.substitute(module, test, f"{module.code(test)} and {condition}"))
