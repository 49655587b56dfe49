"""The number of warps, and so how many elements each thread holds."""

import ast
from collections.abc import Iterator

from aegis_evolver.moves.parent import Change, Parent, by_promise, doublings
from aegis_rewriting import edits, launching
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel, numbers
from aegis_rewriting.reading.phrases import tight
from aegis_rewriting.reading.walks import name_of, tile_size, walks

WARP_THREADS = 32
DEFAULT = 4
# Elements in a thread, where a search starts. Fewer warps make a reduction cheaper.
REDUCING, POINTWISE = 32, 8
# Matrix instructions take warps in groups of four.
FOR_DOTS = (8, 4)
MAX_DOUBLINGS = 2.5


def propose(parent: Parent) -> list[Change]:
    most = parent.gpu.max_threads_per_block // WARP_THREADS
    ranked = []
    for kernel in (kernel for kernel in parent.kernels if not kernel.tuner and not kernel.heuristic("num_warps")):
        for host in kernel.hosts:
            passed = host.passed("num_warps")
            old = ast.unparse(host.origin(passed)) if passed else str(DEFAULT)
            for rank, warps in _counts(kernel, host, most):
                text = _scaled(kernel, host, warps, most) or str(warps)
                if old not in (text, str(warps)):
                    sentence = f"Launched `{kernel.name}` with {warps} warp{'s' * (warps > 1)}."
                    edit = edits.repair(host.module, sentence, *launching.set_option(host, "num_warps", text))
                    ranked.append((rank, parent.changed("launch", edit)))
    return by_promise(ranked)


def _counts(kernel: Kernel, host: Host, most: int) -> Iterator[tuple[float, int]]:
    if kernel.multiplies:
        yield from enumerate(FOR_DOTS)
        return
    per_warp = WARP_THREADS * (REDUCING if kernel.trace.reductions else POINTWISE)
    ideal = min(max(tile_size(kernel, kernel.launch_from(host)) / per_warp, 1), most)
    ranked = ((doublings(1 << power, ideal), 1 << power) for power in range(most.bit_length()))
    yield from ((rank, warps) for rank, warps in ranked if rank <= MAX_DOUBLINGS)


def _scaled(kernel: Kernel, host: Host, warps: int, most: int) -> str | None:
    """A block that grows with the row takes its warps along, so that other widths are served as well."""
    launch = kernel.launch_from(host)
    covering = (walk for access in kernel.trace.accesses for walk in walks(access) if not walk.offset.terms)
    for name in filter(None, (name_of(walk.block) for walk in covering)):
        passed, size = host.passed(name), numbers(launch).get(name, 0)
        if passed and size >= warps and not isinstance(host.origin(passed), ast.Constant):
            return f"min(max({tight(ast.unparse(passed))} // {size // warps}, 1), {most})"
    return None
