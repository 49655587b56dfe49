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

__all__ = ["GENERATORS", "Change", "Generator", "Layer", "Parent"]

# The names are kept in logs and lessons. Those that gain most where they apply come first.
GENERATORS: Mapping[str, Generator] = {
    "fusion": fusion.propose,
    "interior": or_plainly(interior.propose),
    "peeling": or_plainly(peeling.propose),
    "padding": or_plainly(padding.propose),
    "repeating": repeating.propose,
    "hints": hints.propose,
    "blocks": blocks.propose,
    "warps": warps.propose,
    "stages": stages.propose,
    "rows": rows.propose,
    "persistent": persistent.propose,
    "caching": caching.propose,
}
