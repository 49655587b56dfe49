"""Cache policy: what will be read again is kept, and what will not is evicted first."""

import ast
import math
from collections.abc import Iterator

from aegis_evolver.moves.parent import Change, Parent
from aegis_rewriting import edits
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import argument
from aegis_rewriting.reading.trace import Access

# Beside a tensor this many times its size, one is taken to be shared by the programs, as weights are.
SHARED_RATIO = 8


def propose(parent: Parent) -> Iterator[Change]:
    # The programs of a dot read one another's operands.
    for kernel in (kernel for kernel in parent.kernels if not kernel.multiplies):
        blocks = [access for access in kernel.trace.accesses if access.pointer.rank]
        loads = [access for access in blocks if access.operation == "load"]
        again = [load for at, load in enumerate(loads) if any(_rereads(load, later) for later in loads[at + 1 :])]
        shared = [load for load in loads if load not in again and _is_shared(kernel, load)]
        groups = {
            "loads that a later pass repeats": (again, "evict_last"),
            "loads that nothing repeats": ([load for load in loads if load not in (*again, *shared)], "evict_first"),
            "stores": ([access for access in blocks if access.operation == "store"], "evict_first"),
            "loads that all programs share": (shared, "evict_last"),
        }
        for words, (accesses, policy) in groups.items():
            calls = {access.call: access.scope.module for access in accesses if _has_no_policy(access.call)}
            splices = [edits.add_keywords(home, call, eviction_policy=f'"{policy}"') for call, home in calls.items()]
            if splices:
                sentence = f"Gave `{policy}` to the {words} in `{kernel.name}`."
                yield parent.changed("kernel", edits.repair(kernel.trace.module, sentence, *splices))


def _rereads(load: Access, later: Access) -> bool:
    def first_trip(access: Access) -> Value:
        return Value.of(term for term in access.pointer.terms if all(atom.kind != "trip" for atom in term[0]))

    loops = {flow.loop_around(access.scope.module, access.call) for access in (load, later)}
    return len(loops) == 2 and first_trip(load) == first_trip(later)


def _is_shared(kernel: Kernel, load: Access) -> bool:
    sizes = {name: math.prod(facts.shape) for name, facts in kernel.launches[0].tensors.items()}
    return SHARED_RATIO * sizes.get(kernel.tensor_of(load) or "", math.inf) <= max(sizes.values())


def _has_no_policy(call: ast.Call) -> bool:
    """PTX does not take an eviction policy together with a cache modifier."""
    return len(call.args) <= 3 and not any(argument(call, name) for name in ("eviction_policy", "cache_modifier"))
