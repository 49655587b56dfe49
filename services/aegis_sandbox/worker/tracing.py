"""Running a target once at a point of DOMAIN, with its ranges and its layouts left as variables."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from aegis.cases import LAYOUTS, Axis, Case, Contract, Dims
from aegis.observations import Outcome
from aegis_prover.solver import Point
from aegis_prover.terms import Bool, Int, by_age, evaluate, every, lift, of_atom, variable
from aegis_prover.traces import Trace
from aegis_prover.ttir import Unmodelled
from aegis_sandbox.adapter import launches
from aegis_sandbox.adapter.symbolic import ghosts
from aegis_sandbox.adapter.symbolic.host import Made, Recorder, on_ghosts
from aegis_sandbox.adapter.symbolic.numbers import wrap
from aegis_sandbox.adapter.symbolic.operators import ghost_of
from aegis_sandbox.adapter.symbolic.path import PATH
from aegis_sandbox.worker import failures
from aegis_sandbox.worker.contract import per_argument
from aegis_sandbox.worker.invoke import invoke
from aegis_sandbox.worker.target import Target


@dataclass(frozen=True)
class Traced(Trace):
    launched: Sequence[Made] = ()


class Space:
    """The points of DOMAIN that share their choices and their autotune config, as values of variables."""

    def __init__(self, contract: Contract, choices: Dims, config: int) -> None:
        self.contract, self.choices, self.config = contract, choices, config
        self.sizes = {axis.name: _size(axis) for axis in contract.axes if axis.name not in choices}

    def point_of(self, case: Case) -> Point | None:
        if not (self.choices.items() <= case.dims.items() and (case.config, case.config_shift) == (self.config, 0)):
            return None
        axes = (axis for axis in self.contract.axes if axis.name in self.sizes)
        point = {f"size {axis.name}": case.size_on(axis) // _step(axis) for axis in axes}
        for argument in (argument for argument in self.contract.arguments if argument.layouts):
            point[f"layout of {argument.name}"] = LAYOUTS.index(case.layout_of(argument))
        return point

    def in_usual_layouts(self, region: Bool) -> Bool:
        """The part of a region in which each argument has its first layout."""
        usual = self.point_of(self.contract.everyday().at(self.choices).but(config=self.config)) or {}
        layouts = sorted((atom for atom in region.variables if atom.name.startswith("layout of ")), key=by_age)
        return region & every(of_atom(atom).equals(usual.get(atom.name, 0)) for atom in layouts)

    def cases_at(self, point: Point) -> list[Case]:
        """A case has one layout, so a point with several gives one case for each."""
        dims = self.choices | {name: evaluate(size, point) for name, size in self.sizes.items()}
        case = self.contract.everyday().at(dims).but(config=self.config)
        chosen = {a.name: LAYOUTS[point.get(f"layout of {a.name}", 0)] for a in self.contract.arguments}
        odd = {a.name: chosen[a.name] for a in self.contract.arguments if chosen[a.name] in a.layouts[1:]}
        groups = {layout: tuple(name for name in odd if odd[name] == layout) for layout in odd.values()}
        return [case.but(layout=layout, layout_args=names) for layout, names in groups.items()] or [case]


def _step(axis: Axis) -> int:
    return axis.span[2] if axis.span else 1


def _size(axis: Axis) -> Int:
    """As a multiple of the step, so that `size // step` stays a polynomial."""
    step, first, last = _step(axis), axis.sizes[0], axis.sizes[-1]
    return variable(f"size {axis.name}", first // step, last // step, "size") * step + first % step


def trace(target: Target, recorder: Recorder, space: Space, point: Point) -> Traced:
    PATH.begin(point)
    dropped: set[int] = set()
    while True:  # Each retry drops one more config. The guards that led to it stay.
        guards = PATH.guards
        PATH.begin(point)
        PATH.guards = guards
        recorder.begin(launches.Call(Case(dims={}, config=space.config), {}, dropped))
        try:
            with on_ghosts():
                ending, note = _call(target, recorder, space)
        except launches.Retry:
            continue
        return Traced(tuple(PATH.guards), PATH.steps, ending, note, recorder.launched)


def _call(target: Target, recorder: Recorder, space: Space) -> tuple[Any, str]:
    dims: Any = target.resolve(space.choices) | {name: wrap(size) for name, size in space.sizes.items()}
    given = None
    try:
        valid = getattr(target.module, "valid", lambda **_: True)
        if not valid(**dims):
            if valid(**target.resolve(space.cases_at(PATH.point)[0].dims)):
                raise Unmodelled(f"only on symbolic sizes does `valid` reject {space.cases_at(PATH.point)[0]}")
            return "invalid", ""
        given = _in_any_layouts(target, space.contract, target.named(_without_chance(target.module.inputs)(**dims)))
        if given is None:
            return "invalid", ""
        for name, result in invoke(_without_chance(target.module.candidate), space.contract, given, 0).items():
            ghosts.note_read(ghost_of(result), name)
    except launches.Unfit as unfit:
        return "raised", unfit.symptom.message
    except Exception as error:
        refused = given is not None and not recorder.launched and failures.is_refusal(error)
        return "refused" if refused else "raised", failures.explain(error)
    return "returned", ""


def _without_chance(function: Callable[..., Any]) -> Callable[..., Any]:
    """What torch draws stands for all that it could have drawn. What Python or NumPy draws would stand for itself."""

    def generators() -> object:
        state: Any = np.random.get_state()
        return random.getstate(), state[1].tobytes(), state[2:]

    def watched(*args: Any, **kwargs: Any) -> Any:
        before, result = generators(), function(*args, **kwargs)
        if generators() != before:
            raise Unmodelled("the target draws random numbers from Python's or NumPy's generator, and not torch's")
        return result

    return watched


def _in_any_layouts(target: Target, contract: Contract, given: Mapping[str, Any]) -> dict[str, Any] | None:
    """As `tensors.apply_layouts`. None at a point that gives an argument a layout that it may not have."""
    laid = {name: ghost_of(v) if isinstance(v, torch.Tensor) else v for name, v in given.items()}
    storages = {name: value.place.storage for name, value in laid.items() if isinstance(value, ghosts.Ghost)}
    # The contract lists the tensors of the everyday case. An optional one, such as a bias, has its layouts too.
    allowed = per_argument(target, "LAYOUTS", LAYOUTS, list(given))
    allowed |= {argument.name: argument.layouts for argument in contract.arguments if argument.layouts}
    for name, own in storages.items():
        aliases = {other for other, storage in storages.items() if storage is own}
        ghost, fixed = laid[name], len(aliases) > 1 and aliases & set(contract.mutates)
        if allowed[name] != ("contiguous",) and not fixed and ghost.ndim and ghost.numel():
            if not PATH.decide(ghosts.has_layout(name, allowed[name])):
                return None
            laid[name] = ghosts.in_any_layout(ghost, name)
    return laid


def check_against(traced: Traced, point: Point, outcome: Outcome) -> None:
    """Raises unless the trace, at the point of a case that really ran, makes the launches that that case made."""

    def known(term: Int) -> bool:
        return all(atom.origin == "size" for atom in term.variables)

    same = {"ran": "returned", "refused": "refused"}[outcome.status] == traced.ending
    same &= len(outcome.launches) == min(len(traced.launched), launches.MAX_LAUNCHES_KEPT)
    for real, made in zip(outcome.launches, traced.launched, strict=False):
        same &= made.kernel == real.kernel.function
        pairs = list(zip(made.grid, real.grid, strict=True))
        for name, number in (real.scalars | real.constants).items():
            if isinstance(number, int):
                same &= name in made.numbers
                pairs.append((made.numbers.get(name, lift(number)), number))
        for name, facts in real.tensors.items():
            dims = made.tensors.get(name, ())
            same &= name in made.tensors and len(dims) == len(facts.shape)
            for (size, stride), real_size, real_stride in zip(dims, facts.shape, facts.strides, strict=False):
                pairs += [(size, real_size), *[(stride, real_stride)] * (real_size > 1)]
        same &= all(evaluate(term, point) == number for term, number in pairs if known(term))
    if not same:
        detail = f": {traced.note}" * bool(traced.note)
        raise Unmodelled(f"on symbolic sizes the wrapper does not do what it does at {outcome.case}{detail}")
