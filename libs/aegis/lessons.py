"""A lesson: when it applies, what to do then, and the events that it came from."""

from collections.abc import Iterable
from typing import Annotated, Literal, Protocol, get_args

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, ValidationError

from aegis.cases import Layout, Values
from aegis.errors import BadInput
from aegis.model import Digest, Model, sha256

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

NAME_PATTERN = r"^[a-z0-9][a-z0-9_.-]{0,63}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
MAX_TEXT_CHARS = 2000
Text = Annotated[str, StringConstraints(min_length=1, max_length=MAX_TEXT_CHARS, pattern=r"^[^\x00]*$")]
# `sm_90a` is `sm_90` with more instructions allowed, and the same hardware.
Substrate = Annotated[Name, AfterValidator(lambda name: name.removesuffix("a") if name.startswith("sm_") else name)]
ANY_SUBSTRATE = "any"
Status = Literal["candidate", "verified", "canonical", "review", "rejected"]

# One thing that is true of a run at some point, such as `source:unmasked-load` or `on:sm_90`.
Fact = Annotated[
    str, StringConstraints(pattern=r"^(on|source|goal|fault|mechanism|needs|check|status|says):[a-z0-9_.-]{1,64}$")
]
MAX_TRIGGER_FACTS = 8
MAX_FACTS = 64
MAX_EVIDENCE = 8
MAX_SUPPORT = 2**31 - 1
ID_CHARS = 12
MAX_RESULTS = 1000
MAX_QUERY_CHARS = 1000


def _in_order(facts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(facts)))


Facts = Annotated[tuple[Fact, ...], AfterValidator(_in_order)]


class _Strict(Model):
    """People write these in files, where a misspelt key must not pass."""

    model_config = ConfigDict(extra="forbid")


class Probe(_Strict):
    """Red tries a case of this kind first."""

    kind: Literal["probe"] = "probe"
    size: Literal["smallest", "past-a-tile", "past-the-grid", "largest"]
    layout: Layout = "contiguous"
    values: Values = "as-given"
    trials: bool = False

    def __str__(self) -> str:
        sizes = {"past-a-tile": "sizes just past a tile", "past-the-grid": "sizes past the grid's limit"}
        words = [sizes.get(self.size, f"the {self.size} sizes")]
        words += [f"{self.layout} tensors"] * (self.layout != "contiguous")
        words += [f"{self.values} values"] * (self.values != "as-given")
        return " with ".join([*words, *["autotuning"] * self.trials])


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


class Evidence(_Strict):
    """An event, and what was true of its run there. It can be judged without the log that it came from."""

    run: Annotated[str, StringConstraints(pattern=r"^[0-9a-z_-]{1,64}$")]
    event: Annotated[str, StringConstraints(pattern=r"^[0-9a-z_.-]{1,200}$")]
    digest: Digest
    facts: Facts = Field(max_length=MAX_FACTS)
    imported: bool = False  # from another log


class Lesson(_Strict):
    title: Text
    layer: Layer
    substrate: Substrate
    framework: Name
    subject: Name
    trigger: Facts = Field(min_length=1, max_length=MAX_TRIGGER_FACTS)  # all must hold
    action: Action
    status: Status = "candidate"
    reason: str = Field(default="", max_length=MAX_TEXT_CHARS)  # why it is not recalled
    support: int = Field(default=0, ge=0, le=MAX_SUPPORT)
    gain: float | None = Field(default=None, gt=0, lt=1e9)
    evidence: tuple[Evidence, ...] = Field(default=(), max_length=MAX_EVIDENCE)  # the first few

    @property
    def id(self) -> str:
        """The same advice in the same situation is one lesson, whoever finds it and however it is worded."""
        return sha256(" ".join((*self.conditions, self.action.model_dump_json())))[:ID_CHARS]

    @property
    def conditions(self) -> tuple[str, ...]:
        return (f"on:{self.substrate}", *self.trigger)

    def fires_on(self, facts: Iterable[str]) -> bool:
        return set(self.conditions) <= {*facts, f"on:{ANY_SUBSTRATE}"}

    def but(self, **changes: object) -> "Lesson":
        return self.model_copy(update=changes)

    def hint(self) -> Hint:
        return Hint(id=self.id, title=self.title, action=self.action, support=self.support, gain=self.gain)


class Query(_Strict):
    """Every part that is given must match."""

    words: str = Field(default="", max_length=MAX_QUERY_CHARS)
    id_prefix: str = Field(default="", pattern=rf"^[0-9a-f]{{0,{ID_CHARS}}}$")
    layer: Layer | None = None
    substrate: Substrate | None = None
    framework: Name | None = None
    subject: Name | None = None
    status: Status | None = None
    limit: int = Field(default=50, ge=1, le=MAX_RESULTS)
    offset: int = Field(default=0, ge=0, lt=2**31)

    @classmethod
    def of(cls, **parts: object) -> "Query":
        """Leaves out the parts that are empty."""
        try:
            return cls.model_validate({name: value for name, value in parts.items() if value})
        except ValidationError as error:
            problem = error.errors()[0]
            raise BadInput(f"Cannot search by that {problem['loc'][0]}. {problem['msg']}.") from None


class Reviewer(Protocol):
    """What a person does with lessons, here or through a gateway."""

    async def search(self, query: Query) -> list[Lesson]: ...

    async def promote(self, lesson_id: str) -> Lesson: ...

    async def reject(self, lesson_id: str, reason: str) -> Lesson: ...
