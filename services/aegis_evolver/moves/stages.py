"""How many trips ahead a loop loads.

A launch's `num_stages` reaches only the loads that feed a dot. Any other loop has to ask for itself.
"""

import ast
from collections.abc import Iterator

from aegis_evolver.moves.parent import Change, Parent, by_promise
from aegis_rewriting import edits, launching
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import argument
from aegis_rewriting.reading.walks import seen

DEFAULT = 3
FOR_DOTS = (4, 3, 5, 2)
FOR_STREAMS = (3, 2, 4)


def propose(parent: Parent) -> list[Change]:
    ranked = ((_of_launch if kernel.multiplies else _of_loops)(parent, kernel) for kernel in parent.kernels)
    return by_promise(pair for pairs in ranked for pair in pairs)


def _of_launch(parent: Parent, kernel: Kernel) -> Iterator[tuple[float, Change]]:
    if kernel.tuner or kernel.heuristic("num_stages") or not any(_long_loops(kernel)):
        return
    for host in kernel.hosts:
        passed = host.passed("num_stages")
        old = ast.unparse(host.origin(passed)) if passed else str(DEFAULT)
        for rank, stages in enumerate(text for text in map(str, FOR_DOTS) if text != old):
            sentence = f"Launched `{kernel.name}` with {stages} stages."
            edit = edits.repair(host.module, sentence, *launching.set_option(host, "num_stages", stages))
            yield rank, parent.changed("launch", edit)


def _of_loops(parent: Parent, kernel: Kernel) -> Iterator[tuple[float, Change]]:
    module = kernel.trace.module
    for call in _long_loops(kernel):
        old = argument(call, "num_stages")
        options = [module.code(keyword) for keyword in call.keywords if keyword.value is not old]
        bounds = ", ".join([*map(module.code, call.args), *options])
        for rank, stages in enumerate(n for n in FOR_STREAMS if not old or ast.unparse(old) != str(n)):
            text = f"{module.spell('range')}({bounds}, num_stages={stages})"
            sentence = f"Gave the loop at line {call.lineno} of `{kernel.name}` {stages} stages."
            yield rank, parent.changed("kernel", edits.repair(module, sentence, edits.replace(module, call, text)))


def _long_loops(kernel: Kernel) -> Iterator[ast.Call]:
    """The `range` of each innermost loop that loads blocks, unless it was seen to take a single trip."""
    trace, module = kernel.trace, kernel.trace.module
    loads = [access for access in trace.accesses if access.operation == "load" and access.pointer.rank]
    around = ((flow.loop_around(module, call) for call in (load.call, *load.scope.calls)) for load in loads)
    for loop in dict.fromkeys(next(filter(None, loops), None) for loops in around):
        match loop:
            case ast.For(iter=ast.Call() as call, body=[first, *rest]) if module.called(call) == "range":
                trips = [atom for value in trace.scopes[first].names.values() for atom in value.roots_of("trip")]
                own = [Value.atom(trip) for trip in trips if trip.name == f"line {loop.lineno}"]
                short = all(seen(trip, launch) < 1 for trip in own for launch in kernel.launches)
                if not short and not any(isinstance(n, ast.For) for inner in (first, *rest) for n in ast.walk(inner)):
                    yield call
