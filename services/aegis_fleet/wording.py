"""A fleet has thousands of things to list, and a message has room for a few."""

from collections.abc import Iterable

MAX_LISTED = 8


def listed(items: Iterable[object], separator: str = ", ") -> str:
    words = list(map(str, items))
    return separator.join(words[:MAX_LISTED]) + f"{separator}and {len(words) - MAX_LISTED} more" * (
        len(words) > MAX_LISTED
    )
