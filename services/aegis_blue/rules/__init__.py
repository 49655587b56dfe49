"""The repair rules. Each is a pure function from a scene to candidates, likeliest first."""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest

from aegis_blue.rules import (
    addressing,
    atomics,
    block_sizes,
    boundary_checks,
    conditions,
    configs,
    divisors,
    fills,
    grid_limits,
    grids,
    masks,
    ones,
    partials,
    precision,
    restoring,
    saturation,
    sentinels,
    shifts,
    short_blocks,
    snapshots,
    strides,
    widening,
    zeroing,
)
from aegis_blue.scene import Scene
from aegis_rewriting.edits import Candidate

Rule = Callable[[Scene], Iterable[Candidate]]

# Where two rules both cure, the earlier one wins.
RULES: tuple[Rule, ...] = (
    grid_limits.propose,
    block_sizes.propose,
    ones.propose,
    restoring.propose,
    widening.propose,
    strides.propose,
    addressing.propose,
    strides.propose_in_place,
    boundary_checks.propose,
    boundary_checks.propose_shapes,
    grids.propose,
    short_blocks.propose,
    divisors.propose,
    sentinels.propose_returns,
    conditions.propose_on_data,
    masks.propose,
    masks.propose_tails,
    conditions.propose,
    sentinels.propose_clamps,
    saturation.propose,
    shifts.propose,
    fills.propose,
    precision.propose,
    partials.propose,
    atomics.propose,
    snapshots.propose,
    zeroing.propose,
    saturation.propose_caps,
)
# This gives up a choice that the author wanted, so it comes only after every repair that would keep it.
LAST_RESORT: Rule = configs.propose


def candidates(scene: Scene, rules: Iterable[Rule] = RULES) -> Iterator[Candidate]:
    """Every rule's best before any rule's second best, so that no rule crowds out another."""
    for tier in zip_longest(*(_proposals(rule, scene) for rule in rules)):
        yield from filter(None, tier)


def _proposals(rule: Rule, scene: Scene) -> Iterator[Candidate]:
    try:
        yield from filter(None, rule(scene))
    except Exception as error:  # Source that trips one rule must not cost the user what the others can mend.
        scene.faults.append(f"the rule `{rule.__module__.rpartition('.')[2]}` failed with {error!a:.200}")
