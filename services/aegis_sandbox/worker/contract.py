"""Reads a target's declarations, and says exactly what is wrong with a bad one."""

import ast
import difflib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from aegis.cases import LAYOUTS, VALUES, Argument, Axis, Contract, Dims, Tolerance
from aegis.errors import BadInput
from aegis_sandbox.worker.target import Target, label

MAX_AXES = 32
MAX_CHOICES = 4096
MAX_SIZE = 2**62
MAX_BENCH = 16
OPTIONS = ("LAYOUTS", "VALUES", "GRAD", "MUTATES", "TOLERANCE", "BENCH")

T = TypeVar("T", bound=str)


def read(target: Target, make_inputs: Callable[[Dims], dict[str, Any]]) -> Contract:
    try:
        _check_spelling(target)
        axes = _axes(target)
        given = make_inputs({axis.name: axis.default for axis in axes})
        tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
        floats = [name for name, tensor in tensors.items() if tensor.is_floating_point()]
        layouts = per_argument(target, "LAYOUTS", LAYOUTS, list(given))
        values = per_argument(target, "VALUES", VALUES, list(given))
        arguments = [
            Argument(name=name, layouts=layouts[name] * (tensor.ndim > 0), values=values[name] * (name in floats))
            for name, tensor in tensors.items()
        ]
        return Contract(
            axes=axes,
            arguments=tuple(arguments),
            mutates=_chosen("MUTATES", getattr(target.module, "MUTATES", ()), list(tensors)),
            grad=_chosen("GRAD", getattr(target.module, "GRAD", ()), floats),
            tolerance=_tolerance(getattr(target.module, "TOLERANCE", None)),
            bench=_bench(getattr(target.module, "BENCH", ()), axes),
        )
    except BadInput as error:
        raise BadInput(f"{target.name}: {error}") from None


def _check_spelling(target: Target) -> None:
    """A misspelt option would be passed over, and what it asks for left unchecked."""
    if not (file := getattr(target.module, "__file__", None)):
        return
    names = [node for node in ast.walk(ast.parse(Path(file).read_bytes())) if isinstance(node, ast.Name)]
    unread = {name.id for name in names} - {name.id for name in names if isinstance(name.ctx, ast.Load)}
    absent = [option for option in OPTIONS if not hasattr(target.module, option)]
    for name in sorted(unread.intersection(vars(target.module)).difference(OPTIONS)):
        if meant := difflib.get_close_matches(name.upper(), absent, n=1, cutoff=0.8):
            raise BadInput(f"{name} is not an option, and the file never reads it. Rename it {meant[0]}, or remove it.")


def _axes(target: Target) -> tuple[Axis, ...]:
    domain = target.module.DOMAIN
    if not domain:
        raise BadInput('DOMAIN is empty. Name each size that the kernel supports, such as {"n": range(1, 2**20)}.')
    if len(domain) > MAX_AXES:
        raise BadInput(f"DOMAIN has {len(domain)} entries, and the limit is {MAX_AXES}.")
    signature = inspect.signature(target.module.inputs)
    try:
        signature.bind(**domain)
    except TypeError as error:
        raise BadInput(f"DOMAIN must name the parameters of `inputs`: {error}.") from None
    defaults = {name: p.default for name, p in signature.parameters.items() if p.default is not p.empty}
    return tuple(_axis(name, points, defaults) for name, points in domain.items())


def _axis(name: str, points: Any, defaults: dict[str, Any]) -> Axis:
    if not isinstance(points, range | tuple | list):
        raise BadInput(f"DOMAIN[{name!r}] must be a range or a tuple of choices, and is {points!r:.80}.")
    if not points:
        raise BadInput(f"DOMAIN[{name!r}] is empty, so there is no input to check.")
    if isinstance(points, range):
        points = points if points.step > 0 else points[::-1]
        if max(-points[0], points[-1]) >= MAX_SIZE:
            raise BadInput(f"DOMAIN[{name!r}] reaches 2**62, which is past the limit.")
        axis = Axis(name=name, default=points[0], span=(points.start, points.stop, points.step))
    else:
        if len(points) > MAX_CHOICES:
            raise BadInput(f"DOMAIN[{name!r}] has {len(points)} choices, and the limit is {MAX_CHOICES}. Use a range.")
        labels: list[Any] = [label(point) for point in points]
        if len({repr(each) for each in labels}) < len({id(point) for point in points if label(point) != point}):
            raise BadInput(f"DOMAIN[{name!r}] has choices that print alike. Use strings, and look them up in `inputs`.")
        sizes = all(type(each) is int for each in labels)
        axis = Axis(name=name, default=labels[0], choices=tuple(sorted(set(labels)) if sizes else labels))
    # A default outside DOMAIN is no part of the claim, so the nearest point stands in for it.
    default = label(defaults.get(name, axis.default))
    if axis.sizes:
        default = axis.floor(default) if type(default) is int else axis.default
    return axis.model_copy(update={"default": default}) if default in axis.points else axis


def _chosen(option: str, value: Any, allowed: Sequence[T]) -> tuple[T, ...]:
    items = (value,) if isinstance(value, str) else value
    if not isinstance(items, tuple | list | set):
        raise BadInput(f"{option} must be a tuple of names, not a {type(value).__name__}.")
    for item in items:
        if item not in allowed:
            raise BadInput(f"{option} names {item!r}. The choices are: {', '.join(allowed) or 'none'}.")
    return tuple(choice for choice in allowed if choice in items)


def per_argument(target: Target, option: str, allowed: tuple[T, ...], names: list[str]) -> dict[str, tuple[T, ...]]:
    value = getattr(target.module, option, allowed)
    given = value if isinstance(value, dict) else dict.fromkeys(names, value)
    _chosen(option, list(given), names)
    chosen = {name: _chosen(option, given.get(name, allowed), allowed) for name in names}
    if not all(chosen.values()):
        raise BadInput(f"{option} allows nothing. Use ({allowed[0]!r},) to switch the others off.")
    return chosen


def _tolerance(value: Any) -> Tolerance | None:
    if value is None:
        return None
    well_formed = isinstance(value, dict) and value and set(value) <= {"atol", "rtol"}
    if not well_formed or not all(isinstance(n, int | float) and 0 <= n < float("inf") for n in value.values()):
        raise BadInput('TOLERANCE must look like {"atol": 1e-3, "rtol": 1e-3}, with finite numbers of 0 or more.')
    return Tolerance(**value)


def _bench(value: Any, axes: tuple[Axis, ...]) -> tuple[Dims, ...]:
    if not isinstance(value, list | tuple) or len(value) > MAX_BENCH or not all(isinstance(d, dict) for d in value):
        raise BadInput(f"BENCH must be a list of at most {MAX_BENCH} dicts of dimensions.")
    points = {axis.name: axis.points for axis in axes}
    for dims in value:
        for name, point in dims.items():
            span = points.get(name, ())
            if (isinstance(span, range) and type(point) is not int) or label(point) not in span:
                raise BadInput(f"BENCH has {name}={point}, which is not in DOMAIN.")
    return tuple({name: label(point) for name, point in dims.items()} for dims in value)
