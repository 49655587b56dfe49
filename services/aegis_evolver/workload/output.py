"""Reading a command's metric and its curve from what it printed."""

import math
import re
import statistics
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from itertools import islice

from aegis_evolver.workload.spec import Check, Metric

MAX_MATCHES = 100_000


class Unusable(Exception):
    """A run that must not count, and why."""


def matches(pattern: str, output: str, key: str) -> list[str]:
    found = [match[1] or "" for match in islice(re.finditer(pattern, output, re.MULTILINE), MAX_MATCHES + 1)]
    if not found:
        raise Unusable(f"nothing that it printed matches `{key}.pattern`.")
    if len(found) > MAX_MATCHES:
        raise Unusable(f"`{key}.pattern` matches more than {MAX_MATCHES} times.")
    return found


def time_of(metric: Metric, output: str, wall_seconds: float) -> float:
    if metric.pattern is None:
        return wall_seconds
    found = matches(metric.pattern, output, "metric")
    if len(found) <= metric.skip:
        raise Unusable(f"`metric.skip` is {metric.skip}, which leaves none of the {len(found)} that it printed.")
    values = []
    for word in found[metric.skip :]:
        if (value := _number(word)) is None or not 1e-100 < value < 1e100:
            raise Unusable(f"its metric was {word[:80]!r}, which is not a positive number.")
        values.append(value)
    return as_time(metric, statistics.median(values))


def as_time(metric: Metric, value: float) -> float:
    """A rate's inverse is a time. This also turns a time back."""
    return value if metric.better == "lower" else 1 / value


def drift(check: Check, curve: Sequence[str], baseline: Sequence[str]) -> float:
    """The largest difference between numbers, if all are within tolerance. Other text must be equal."""
    if len(curve) != len(baseline):
        raise Unusable(f"it printed {len(curve)} values to check, and the baseline {len(baseline)}.")
    largest = 0.0
    for position, (word, wanted) in enumerate(zip(curve, baseline, strict=True), 1):
        ours, theirs = _exactly(word), _exactly(wanted)
        if ours is None or theirs is None:
            agrees = word == wanted
        elif not ours.is_finite():
            raise Unusable(f"value {position} of its check was {word[:80]}.")
        elif ours == theirs or check.atol == check.rtol == 0:
            agrees = ours == theirs
        else:
            largest = max(largest, gap := abs(float(ours) - float(theirs)))
            agrees = math.isfinite(gap) and gap <= check.atol + check.rtol * abs(float(theirs))
        if not agrees:
            raise Unusable(f"value {position} of its check was {word[:80]}, and the baseline's {wanted[:80]}.")
    return largest


def _exactly(word: str) -> Decimal | None:
    """A float would round a long checksum, and take a hash such as 12e45678 for infinity."""
    try:
        return Decimal(word)
    except InvalidOperation:
        return None


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None
