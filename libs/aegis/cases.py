"""What a target claims to support, and the points in that claim that Aegis runs."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, Self, cast, get_args

from aegis.model import Model
from aegis.parts import Part

Layout = Literal["contiguous", "transposed", "sliced", "offset"]
Values = Literal["as-given", "large", "negative", "zeros", "shifted"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)
VALUES: tuple[Values, ...] = get_args(Values)

MAX_EFFORT = 16
MAX_PARTS = 4

# A choice that JSON cannot hold, such as a dtype, travels as its printed form.
Label = bool | int | float | str | None
Dims = dict[str, Label]


class Case(Model):
    """One call of a target. Tensors never travel: the sandbox rebuilds them from this."""

    dims: Dims
    layout: Layout = "contiguous"
    layout_args: tuple[str, ...] | None = None  # the arguments that take the layout; None is all that may
    values: Values = "as-given"
    values_at: tuple[str, ...] | None = None  # the parts that take the value class, such as "x[0]"; None is everything
    seed: int = 0
    config: int = 0  # which autotune config wins, modulo their number
    config_shift: int = 0  # how much further along each later autotuner's winner is
    trials: bool = False  # whether the autotuner benchmarks first, as it does on a new key
    effort: int = 1  # multiplies the size past which programs are sampled instead of all run
    program: tuple[int, int, int] | None = None  # one that the sample must include

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def at(self, dims: Mapping[str, Label]) -> Self:
        return self.but(dims={**self.dims, **dims})

    def layout_of(self, argument: "Argument") -> Layout:
        """For an argument that has layouts: this case's if it takes that, and otherwise its first."""
        takes = self.layout in argument.layouts and argument.name in (self.layout_args or [argument.name])
        return self.layout if takes else argument.layouts[0]

    def size_on(self, axis: "Axis") -> int:
        return int(self.dims[axis.name] or 0)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: size for name, size in self.dims.items() if type(size) is int}

    @property
    def choices(self) -> dict[str, Label]:
        """The dims that are not sizes, such as dtypes and flags."""
        return {name: label for name, label in self.dims.items() if type(label) is not int}

    @property
    def key(self) -> str:
        return self.model_dump_json()

    def __str__(self) -> str:
        parts = [f"{name}={value}" for name, value in self.dims.items()]
        if self.layout != "contiguous":
            parts.append(" ".join([self.layout, *(self.layout_args or ())]))
        if self.values != "as-given":
            parts.append(f"{self.values} values" + (f" in {' and '.join(self.values_at)}" if self.values_at else ""))
        if self.config or self.config_shift:
            parts.append(
                f"autotune config {self.config}" + f" shifted by {self.config_shift}" * bool(self.config_shift)
            )
        if self.trials:
            parts.append("while autotuning")
        return ", ".join(parts)


class Axis(Model):
    """One entry of DOMAIN: an ascending range, or choices (ascending too, when they are sizes)."""

    name: str
    default: Label
    span: tuple[int, int, int] | None = None
    choices: tuple[Label, ...] = ()

    @cached_property
    def points(self) -> Sequence[Label]:
        return range(*self.span) if self.span else self.choices

    @cached_property
    def sizes(self) -> Sequence[int]:
        """The points, if they are whole numbers; else nothing."""
        numeric = self.span is not None or all(type(choice) is int for choice in self.choices)
        return cast(Sequence[int], self.points) if numeric else ()

    def floor(self, size: float) -> int:
        """The largest point that is at most `size`, or else the smallest point."""
        return self.sizes[max(bisect_right(self.sizes, size) - 1, 0)]

    def ceil(self, size: int) -> int:
        """The smallest point that is at least `size`, or else the largest point."""
        return self.sizes[min(bisect_right(self.sizes, size - 1), len(self.sizes) - 1)]


class Argument(Model):
    """A tensor argument, with the layouts and value classes that the target allows for it."""

    name: str
    layouts: tuple[Layout, ...]
    values: tuple[Values, ...]

    @property
    def takes_any_values(self) -> bool:
        """Between them, the value classes break every rule of sign, range or order that an input could have."""
        return set(self.values) == set(VALUES)


class Tolerance(Model):
    atol: float = 0.0
    rtol: float = 0.0


class Contract(Model):
    """Everything that a target file declares. It always comes from the original source."""

    axes: tuple[Axis, ...]
    arguments: tuple[Argument, ...]
    mutates: tuple[str, ...] = ()
    grad: tuple[str, ...] = ()
    tolerance: Tolerance | None = None
    bench: tuple[Dims, ...] = ()

    @property
    def size_axes(self) -> list[Axis]:
        return [axis for axis in self.axes if axis.sizes]

    @property
    def layouts(self) -> list[Layout]:
        return [name for name in LAYOUTS if any(name in arg.layouts for arg in self.arguments)] or ["contiguous"]

    @property
    def values(self) -> list[Values]:
        return [name for name in VALUES if any(name in arg.values for arg in self.arguments)] or ["as-given"]

    def everyday(self) -> Case:
        """The defaults of `inputs`."""
        dims = {axis.name: axis.default for axis in self.axes}
        return Case(dims=dims, layout=self.layouts[0], values=self.values[0])

    def smallest(self) -> Case:
        return self.everyday().at({axis.name: axis.sizes[0] for axis in self.size_axes})

    def admits(self, case: Case) -> bool:
        return (
            case.dims.keys() == {axis.name for axis in self.axes}
            and all(case.dims[axis.name] in axis.points for axis in self.axes if not axis.span)
            and all(type(size := case.dims[a.name]) is int and size in a.sizes for a in self.axes if a.span)
            and case.layout in self.layouts
            and case.values in self.values
            and (case.values_at is None or self._admits_parts(case.values_at))
        )

    def _admits_parts(self, texts: Sequence[str]) -> bool:
        free = {argument.name for argument in self.arguments if argument.takes_any_values}
        return 0 < len(texts) <= MAX_PARTS and all(part and part.argument in free for part in map(Part.parse, texts))


def volume(dims: Mapping[str, Label]) -> int:
    """The product of the sizes: a rough measure of a case, known without running it."""
    return math.prod(max(abs(size), 1) for size in dims.values() if type(size) is int)
