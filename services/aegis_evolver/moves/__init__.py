"""The generators that need no model. Each is a pure function from a parent to its changes, likeliest gain first."""

from collections.abc import Mapping

from aegis_evolver.moves import (
    blocks,
    caching,
    fusion,
    hints,
    interior,
    padding,
    peeling,
    persistent,
    repeating,
    rows,
    stages,
    warps,
)
from aegis_evolver.moves.parent import Change, Generator, Layer, Parent
from aegis_evolver.moves.plain import or_plainly

__all__ = ["GENERATORS", "RESHAPING", "Change", "Generator", "Layer", "Parent"]

# These gain most where they apply, and a launch's best settings differ after them, so a search tries them first.
RESHAPING: Mapping[str, Generator] = {
    "fusion": fusion.propose,
    "interior": or_plainly(interior.propose),
    "peeling": or_plainly(peeling.propose),
    "padding": or_plainly(padding.propose),
    "repeating": repeating.propose,
}
# The names are kept in logs and lessons.
GENERATORS: Mapping[str, Generator] = {
    **RESHAPING,
    "hints": hints.propose,
    "blocks": blocks.propose,
    "warps": warps.propose,
    "stages": stages.propose,
    "rows": rows.propose,
    "persistent": persistent.propose,
    "caching": caching.propose,
}
