"""The workload file: a command, its metric, its check and its knobs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from aegis.documents import Document, Section, did_you_mean, read_document
from aegis.limits import DEFAULT_TRIALS, MAX_BUDGET_SECONDS, MAX_TRIALS
from aegis.tuning import Layer
from aegis_evolver.search.gains import fewest_rounds
from aegis_evolver.search.weighing import TRIAL_CONFIDENCE

MAX_WORDS = 1000
MAX_WORD_CHARS = 16384
MAX_VALUE_CHARS = 500
MAX_KNOBS = 64
MAX_VALUES = 64
MAX_ROUNDS = 200

_NAME = "[a-z][a-z0-9_-]{0,47}"
_PLACEHOLDER = re.compile(rf"\{{({_NAME})\}}")


def _word(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("YAML reads this as true or false. Put it in quotes")
    if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
        raise ValueError("has a character that no command can be given")
    return value


def _words(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list) else [value]


def _short(words: tuple[str, ...]) -> tuple[str, ...]:
    if len(" ".join(words)) > MAX_VALUE_CHARS:
        raise ValueError(f"is over {MAX_VALUE_CHARS} characters, the limit for a knob's value")
    return words


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if groups != 1:
        raise ValueError(r"needs exactly one group, around the value, as in 'loss=(\S+)'")
    return text


Word = Annotated[str, StringConstraints(max_length=MAX_WORD_CHARS), BeforeValidator(_word)]
Value = Annotated[tuple[Word, ...], BeforeValidator(_words), AfterValidator(_short)]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,127}$")]
Pattern = Annotated[str, StringConstraints(max_length=1000), AfterValidator(_pattern)]
Seconds = Annotated[float, Field(gt=0, le=MAX_BUDGET_SECONDS)]
Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False)]
# For each knob, in the file's order, the position of its value.
Setting = tuple[int, ...]


class Metric(Section):
    pattern: Pattern | None = None  # None is the command's wall time
    better: Literal["lower", "higher"] = "lower"
    skip: int = Field(default=0, ge=0)
    unit: str = Field(default="", max_length=40)


class Check(Section):
    pattern: Pattern
    rtol: Tolerance = 0.0
    atol: Tolerance = 0.0


class Knob(Section):
    layer: Layer
    values: tuple[Value, ...] = Field(min_length=2, max_length=MAX_VALUES)  # the first is the baseline's
    env: Variable | None = None


class Limits(Section):
    seconds: Seconds = 3600
    trials: int = Field(default=DEFAULT_TRIALS, ge=1, le=MAX_TRIALS)


class Workload(Section):
    command: tuple[Word, ...] = Field(min_length=1, max_length=MAX_WORDS)
    env: dict[Variable, Word] = Field(default_factory=dict, max_length=MAX_WORDS)
    metric: Metric = Metric()
    check: Check
    knobs: dict[Annotated[str, StringConstraints(pattern=f"^{_NAME}$")], Knob] = Field(
        min_length=1, max_length=MAX_KNOBS
    )
    budget: Limits = Limits()
    timeout: Seconds = 600
    rounds: int = Field(default=8, ge=fewest_rounds(TRIAL_CONFIDENCE), le=MAX_ROUNDS)
    confirming_rounds: int = Field(default=20, ge=10, le=MAX_ROUNDS)

    @property
    def baseline(self) -> Setting:
        return (0,) * len(self.knobs)

    def values(self, setting: Setting) -> dict[str, tuple[str, ...]]:
        return {name: knob.values[at] for (name, knob), at in zip(self.knobs.items(), setting, strict=True)}

    def arguments(self, setting: Setting) -> list[str]:
        """A value takes the place of a whole word, so it is never part of a text that something else would parse."""
        words = {f"{{{name}}}": value for name, value in self.values(setting).items()}
        return [argument for word in self.command for argument in words.get(word, (word,))]

    def variables(self, setting: Setting) -> Mapping[str, str | None]:
        """None removes a variable."""
        values = self.values(setting)
        return self.env | {knob.env: next(iter(values[name]), None) for name, knob in self.knobs.items() if knob.env}


def read_workload(path: Path) -> Workload:
    document = read_document(path, "a workload").as_written("command", "env", "knobs")
    workload = document.parse(Workload)
    if workload.metric.pattern is None and (given := workload.metric.model_fields_set - {"pattern"}):
        raise document.error(("metric", min(given)), "needs `pattern`. Without one, the metric is the wall time.")
    _vet_command(document, workload)
    _vet_knobs(document, workload)
    return workload


def _vet_command(document: Document, workload: Workload) -> None:
    for position, word in enumerate(workload.command):
        if whole := _PLACEHOLDER.fullmatch(word):
            if whole[1] not in workload.knobs:
                raise document.error(("command", position), f"no such knob. {did_you_mean(whole[1], workload.knobs)}")
        elif name := next((name for name in _PLACEHOLDER.findall(word) if name in workload.knobs), None):
            advice = "Make it a word of its own, put the whole word among the knob's values, or use `env`."
            raise document.error(("command", position), f"{{{name}}} is part of a longer word. {advice}")
    if (first := _PLACEHOLDER.fullmatch(workload.command[0])) and all(map(_PLACEHOLDER.fullmatch, workload.command)):
        raise document.error(("command",), f"needs a program beside {first[0]}.")


def _vet_knobs(document: Document, workload: Workload) -> None:
    taken = set(workload.env)
    for name, knob in workload.knobs.items():
        if not knob.env and f"{{{name}}}" not in workload.command:
            raise document.error(
                ("knobs", name), f'reaches nothing. Give it `env`, or put "{{{name}}}" in the command.'
            )
        if len(set(knob.values)) < len(knob.values):
            raise document.error(("knobs", name, "values"), "has a value twice.")
        if knob.env:
            if knob.env in taken:
                raise document.error(("knobs", name, "env"), f"{knob.env} is already set elsewhere in this file.")
            if any(len(value) > 1 for value in knob.values):
                raise document.error(("knobs", name, "values"), "a variable takes one word, not a list.")
            taken.add(knob.env)
