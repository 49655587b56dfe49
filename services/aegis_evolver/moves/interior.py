"""Blocks that lie wholly inside run without their mask."""

from collections.abc import Iterator

from aegis_evolver.moves.parent import Change, Parent
from aegis_rewriting import split


def propose(parent: Parent) -> Iterator[Change]:
    return (parent.changed("kernel", edit) for edit in split.propose(parent))
