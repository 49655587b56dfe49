"""What a run asked of models and of the search service, read from its events."""

from collections.abc import Iterable, Sequence
from typing import Literal, Self

from pydantic import JsonValue

from aegis.events import RULES, Briefed, EffectRecorded, PatchVerified
from aegis.log import Record, latest
from aegis.model import Model

Trouble = Literal[
    "refused",  # the endpoint will go on refusing: a wrong key, no credit, no such model
    "unavailable",  # it did not answer, or not in time
    "declined",  # this question was not taken: it is too long, or the run's budget or time is spent
    "truncated",
    "empty",
    "malformed",
]


class Exchange(Model):
    """One question to one model, and what came of it. The question itself can be rebuilt from the run."""

    kind: Literal["exchange"] = "exchange"
    model: str
    step: str
    question: str  # its SHA-256
    answer: str = ""  # JSON of the shape that was asked for, unless there was trouble
    trouble: Trouble | None = None
    problem: str = ""
    tokens: int = 0
    dollars: float | None = 0.0  # None if the model's price is unknown

    @classmethod
    def of(cls, value: JsonValue) -> Self | None:
        return cls.model_validate(value) if isinstance(value, dict) and value.get("kind") == "exchange" else None

    def __str__(self) -> str:
        return f"{self.model}: {self.problem}" if self.trouble else f"{self.model} answered, for {self.tokens} tokens"


def exchanges(records: Iterable[Record]) -> list[Exchange]:
    effects = (record.event.value for record in records if isinstance(record.event, EffectRecorded))
    return list(filter(None, map(Exchange.of, effects)))


class Usage(Model):
    model: str
    questions: int
    answers: int  # those that could be used
    tokens: int
    dollars: float | None

    @classmethod
    def of(cls, asked: Sequence[Exchange]) -> Self:
        prices = [exchange.dollars for exchange in asked]
        return cls(
            model=asked[0].model,
            questions=len(asked),
            answers=sum(not exchange.trouble for exchange in asked),
            tokens=sum(exchange.tokens for exchange in asked),
            dollars=None if None in prices else round(sum(filter(None, prices)), 6),
        )


class Advice(Model):
    sources: tuple[str, ...] = ()  # the URLs that the oracle quoted
    models: tuple[Usage, ...] = ()
    patch_by: str | None = None  # the model whose patch the gate accepted
    problems: tuple[str, ...] = ()  # outages, spent budgets and unusable replies. None of them changes a verdict

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self | None:
        brief, verified, asked = latest(records, Briefed), latest(records, PatchVerified), exchanges(records)
        names = dict.fromkeys(exchange.model for exchange in asked)
        problems = [*(brief.research.problems if brief else ()), *(str(each) for each in asked if each.trouble)]
        advice = cls(
            sources=tuple(quotation.url for quotation in brief.research.quotations) if brief else (),
            models=tuple(Usage.of([exchange for exchange in asked if exchange.model == name]) for name in names),
            patch_by=verified.proposal.author if verified and verified.proposal.author != RULES else None,
            problems=tuple(dict.fromkeys(problems)),
        )
        return None if advice == cls() else advice
