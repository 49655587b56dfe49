"""Which elements of an access one warp holds, by the compiled layout, and how far they scatter in memory."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aegis_sandbox.floats import Array

SECTOR_BYTES = 32
# A few bytes that straddle two sectors are no scatter.
LEAST_SECTORS = 4
_VERBS = {"tt.load": "load", "ttg.async_copy_global_to_local": "load", "tt.store": "store", "tt.atomic_rmw": "atomic"}
_ACCESS = re.compile(rf"({'|'.join(_VERBS)}) .*?tensor<([\dx]+)x!tt\.ptr<\w+>, (#\w+)>.* loc\((#loc\d*)\)$", re.M)
_BLOCKED = re.compile(r"^(#\w+) = #ttg\.blocked<\{sizePerThread = \[(.*?)\], threadsPerWarp = \[(.*?)\]", re.M)
_LOCATION = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.M)


class Spread(NamedTuple):
    verb: str
    line: int
    shape: tuple[int, ...]
    warp: tuple[int, ...]  # the corner of the block that the first warp accesses at once


def spreads(ttgir: str) -> Iterator[Spread]:
    """One for each access to a block of pointers. A descriptor's copies have no lanes."""
    locations = dict(_LOCATION.findall(ttgir))
    warps = {
        name: tuple(int(a) * int(b) for a, b in zip(each.split(","), threads.split(","), strict=True))
        for name, each, threads in _BLOCKED.findall(ttgir)
    }
    for operation, shape, layout, location in _ACCESS.findall(ttgir):
        if layout in warps:
            yield Spread(
                _VERBS[operation], _line(locations, location), tuple(map(int, shape.split("x"))), warps[layout]
            )


def scatter(spread: Spread, addresses: Array, active: Array, width: int) -> tuple[int, int] | None:
    """The sectors that the warp touches and those that it needs, if that is at least twice as many."""
    corner = tuple(slice(size) for size in spread.warp)
    touched = np.unique(addresses[corner][active[corner]])
    sectors, needed = np.unique(touched // SECTOR_BYTES).size, -(-touched.size * width // SECTOR_BYTES)
    return (sectors, needed) if sectors >= max(2 * needed, LEAST_SECTORS) else None


def _line(locations: dict[str, str], name: str) -> int:
    """The innermost line: a name or a call site wraps another location, and the callee comes first."""
    for _ in locations:
        if found := re.match(r'".*":(\d+):\d+', text := locations.get(name, "")):
            return int(found[1])
        name = next(iter(re.findall(r"#loc\d*", text)), "")
    return 0
