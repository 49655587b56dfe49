"""Getting one completion from a server, in whichever dialect it speaks."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import Field, NonNegativeInt, SecretStr, ValidationError

from aegis.model import Model
from aegis.outside import without_key
from aegis_models.endpoint import Endpoint, Objection
from aegis_models.questions import NoAnswer, Question, S
from aegis_models.settings import Seat

# A local server is often given a word such as `x` for a key. Striking that from an answer would spoil its code.
LEAST_SECRET_CHARS = 8
_FORMATS = ("json_schema", "json_object", None)
_TOO_LONG = re.compile(r"HTTP 413|context.(length|size|window)|too (long|large)", re.IGNORECASE)


class _Listed(Model):
    id: str


class _Listing(Model):
    data: tuple[_Listed, ...]


class _Message(Model):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None


class _Choice(Model):
    message: _Message = _Message()
    finish_reason: str | None = None


class Tokens(Model):
    prompt_tokens: NonNegativeInt | None = Field(default=None, lt=2**31)
    completion_tokens: NonNegativeInt | None = Field(default=None, lt=2**31)  # thinking included


class _Body(Model):
    choices: tuple[_Choice, ...]
    usage: Tokens | None = None


@dataclass(frozen=True)
class Completion:
    text: str
    truncated: bool
    tokens: Tokens


@dataclass(frozen=True)
class _Dialect:
    """Each objection from a server takes one thing away, so this ends."""

    format: int = 0
    limit: str = "max_tokens"
    has_thinking_switch: bool = True

    def arguments(self, question: Question[S], max_tokens: int, think: bool) -> dict[str, Any]:
        arguments: dict[str, Any] = {"messages": question.messages, self.limit: max_tokens}
        if kind := _FORMATS[self.format]:
            wrapped = {"name": question.shape.__name__, "schema": question.schema, "strict": True}
            arguments["response_format"] = {"type": kind} | ({kind: wrapped} if kind == "json_schema" else {})
        if self.has_thinking_switch and not think:
            # Not `reasoning_effort`, under which Nano moves its answer out of `content`.
            arguments["extra_body"] = {"chat_template_kwargs": {"enable_thinking": False}}
        return arguments

    def after(self, objection: str) -> Self | None:
        if _TOO_LONG.search(objection):
            return None
        if "max_completion_tokens" in objection and self.limit == "max_tokens":
            return replace(self, limit="max_completion_tokens")
        if "chat_template_kwargs" in objection and self.has_thinking_switch:
            return replace(self, has_thinking_switch=False)
        return replace(self, format=self.format + 1) if _FORMATS[self.format] else None


class Client:
    """For one model. It remembers where that is and how it is spoken to, from the last completion that worked."""

    def __init__(self, seat: Seat, key: SecretStr | None) -> None:
        self._name, self._key = seat.name, key
        self._endpoints = [Endpoint(url, key) for url in seat.urls]
        self._known: tuple[Endpoint, str, _Dialect] | None = None

    async def complete(self, question: Question[S], max_tokens: int, deadline: float, *, think: bool) -> Completion:
        endpoint, model, dialect = self._known or (*await self._locate(deadline), _Dialect())
        self._known = None
        while True:
            try:
                body = await endpoint.chat({"model": model, **dialect.arguments(question, max_tokens, think)}, deadline)
                break
            except Objection as objection:
                if (plainer := dialect.after(objection.problem)) is None:
                    raise
                dialect = plainer
        self._known = endpoint, model, dialect
        try:
            reply = _Body.model_validate_json(body)
        except ValidationError:
            raise NoAnswer(
                "malformed", f"{endpoint.host} sent something other than a completion", billed=True
            ) from None
        choice = reply.choices[0] if reply.choices else _Choice()
        # With no `content`, Nemotron's answer may be among its reasoning, which has either name.
        texts = (choice.message.content, choice.message.reasoning_content, choice.message.reasoning)
        text = next((text for text in texts if text and text.strip()), "")
        if self._key and len(self._key) >= LEAST_SECRET_CHARS:
            text = without_key(text, self._key)
        return Completion(text, choice.finish_reason == "length", reply.usage or Tokens())

    async def _locate(self, deadline: float) -> tuple[Endpoint, str]:
        """Published ids differ from the served ones in case. A server that lists none may still know the name."""
        for endpoint in self._endpoints:
            try:
                served = [model.id for model in _Listing.model_validate_json(await endpoint.models(deadline)).data]
            except ValidationError:
                continue
            except NoAnswer as failure:
                if failure.trouble == "unavailable" and endpoint is self._endpoints[-1]:
                    raise
                continue
            if matches := [model for model in served if model.casefold() == self._name.casefold()]:
                return endpoint, self._name if self._name in matches else matches[0]
        return self._endpoints[-1], self._name
