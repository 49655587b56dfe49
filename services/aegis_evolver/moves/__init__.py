"""The generators that need no model. Each is a pure function from a parent to its changes, likeliest gain first."""

from collections.abc import Mapping

from aegis_evolver.moves import interior
from aegis_evolver.moves.parent import Change, Generator, Layer, Parent

__all__ = ["GENERATORS", "Change", "Generator", "Layer", "Parent"]

# The names are kept in logs and lessons.
GENERATORS: Mapping[str, Generator] = {
    "interior": interior.propose,
}
