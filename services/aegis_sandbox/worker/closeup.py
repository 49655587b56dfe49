"""From the access that a magnifier kept to its close-up, with the layout that the real compiler gives it."""

from collections.abc import Iterator

import numpy as np

from aegis.closeups import Closeup, State, Stretch, ThreadLayout, Tile
from aegis_sandbox import coalescing
from aegis_sandbox.adapter import compiler
from aegis_sandbox.adapter.cpu import Interpreter
from aegis_sandbox.monitor.magnifier import Magnifier, Sight

MAX_OFFENDERS = 4096
# A gather needs one for every two elements, and any other tile one or two for a row.
MAX_STRETCHES = 2**14
_STATES: tuple[State, ...] = ("masked", "active", "stray")


def closeup(memory: Magnifier, engine: Interpreter) -> Closeup:
    subject, sight = memory.subject, memory.sight
    if sight is None:
        access = subject.access
        reason = f"no access of {subject.kernel} covers {access.argument}[{access.offset}]"
        if subject.mark:
            reason = f"program {subject.mark.program} of {subject.kernel} makes no such access to {access.argument}"
        return Closeup(subject=subject, sampled=memory.sampled, no_tile=reason)
    if len(stretches := tuple(_stretches(sight))) > MAX_STRETCHES:
        reason = f"its {sight.offsets.size:,} scattered addresses are too many to keep"
        return Closeup(subject=subject, sampled=memory.sampled, no_tile=reason)
    launches, offenders = engine.call.launches[sight.mark.launch :], memory.offenders()
    layout = _layout(sight, engine)
    tile = Tile(
        site=sight.site,
        mark=sight.mark,
        grid=engine.grids[sight.mark.launch],
        tensor=launches[0].tensors.get(subject.access.argument) if launches else None,
        span=sight.span,
        shape=sight.offsets.shape,
        stretches=stretches,
        layout=None if isinstance(layout, str) else layout,
    )
    return Closeup(
        subject=subject,
        tile=tile,
        offenders=tuple(offenders[:MAX_OFFENDERS]),
        offending=len(offenders),
        sampled=memory.sampled,
        no_layout=layout if isinstance(layout, str) else "",
    )


def _layout(sight: Sight, engine: Interpreter) -> ThreadLayout | str:
    """Or why there is none."""
    try:
        ttgir = compiler.ttgir_of(engine.kernels[sight.mark.launch], engine.gpu.capability)
    except compiler.CompileFailure as failure:
        return failure.symptom.message
    if spread := next(coalescing.spreads_at(ttgir, sight.site, sight.mark.verb, sight.offsets.shape), None):
        return spread.layout
    if sight.offsets.size == 1:
        return "it accesses one scalar, which is not dealt to lanes"
    return "the compiled kernel has no blocked layout for it, as with a descriptor's copy or a load that was dropped"


def _stretches(sight: Sight) -> Iterator[Stretch]:
    offsets = sight.offsets.reshape(-1)
    states = (sight.active.astype(np.int8) + sight.stray).reshape(-1)
    steps = np.diff(offsets)
    # The elements that cannot join a stretch which the two before them belong to.
    breaks = np.append(np.flatnonzero((steps[1:] != steps[:-1]) | (states[2:] != states[1:-1])) + 2, offsets.size)
    start = 0
    while start < offsets.size:
        alone = start + 1 == offsets.size or states[start + 1] != states[start]
        end = start + 1 if alone else int(breaks[np.searchsorted(breaks, start + 2)])
        yield Stretch(_STATES[states[start]], int(offsets[start]), 0 if alone else int(steps[start]), end - start)
        start = end
