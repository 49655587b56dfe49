"""Speed-ups from paired rounds, by the Hodges–Lehmann estimate and Wilcoxon's exact interval.

A bootstrap is too bold with the few rounds that a trial gets, and cannot reach the tails that a confirmation needs.
This interval assumes only that, were the arms alike, either would be as likely to win a round by a given margin.
Timing them in a random order sees to that.
"""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations_with_replacement
from typing import Literal

from aegis.tuning import Gain


def paired_gain(before: Sequence[float], after: Sequence[float], confidence: float) -> Gain:
    logs = [math.log(old / new) for old, new in zip(before, after, strict=True)]
    if len(logs) < fewest_rounds(confidence):
        raise ValueError(f"{len(logs)} rounds are too few for an interval of {confidence:.2%}.")
    means = sorted((a + b) / 2 for a, b in combinations_with_replacement(logs, 2))
    cut = _cut(len(logs), confidence)
    value, low, high = map(math.exp, (statistics.median(means), means[cut], means[-cut - 1]))
    return Gain(value=value, low=low, high=high, confidence=confidence, rounds=len(logs))


def fewest_rounds(confidence: float) -> int:
    """With fewer, one arm could win every round by a luck that is not rare enough."""
    return math.ceil(math.log2(2 / (1 - confidence)))


def standing(gain: Gain, floor: float) -> Literal["faster", "same", "slower"]:
    return "faster" if gain.low > floor else "slower" if gain.high < 1 / floor else "same"


@cache
def _cut(rounds: int, confidence: float) -> int:
    """The largest sum of signed ranks that still lies in the lower tail."""
    ways = [1]
    for rank in range(1, rounds + 1):
        ways = [a + b for a, b in zip(ways + [0] * rank, [0] * rank + ways, strict=True)]
    tail = (1 - confidence) / 2 * 2**rounds
    return sum(total <= tail for total in accumulate(ways)) - 1
