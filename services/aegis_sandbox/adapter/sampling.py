"""A launch too large to run whole: which of its programs run, and down which paths."""

import itertools
from collections.abc import Callable
from random import Random

from aegis.cases import Case
from aegis.observations import Program, Site
from aegis_sandbox.monitor.memory import GUESSES, INT32_ELEMENTS, Memory
from aegis_sandbox.monitor.regions import Region
from aegis_sandbox.monitor.signals import TooCostly, Unsupported

RANDOM_PROGRAMS = 2


def sample(memory: Memory, case: Case, grid: Program, regions: list[Region], run: Callable[[], None]) -> None:
    aimed = [p for p in [case.program] if p and all(i < size for i, size in zip(p, grid, strict=True))]
    forks: dict[Program, list[Site]] = {}
    for program in (*aimed, *_telling_programs(grid, Random(case.seed))):
        if not _finishes(memory, program, frozenset(), run) or memory.symptoms:
            return
        forks[program] = list(memory.forks)
    # Smaller cases, with real values, take the other paths too. But their offsets cannot wrap.
    if memory.traced and any(r.size >= INT32_ELEMENTS * pointer.width for r in regions for pointer in r.pointers):
        for program, met in forks.items():
            _take_detours(memory, program, met, run)


def _take_detours(memory: Memory, program: Program, forks: list[Site], run: Callable[[], None]) -> None:
    """Goes the other way at each branch that a guess decided. A fault there is a gap: the path may not be real."""
    pending, known = [frozenset({fork}) for fork in forks], set(forks)
    while pending and not memory.gaps:
        detours = pending.pop()
        _finishes(memory, program, detours, run)
        pending += [detours | {fork} for fork in memory.forks if fork not in known]
        known.update(memory.forks)


def _finishes(memory: Memory, program: Program, detours: frozenset[Site], run: Callable[[], None]) -> bool:
    memory.program, memory.detours, memory.forks = program, detours, {}
    memory.work, memory.guessing = 0, False
    try:
        run()
    except TooCostly:
        if memory.open_loops:
            why = f"its course depends on {GUESSES}" if memory.guessing else "it is endless, or too long to run"
            raise Unsupported(f"the loop at line {memory.open_loops[0].line} was not seen to end: {why}") from None
        memory.gaps.append(f"a loop around line {memory.site.line} is too long to follow to its end")
        return False
    return True


def _telling_programs(grid: Program, rng: Random) -> list[Program]:
    """The corners of the grid, farthest first, and a few from its middle."""
    if min(grid) < 1:
        return []
    corners = itertools.product(*((size - 1, 0) for size in grid))
    middle = ([rng.randrange(size) for size in grid] for _ in range(RANDOM_PROGRAMS))
    return list(dict.fromkeys((x, y, z) for x, y, z in itertools.chain(corners, middle)))
