"""How long a server asks to be left alone."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_UNITS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001, "": 1.0}
_SPAN = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|h|m|s|$)")
_LIMITS = ("requests", "tokens")


def after_failure(headers: Mapping[str, str]) -> float | None:
    """None if the server does not say."""
    asked = headers.get("retry-after", "").strip()
    if (seconds := _duration(asked)) is not None:
        return seconds
    try:
        when = parsedate_to_datetime(asked)
    except (ValueError, OverflowError):
        return after_success(headers) or None
    return max((when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0.0)


def after_success(headers: Mapping[str, str]) -> float:
    """Until a limit that is used up is reset. Nebius serves requests that are over one, for a while, and says so."""
    over = headers.get("x-ratelimit-over-limit") == "yes"
    spent = [limit for limit in _LIMITS if headers.get(f"x-ratelimit-remaining-{limit}") == "0"]
    resets = (_duration(headers.get(f"x-ratelimit-reset-{limit}", "")) for limit in spent or _LIMITS * over)
    return max(filter(None, resets), default=0.0)


def _duration(text: str) -> float | None:
    """Such as `2`, `250ms` or `1m30s`."""
    if not text or _SPAN.sub("", text):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in _SPAN.findall(text))
