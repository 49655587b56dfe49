"""Speed-ups from paired rounds: the median of their ratios, with the sign test's exact interval.

A bootstrap is too bold with the few rounds that a trial gets, and cannot reach the tails that a confirmation needs.
This interval assumes only that, were the arms alike, either would be as likely to win a round, and timing them in a
random order sees to that. A run that was held up costs it one round, however long it took.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal

from aegis.tuning import Gain


def paired_gain(before: Sequence[float], after: Sequence[float], confidence: float) -> Gain:
    ratios = sorted(old / new for old, new in zip(before, after, strict=True))
    rounds = len(ratios)
    chances = accumulate(math.comb(rounds, losses) / 2**rounds for losses in range(rounds))
    if not (cut := sum(chance <= (1 - confidence) / 2 for chance in chances)):
        raise ValueError(f"{rounds} rounds are too few for an interval of {confidence:.2%}.")
    median = statistics.median(ratios)
    return Gain(value=median, low=ratios[cut - 1], high=ratios[-cut], confidence=confidence, rounds=rounds)


def fewest_rounds(confidence: float) -> int:
    """With fewer, one arm could win every round by a luck that is not rare enough."""
    return math.ceil(math.log2(2 / (1 - confidence)))


def standing(gain: Gain, floor: float) -> Literal["faster", "same", "slower"]:
    return "faster" if gain.low > floor else "slower" if gain.high < 1 / floor else "same"
