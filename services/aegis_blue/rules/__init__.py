"""The repair rules. Each is a pure function from a scene to candidates, likeliest first."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from aegis.lessons import Hint, Repair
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

# Where two rules both cure, the earlier one wins. The names are kept in logs and lessons.
RULES: dict[str, Rule] = {
    "grid-limits": grid_limits.propose,
    "block-sizes": block_sizes.propose,
    "ones": ones.propose,
    "restoring": restoring.propose,
    "widening": widening.propose,
    "strides": strides.propose,
    "addressing": addressing.propose,
    "strides-in-place": strides.propose_in_place,
    "boundary-checks": boundary_checks.propose,
    "boundary-checks-shapes": boundary_checks.propose_shapes,
    "grids": grids.propose,
    "short-blocks": short_blocks.propose,
    "divisors": divisors.propose,
    "sentinels-returns": sentinels.propose_returns,
    "conditions-on-data": conditions.propose_on_data,
    "masks": masks.propose,
    "masks-tails": masks.propose_tails,
    "conditions": conditions.propose,
    "sentinels-clamps": sentinels.propose_clamps,
    "saturation": saturation.propose,
    "shifts": shifts.propose,
    "fills": fills.propose,
    "precision": precision.propose,
    "partials": partials.propose,
    "atomics": atomics.propose,
    "snapshots": snapshots.propose,
    "zeroing": zeroing.propose,
    "saturation-caps": saturation.propose_caps,
}
# This gives up a choice that the author wanted, so it comes only after every repair that would keep it.
LAST_RESORT: dict[str, Rule] = {"configs": configs.propose}


def in_order(hints: Sequence[Hint]) -> dict[str, Rule]:
    """Lessons move rules to the front or the back. None is ever left out."""
    repairs = [hint.action for hint in hints if isinstance(hint.action, Repair) and hint.action.rule in RULES]
    first, last = ([repair.rule for repair in repairs if repair.avoid == avoid] for avoid in (False, True))
    return {name: RULES[name] for name in (*first, *(name for name in RULES if name not in last), *last)}


def candidates(scene: Scene, rules: Mapping[str, Rule] = RULES) -> Iterator[tuple[str, Candidate]]:
    """Every rule's best before any rule's second best, so that no rule crowds out another."""
    for tier in zip_longest(*(_proposals(name, rule, scene) for name, rule in rules.items())):
        yield from filter(None, tier)


def _proposals(name: str, rule: Rule, scene: Scene) -> Iterator[tuple[str, Candidate]]:
    try:
        yield from ((name, candidate) for candidate in rule(scene) if candidate)
    except Exception as error:  # Source that trips one rule must not cost the user what the others can mend.
        scene.faults.append(f"the rule `{name}` failed with {error!a:.200}")
