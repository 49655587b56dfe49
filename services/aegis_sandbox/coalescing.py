"""Which elements of an access one warp holds, by the compiled layout, and how far they scatter in memory."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aegis.closeups import ThreadLayout
from aegis.observations import Site
from aegis_sandbox.floats import Array

SECTOR_BYTES = 32
# A few bytes that straddle two sectors are no scatter.
LEAST_SECTORS = 4
_VERBS = {
    "tt.load": "load",
    "ttg.async_copy_global_to_local": "load",
    "tt.store": "store",
    "tt.atomic_rmw": "atomic",
    "tt.atomic_cas": "atomic",
}
_SLICE = r"#ttg\.slice<\{dim = \d+, parent = "
_ACCESS = re.compile(
    rf"({'|'.join(_VERBS)}) .*?tensor<([\dx]+)x!tt\.ptr<\w+>, ((?:{_SLICE})*)(#\w+)[}}>].* loc\((#loc\d*)\)$", re.M
)
_BLOCKED = re.compile(
    r"^(#\w+) = #ttg\.blocked<\{sizePerThread = \[(.*?)\], threadsPerWarp = \[(.*?)\], warpsPerCTA = \[(.*?)\], "
    r"order = \[(.*?)\]",
    re.M,
)
_LOCATION = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.M)


class Spread(NamedTuple):
    verb: str
    line: int
    shape: tuple[int, ...]
    layout: ThreadLayout


def spreads(ttgir: str) -> Iterator[Spread]:
    """One for each access to a block of pointers. A descriptor's copies have no lanes."""
    locations = dict(_LOCATION.findall(ttgir))
    layouts = {
        name: ThreadLayout(
            per_thread=_numbers(each), threads=_numbers(lanes), warps=_numbers(warps), order=_numbers(axes)
        )
        for name, each, lanes, warps, axes in _BLOCKED.findall(ttgir)
    }
    for operation, shape, slices, name, location in _ACCESS.findall(ttgir):
        if name in layouts:
            layout = layouts[name].model_copy(update={"sliced": _numbers(slices)})
            yield Spread(_VERBS[operation], _line(locations, location), _numbers(shape), layout)


def spreads_at(ttgir: str, site: Site, verb: str, shape: tuple[int, ...]) -> Iterator[Spread]:
    """Those that one access in the source was compiled to."""
    for spread in spreads(ttgir):
        if (spread.verb, spread.shape) == (verb, shape) and site.line <= spread.line <= site.end_line:
            yield spread


def scatter(spread: Spread, addresses: Array, active: Array, width: int) -> tuple[int, int] | None:
    """The sectors that the warp touches and those that it needs, if that is at least twice as many."""
    layout = spread.layout
    # What the first warp accesses at once.
    corner = tuple(slice(layout.per_thread[axis] * layout.threads[axis]) for axis in layout.axes)
    touched = np.unique(addresses[corner][active[corner]])
    sectors, needed = np.unique(touched // SECTOR_BYTES).size, -(-touched.size * width // SECTOR_BYTES)
    return (sectors, needed) if sectors >= max(2 * needed, LEAST_SECTORS) else None


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def _line(locations: dict[str, str], name: str) -> int:
    """The innermost line: a name or a call site wraps another location, and the callee comes first."""
    for _ in locations:
        if found := re.match(r'".*":(\d+):\d+', text := locations.get(name, "")):
            return int(found[1])
        name = next(iter(re.findall(r"#loc\d*", text)), "")
    return 0
