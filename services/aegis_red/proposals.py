"""Stress cases from a model. It writes data and never code, and whatever it writes is held to the contract."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from random import Random

from pydantic import Field

from aegis.cases import Axis, Case, Label, Layout, Values
from aegis.events import Briefed
from aegis.observations import Outcome, sites_of
from aegis.sampling import Terrain, distinct, in_turns
from aegis_models import Council, Question, Shape, material

# One job, about as dear as red's own random cases.
MAX_CASES = 64
MAX_DRAWS = 16

INSTRUCTIONS = f"""\
You look for inputs that break a Triton kernel: stray accesses, 32-bit overflow, races, unwritten outputs, or results
that differ from `reference`. Sizes around each block size, powers of two, the largest sizes, and each layout and value
class are tried already. Propose what only a reader of this code would try: sizes that stand in some relation, rare
branches, and values that differ between parts of the input.
`cases` are single inputs. Each of the `generators` draws up to {MAX_DRAWS} inputs from its lists. A dimension that you
leave out keeps its default. Stay inside DOMAIN, `valid`, LAYOUTS and VALUES. At most {MAX_CASES} inputs are run.
Layouts: transposed swaps the last two strides, sliced leaves gaps, offset misaligns the pointer.
Value classes: large is 1000x, negative is -|x|-0.5, zeros is 0, shifted is x+3.
`values_at` confines the value class to parts, such as "w", "x[0]" or "x[..., 128:]". Leave it empty for everything.
{material.CAUTION}"""


class Dimension(Shape):
    name: str
    value: int | float | bool | str | None


class Sweep(Shape):
    name: str
    values: tuple[int | float | bool | str | None, ...]


class Stress(Shape):
    dims: tuple[Dimension, ...]
    layout: Layout
    values: Values


class Generator(Shape):
    dims: tuple[Sweep, ...]
    layouts: tuple[Layout, ...]
    values: tuple[Values, ...]
    values_at: tuple[str, ...]
    draws: int


class Proposal(Shape):
    suspicions: str = Field(description="What may be wrong, in a few sentences")
    cases: tuple[Stress, ...]
    generators: tuple[Generator, ...]


def question(
    brief: Briefed, target: str, files: Mapping[str, bytes], recalled: Sequence[Case], seen: Sequence[Outcome]
) -> Question[Proposal]:
    launches = seen[0].launches
    sites = material.located(sites_of(launches), files)
    free = [argument.name for argument in brief.contract.arguments if argument.takes_any_values]
    failures = {outcome.primary.key: outcome for outcome in reversed(seen) if outcome.primary}.values()
    sections = material.joined(
        material.listing(material.shown_files(target, files, sites), sites),
        material.hardware(brief),
        material.launches(launches),
        material.listed("Arguments that `values_at` may name", free or ["none"]),
        material.listed("Inputs that broke this target in earlier runs", recalled),
        material.listed("Lessons from other targets, already tried", (hint.title for hint in brief.lessons)),
        material.listed("Found already", (f"at {o.case}: {o.primary.message}" for o in failures if o.primary)),
        material.quotations(brief),
    )
    return Question(INSTRUCTIONS, sections, Proposal)


async def propose(council: Council, asked: Question[Proposal], terrain: Terrain, seed: int) -> list[Case]:
    """From the strongest model that answers."""
    for model in reversed(council.models):
        if proposal := await council.ask("stress cases", model, asked):
            return cases_of(proposal, terrain, seed)
    return []


def cases_of(proposal: Proposal, terrain: Terrain, seed: int) -> list[Case]:
    """The sandbox holds each case to `valid`."""
    rng = Random(f"{seed} model")
    single = (
        _case(terrain, {dim.name: dim.value for dim in stress.dims}, stress.layout, stress.values, (), rng)
        for stress in proposal.cases[:MAX_CASES]
    )
    streams = [single, *(_draws(generator, terrain, rng) for generator in proposal.generators[:MAX_CASES])]
    return distinct(in_turns(streams))[:MAX_CASES]


def _draws(generator: Generator, terrain: Terrain, rng: Random) -> Iterator[Case | None]:
    contract, count = terrain.contract, max(min(generator.draws, MAX_DRAWS), 1)
    lists: list[Sequence[Label]] = [generator.layouts or contract.layouts[:1], generator.values or contract.values[:1]]
    sweeps = {sweep.name: sweep.values for sweep in generator.dims if sweep.values}
    # Each list is dealt out whole before any of it comes again.
    dealt = (itertools.cycle(rng.sample(each, len(each))) for each in (*lists, *sweeps.values()))
    for layout, values, *points in zip(
        *(rng.sample(list(itertools.islice(d, count)), count) for d in dealt), strict=True
    ):
        yield _case(terrain, dict(zip(sweeps, points, strict=True)), layout, values, generator.values_at, rng)


def _case(
    terrain: Terrain, dims: Mapping[str, Label], layout: Label, values: Label, parts: tuple[str, ...], rng: Random
) -> Case | None:
    axes = {axis.name: axis for axis in terrain.contract.axes}
    points = {name: _points_for(axes[name], wanted) if name in axes else [] for name, wanted in dims.items()}
    if not all(points.values()):
        return None
    case = terrain.everyday().at({name: found[0] for name, found in points.items()})
    case = case.but(layout=layout, values=values, values_at=parts if parts and values != "as-given" else None)
    case = case.but(seed=rng.randrange(2**31), config=rng.randrange(terrain.configs))
    return case if terrain.contract.admits(case) else None


def _points_for(axis: Axis, wanted: Label) -> list[Label]:
    """DOMAIN's own point, and never the model's: the nearest size below, or the choice that is spelt so."""
    spelt = str(wanted).casefold().removeprefix("torch.")
    if axis.sizes:
        return [axis.floor(int(spelt))] if re.fullmatch(r"-?[0-9]{1,30}", spelt) else []
    equal = [point for point in axis.points if type(point) is type(wanted) and point == wanted]
    return equal or [p for p in axis.points if p == wanted or str(p).casefold().removeprefix("torch.") == spelt]
