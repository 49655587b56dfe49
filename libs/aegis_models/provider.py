"""The models that this process can reach."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from aegis.advice import Exchange
from aegis_models.budget import Allowance
from aegis_models.questions import MAX_QUESTION_BYTES, NoAnswer, Question, S
from aegis_models.settings import ModelSettings, Seat, load_model_settings

if TYPE_CHECKING:
    from aegis_models.client import Client, Completion

# Of the run's remaining time. An answer is of no use unless there is time to run what it proposes.
TIME_SHARE = 0.5
LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class Terms:
    allowance: Allowance
    deadline: float  # the run's, on the monotonic clock
    think: bool = True


class Provider:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.seats = {seat.name: seat for seat in settings.seats()}
        self._clients: dict[str, Client] = {}

    @classmethod
    def configured(cls) -> Self | None:
        provider = cls(load_model_settings())
        return provider if provider.seats else None

    async def exchange(self, blank: Exchange, question: Question[S], terms: Terms) -> Exchange:
        """Fills in the blank with an answer or with the reason for none, and with the cost of either."""
        seat, used, most = self.seats[blank.model], (0, 0), (0, 0)
        try:
            if question.most_tokens > MAX_QUESTION_BYTES:
                raise NoAnswer("declined", f"not asked, since the question is over {MAX_QUESTION_BYTES >> 10} KiB")
            most = question.most_tokens, terms.allowance.reply_tokens(question.most_tokens, seat.price)
            completion = await self._complete(seat, question, most[1], terms)
            used = (completion.tokens.prompt_tokens or most[0], _or(completion.tokens.completion_tokens, most[1]))
            # Thinking that is cut off can leak into the reply, and may hold a draft that looks like an answer.
            if completion.truncated:
                raise NoAnswer("truncated", f"its reply was cut off, with a limit of {most[1]} tokens")
            facts: dict[str, object] = {"answer": question.read(completion.text).model_dump_json()}
        except NoAnswer as failure:
            facts, used = {"trouble": failure.trouble, "problem": failure.problem}, most if failure.billed else used
        dollars = seat.price.of(*used) if seat.price else None
        return blank.model_copy(update=facts | {"tokens": sum(used), "dollars": dollars})

    async def _complete(self, seat: Seat, question: Question[S], max_tokens: int, terms: Terms) -> "Completion":
        if (share := TIME_SHARE * (terms.deadline - time.monotonic())) < LEAST_SECONDS:
            raise NoAnswer("declined", "not asked, since the run's time is spent (--budget)")
        if seat.name not in self._clients:
            from aegis_models.client import Client  # `openai` takes most of a second to import.

            self._clients[seat.name] = Client(seat, self.settings.model_key)
        deadline = time.monotonic() + min(share, self.settings.model_seconds)
        return await self._clients[seat.name].complete(question, max_tokens, deadline, think=terms.think)


def _or(count: int | None, most: int) -> int:
    return most if count is None else count
