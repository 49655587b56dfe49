"""A handler's dealings with models. Every exchange is recorded, so none is paid for twice and all replay offline."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self, cast

from pydantic import JsonValue

from aegis.advice import Exchange, exchanges
from aegis.errors import CannotCheck
from aegis.runtime import Run
from aegis_models.budget import Allowance
from aegis_models.provider import Provider, Terms
from aegis_models.questions import Question, S

_WORTH_ANOTHER_TRY = ("truncated", "empty", "malformed")


class Council:
    def __init__(self, run: Run, provider: Provider | None, models: Sequence[str], tokens: float = math.inf) -> None:
        self.models = tuple(models)  # cheapest first
        self._run, self._provider, self._tokens = run, provider, tokens
        self._before = exchanges(run.records)  # by any service, so that all share one budget
        self._now: list[Exchange] = []

    @classmethod
    async def convene(cls, run: Run, provider: Provider | None, tokens: float = math.inf) -> Self | None:
        """Once in a handler. None if the run has no models, and then nothing is recorded.

        `tokens` is the most that this handler may spend, whatever the run has left.
        """

        async def seat() -> JsonValue:
            assert provider is not None
            return {"models": list(provider.seats)}

        seated = await run.optional("council", seat if provider else None)
        return cls(run, provider, cast(dict[str, list[str]], seated)["models"], tokens) if seated else None

    @property
    def present(self) -> list[str]:
        """A model that refused is left alone for the rest of the run, and one that was down until the next event."""
        refused = {exchange.model for exchange in (*self._before, *self._now) if exchange.trouble == "refused"}
        down = {exchange.model for exchange in self._now if exchange.trouble == "unavailable"}
        return [model for model in self.models if model not in refused | down]

    @property
    def tokens_spent(self) -> int:
        return sum(exchange.tokens for exchange in self._now)

    @property
    def last_problem(self) -> str:
        """Why the latest question that failed did, if one has."""
        return next((str(exchange) for exchange in reversed([*self._before, *self._now]) if exchange.trouble), "")

    def asked_earlier(self, step: str) -> bool:
        """Whether a step of this name was taken while an earlier event was handled."""
        return any(exchange.step == step for exchange in self._before)

    async def ask(self, step: str, model: str, question: Question[S]) -> S | None:
        return (await self.poll(step, [model], question)).get(model)

    async def poll(self, step: str, models: Sequence[str], question: Question[S]) -> dict[str, S]:
        """Asks these models at once, and returns the answers that can be used."""
        first = await self._round(step, {model: question for model in models if model in self.present}, think=True)
        # Thinking is the usual cause of a reply that is cut off or empty, so the second try goes without.
        reminded = {
            exchange.model: question.plus(f"An earlier attempt failed: {exchange.problem}. Answer with the JSON alone.")
            for exchange in first
            if exchange.trouble in _WORTH_ANOTHER_TRY
        }
        second = await self._round(f"{step} again", reminded, think=False)
        answers = {exchange.model: exchange.answer for exchange in (*first, *second) if not exchange.trouble}
        return {model: question.shape.model_validate_json(answers[model]) for model in models if model in answers}

    async def _round(self, step: str, questions: dict[str, Question[S]], *, think: bool) -> list[Exchange]:
        async def one(model: str, question: Question[S]) -> Exchange:
            blank = Exchange(model=model, step=step, question=question.digest)

            async def call() -> JsonValue:
                return (await self._call(blank, question, len(questions), think)).model_dump(mode="json")

            exchange = Exchange.model_validate(await self._run.once(f"{step}: {model}", call))
            if exchange.question != question.digest:
                raise CannotCheck(f"Run {self._run.id} asked {model} something else at step {step} the first time.")
            return exchange

        done = await asyncio.gather(*(one(model, question) for model, question in questions.items()))
        self._now += done
        return done

    async def _call(self, blank: Exchange, question: Question[S], ways: int, think: bool) -> Exchange:
        if self._provider is None or blank.model not in self._provider.seats:
            return blank.model_copy(update={"trouble": "unavailable", "problem": "it is no longer configured"})
        allowance = Allowance.left(self._provider.settings, [*self._before, *self._now], ways)
        if (own := (self._tokens - self.tokens_spent) / ways) < allowance.tokens:
            allowance = replace(allowance, tokens=own, tokens_setting="--tokens")
        return await self._provider.exchange(blank, question, Terms(allowance, self._run.deadline, think))
