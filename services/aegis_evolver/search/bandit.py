"""Routes trials to the generators that pay, by Thompson sampling of gain over cost."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

from aegis.lessons import Hint, Prior
from aegis.tuning import Budget

TYPICAL_GAIN = 1.1
# A generator's best ideas come first, so each of its trials discounts those before.
MEMORY = 0.95
# However many runs a lesson comes from, a few trials on this target can overrule it.
MAX_PRIOR_TRIALS = 3


class Router(Protocol):
    def choose(self, generators: Sequence[str], rng: Random) -> str: ...

    def observe(self, generator: str, gain: float, seconds: float, tokens: int, trials: int) -> None:
        """`gain` is 1 unless it excluded noise."""


@dataclass
class _Arm:
    wins: float = 0.0
    losses: float = 0.0
    gained: float = 0.0  # the sum of the wins' logarithms
    pulls: int = 0
    cost: float = 0.0


class Bandit:
    def __init__(self, generators: Iterable[str], budget: Budget, hints: Iterable[Hint] = ()) -> None:
        self._budget = budget
        self._arms = {generator: _Arm() for generator in generators}
        for hint in hints:
            if isinstance(hint.action, Prior) and (arm := self._arms.get(hint.action.generator)):
                weight = min(hint.support, MAX_PRIOR_TRIALS - arm.wins - arm.losses)
                _credit(arm, TYPICAL_GAIN if hint.gain is None else hint.gain, max(weight, 0))

    def choose(self, generators: Sequence[str], rng: Random) -> str:
        return max(generators, key=lambda generator: self._draw(self._arms[generator], rng))

    def observe(self, generator: str, gain: float, seconds: float, tokens: int, trials: int) -> None:
        arm, budget = self._arms[generator], self._budget
        arm.wins, arm.losses, arm.gained = MEMORY * arm.wins, MEMORY * arm.losses, MEMORY * arm.gained
        _credit(arm, gain, 1)
        arm.pulls += 1
        # Shares of the budget make seconds and tokens comparable: whichever is scarcer weighs more.
        arm.cost += seconds / budget.seconds + tokens / max(budget.tokens, 1) + trials / budget.trials

    def _draw(self, arm: _Arm, rng: Random) -> float:
        chance = rng.betavariate(1 + arm.wins, 1 + arm.losses)
        size = (math.log(TYPICAL_GAIN) + arm.gained) / (1 + arm.wins)
        # The least that a timed trial can cost stands in for a first pull, so that every generator is tried.
        cost = (1 / self._budget.trials + arm.cost) / (1 + arm.pulls)
        return chance * size / cost


def _credit(arm: _Arm, gain: float, weight: float) -> None:
    if gain > 1:
        arm.wins += weight
        arm.gained += weight * math.log(gain)
    else:
        arm.losses += weight
