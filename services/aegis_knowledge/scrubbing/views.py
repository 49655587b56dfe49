"""The text as rules read it: colour codes and escapes must neither hide a value nor become part of one."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from aegis_knowledge.scrubbing.rules import HIDDEN, PLACEHOLDER, Rule, Span

_COLOUR = r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033|e)|\^\[|#033)\[[0-9;]{0,32}[A-Za-z]"
# A doubled backslash is matched so that it is stepped over. `C:\Users\nadia` holds no line break.
_GAP = re.compile(rf"{_COLOUR}|\\\\|\\(?<!Users\\)(?:[nrt]|u00[0-3][0-9a-fA-F])")
_ENCODED = re.compile(rf"{_COLOUR}|%(?P<code>0[9AaDd]|[23][0-9A-Fa-f]|40|5[BbDd])|\\(?=/)")


def find(rules: Sequence[Rule], text: str) -> Iterator[Span]:
    """What `rules` find in `text`, read both as it stands and as a terminal or a URL parser would show it."""
    text = PLACEHOLDER.sub(lambda match: HIDDEN * len(match[0]), text)
    for span in _unhidden(rules, _spaced(text)):
        # The `20` of `%20` is no part of what follows it.
        escape = _ENCODED.match(text, span.start - 1) if span.start else None
        yield span._replace(start=min(escape.end(), span.end - 1)) if escape and escape["code"] else span
    if _ENCODED.search(text):
        decoded = _Decoded(text)
        for start, end, kind in _unhidden(rules, decoded.text):
            yield Span(decoded.origin(start), decoded.origin(end - 1) + 1, kind)


def _unhidden(rules: Sequence[Rule], text: str) -> Iterator[Span]:
    return (span for rule in rules for span in rule(text) if text[span.start : span.end].strip(HIDDEN + " \r\n"))


def _spaced(text: str) -> str:
    return _GAP.sub(lambda match: match[0] if match[0] == "\\\\" else " " * len(match[0]), text)


class _Decoded:
    """A text without its colour codes and percent-encoding, which knows where each character came from."""

    def __init__(self, text: str) -> None:
        self._positions, self._shifts = [0], [0]
        self.text = _spaced(_ENCODED.sub(self._decode, text))

    def origin(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._positions, position) - 1]

    def _decode(self, match: re.Match[str]) -> str:
        character = chr(int(match["code"], 16)) if match["code"] else ""
        self._shifts.append(self._shifts[-1] + len(match[0]) - len(character))
        self._positions.append(match.end() - self._shifts[-1])
        return character
