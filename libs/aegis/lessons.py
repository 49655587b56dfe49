"""A lesson: when it applies, what to do then, and the events that it came from."""

from typing import Annotated, Literal, get_args

from pydantic import ConfigDict, Field, StringConstraints

from aegis.cases import Layout, Values
from aegis.model import Model

Layer = Literal["L0", "L1", "L2", "L3", "L4", "L5", "L6", "L7", "L8", "L9", "L10"]
LAYERS: dict[Layer, str] = dict(
    zip(
        get_args(Layer),
        (
            "compute kernel", "launch config", "framework", "communication library", "transport plugin",
            "CI and build", "network fabric", "OS and driver", "benchmark harness", "autonomous loop", "knowledge base",
        ),
        strict=True,
    )
)  # fmt: skip

Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_.-]{0,63}$")]
Text = Annotated[str, StringConstraints(min_length=1, max_length=2000)]


class _Strict(Model):
    """People write these in files, where a misspelt key must not pass."""

    model_config = ConfigDict(extra="forbid")


class Probe(_Strict):
    """Red tries a case of this kind first."""

    kind: Literal["probe"] = "probe"
    size: Literal["smallest", "ragged", "past-a-tile", "past-the-grid", "largest"]
    layout: Layout = "contiguous"
    values: Values = "as-given"
    trials: bool = False


class Repair(_Strict):
    """Blue tries this rule first, or last."""

    kind: Literal["repair"] = "repair"
    rule: Name
    avoid: bool = False


class Prior(_Strict):
    """The evolver expects this generator to pay."""

    kind: Literal["prior"] = "prior"
    generator: Name


class Remedy(_Strict):
    """The fleet adds this to a failed check's remedy."""

    kind: Literal["remedy"] = "remedy"
    text: Text


Action = Annotated[Probe | Repair | Prior | Remedy, Field(discriminator="kind")]


class Hint(Model):
    """A lesson, as a run recalls it."""

    id: str
    title: str
    action: Action
    support: int = 1  # the runs that it was seen in
    gain: float | None = None  # a prior's mean speed-up, such as 1.2
