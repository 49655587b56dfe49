"""The second opinion before a lesson is promoted. It uses detect-secrets' patterns and none of the scrubber's."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from aegis.errors import OverLimit
from aegis_knowledge.scrubbing.rules import PLACEHOLDER

if TYPE_CHECKING:
    from detect_secrets.plugins.base import BasePlugin

MAX_CHARACTERS = 2**20
# Some of the library's patterns are quadratic, so they read a long line in windows that overlap by half.
WINDOW_CHARACTERS = 1024
# These take a four-part version for an address, and a commit or a digest for a key.
_NOISY = ("IPPublicDetector", "HexHighEntropyString")


def leaks(text: str) -> tuple[str, ...]:
    """The kinds of secret in `text`, sorted. The values are not returned, so the answer is safe to store."""
    if len(text) > MAX_CHARACTERS:
        raise OverLimit(f"Cannot scan {len(text):,} characters for secrets: the limit is {MAX_CHARACTERS:,}.")
    kinds = {
        detector.secret_type
        for window in _windows(text)
        for detector in _detectors()
        # `analyze_string` only matches. Verification, which sends a secret to its issuer, is never reached.
        if any(_is_secret(detector, value) for value in detector.analyze_string(window))
    }
    return tuple(sorted(kinds))


def _is_secret(detector: "BasePlugin", value: str) -> bool:
    from detect_secrets.plugins.high_entropy_strings import HighEntropyStringsPlugin

    if isinstance(detector, HighEntropyStringsPlugin):
        is_mangled_symbol = value.startswith("_Z")
        return not is_mangled_symbol and detector.calculate_shannon_entropy(value) > detector.entropy_limit
    return bool(re.search(r"\w", PLACEHOLDER.sub("", value)))


def _windows(text: str) -> Iterator[str]:
    step = WINDOW_CHARACTERS // 2
    for line in text.splitlines():
        for start in range(0, max(len(line) - step, 1), step):
            yield line[start : start + WINDOW_CHARACTERS]


@cache
def _detectors() -> tuple["BasePlugin", ...]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    classes: Iterable[type[BasePlugin]] = get_mapping_from_secret_type_to_class().values()
    return tuple(plugin() for plugin in classes if plugin.__name__ not in _NOISY)
