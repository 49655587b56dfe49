"""What is asked of a model, and how its answer is found in what it wrote."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

from pydantic import ConfigDict, ValidationError

from aegis.advice import Trouble
from aegis.model import Model, sha256

MAX_QUESTION_BYTES = 192 * 2**10
# Escaped, this still fits in one event.
MAX_ANSWER_BYTES = 64 * 2**10
# What a chat template adds around the messages.
TEMPLATE_TOKENS = 64

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class Shape(Model):
    """The form of an answer. Strict structured output wants every field required, so give none a default."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})


S = TypeVar("S", bound=Shape)


class NoAnswer(Exception):
    def __init__(self, trouble: Trouble, problem: str, *, billed: bool = False) -> None:
        self.trouble, self.problem = trouble, problem
        self.billed = billed  # the model may have worked on it, and did not say for how many tokens


@dataclass(frozen=True)
class Question(Generic[S]):
    instructions: str
    material: str
    shape: type[S]

    def plus(self, material: str) -> Self:
        return replace(self, material=f"{self.material}\n\n{material}")

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.shape.model_json_schema()

    @cached_property
    def messages(self) -> list[dict[str, str]]:
        """A server that enforces the schema does not show it to the model. Nebius has no `developer` role."""
        form = f"Answer with one JSON object of this schema:\n{json.dumps(_terse(self.schema), separators=(',', ':'))}"
        return [
            {"role": "system", "content": f"{self.instructions}\n{form}"},
            {"role": "user", "content": self.material},
        ]

    @property
    def digest(self) -> str:
        return sha256(json.dumps([self.instructions, self.material]))

    @property
    def most_tokens(self) -> int:
        """No token is shorter than a byte, whatever the tokenizer."""
        return TEMPLATE_TOKENS + sum(len(message["content"].encode()) for message in self.messages)

    def read(self, text: str) -> S:
        """Takes the JSON out of leaked thinking, a code fence or prose."""
        final = text.rpartition("</think>")[2].strip()
        if not final:
            raise NoAnswer("empty", "its reply was empty")
        fenced = _FENCED.search(final)
        guesses = [final[final.find("{") : final.rfind("}") + 1], *([fenced[1]] if fenced else ())]
        problems = []
        for guess in (text, *guesses):  # The whole comes first: a string in it may well hold a tag or a fence.
            try:
                answer = self.shape.model_validate_json(guess)
            except ValidationError as error:
                problems.append(error.errors()[0])
                continue
            if len(answer.model_dump_json().encode()) > MAX_ANSWER_BYTES:
                raise NoAnswer("malformed", f"its answer was over the limit of {MAX_ANSWER_BYTES >> 10} KiB")
            return answer
        if misfit := next((problem for problem in problems if problem["type"] != "json_invalid"), None):
            where = ".".join(map(str, misfit["loc"])) or "the top"
            raise NoAnswer("malformed", f"its reply did not fit the schema, at {where}: {misfit['msg']}")
        raise NoAnswer("malformed", "its reply was not JSON")


def _terse(schema: Any) -> Any:
    """Without what only a validator needs."""
    if isinstance(schema, list):
        return list(map(_terse, schema))
    if not isinstance(schema, dict):
        return schema
    noise = {"title": str, "required": list, "additionalProperties": bool}
    return {key: _terse(value) for key, value in schema.items() if not isinstance(value, noise.get(key, ()))}
