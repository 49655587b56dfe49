"""What a run may still spend on models."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from aegis.advice import Exchange
from aegis_models.questions import NoAnswer
from aegis_models.settings import ModelSettings, Price

# A reply that had less room than this would only be cut off.
LEAST_REPLY_TOKENS = 512


@dataclass(frozen=True)
class Allowance:
    tokens: float
    dollars: float
    most_reply_tokens: int
    tokens_setting: str = "AEGIS_MODEL_TOKENS"

    @classmethod
    def left(cls, settings: ModelSettings, spent: Iterable[Exchange], ways: int = 1) -> Self:
        """Questions that are asked at once each get a share, so that together they cannot overspend."""
        tokens, dollars = settings.model_tokens, settings.model_dollars
        for exchange in spent:
            tokens, dollars = tokens - exchange.tokens, dollars - (exchange.dollars or 0)
        return cls(tokens / ways, dollars / ways, settings.model_reply_tokens)

    def reply_tokens(self, prompt_tokens: int, price: Price | None) -> int:
        """The longest reply that can be paid for."""
        spare = self.dollars - (price.of(prompt_tokens, 0) if price else 0)
        affordable = 0 if spare < 0 else spare / price.of(0, 1) if price and price.reply else math.inf
        limits = {self.tokens_setting: self.tokens - prompt_tokens, "AEGIS_MODEL_DOLLARS": affordable}
        for name, limit in limits.items():
            if limit < min(LEAST_REPLY_TOKENS, self.most_reply_tokens):
                raise NoAnswer("declined", f"not asked, since too little is left of the run's budget ({name})")
        return int(min(self.most_reply_tokens, *limits.values()))
