"""The few cases on which candidates are screened."""

from collections.abc import Sequence

from aegis.cases import Case, volume
from aegis.findings import simplicity
from aegis.observations import Outcome
from aegis.sampling import distinct, in_turns

# Only a candidate that helps the first case runs the others, and a case that is missing costs a whole round.
MAX_FAILING = 12
MAX_PASSING = 6
# Larger cases are slow to interpret, and show nothing that a few blocks do not.
MODEST_VOLUME = 2**16


def choose(witnesses: Sequence[Case], attacks: Sequence[Outcome]) -> list[Case]:
    """The witnesses, then other failing cases, then passing ones that a repair could break."""
    ran = [outcome for outcome in attacks if outcome.device == "cpu" and outcome.status == "ran"]
    failing = varied([outcome for outcome in ran if outcome.symptoms])[:MAX_FAILING]
    passing = varied([outcome for outcome in ran if not outcome.symptoms])[:MAX_PASSING]
    return distinct([*witnesses, *failing, *passing])


def character(case: Case) -> tuple[object, ...]:
    """What sets a case apart other than its sizes."""
    return case.layout, case.values, case.trials, *case.choices.values()


def varied(outcomes: Sequence[Outcome]) -> list[Case]:
    """Takes turns among the kinds of case, so that the first few differ as much as they can."""
    kinds: dict[tuple[object, ...], dict[tuple[object, ...], list[Case]]] = {}
    for outcome in sorted(outcomes, key=_telling):
        case, faults = outcome.case, outcome.primary.key if outcome.primary else ""
        kinds.setdefault((faults, outcome.sampled, case.layout), {}).setdefault(character(case), []).append(case)
    return in_turns(in_turns(kind.values()) for kind in kinds.values())


def _telling(outcome: Outcome) -> tuple[object, ...]:
    """Unequal sizes tell the arguments apart, and several programs show a forgotten offset."""
    sizes = outcome.case.sizes.values()
    busy_axes = sum(size > 1 for launch in outcome.launches[:1] for size in launch.grid)
    costly = not outcome.sampled and volume(outcome.case.dims) > MODEST_VOLUME
    ragged = sum(size % 2 for size in set(sizes) - {1})
    return costly, -len(set(sizes) - {1}), -busy_axes, -ragged, outcome.case.seed, simplicity(outcome.case)
