"""Runs the rules, and puts a numbered placeholder where each value stood."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from aegis.errors import OverLimit
from aegis_knowledge.scrubbing import addresses, credentials, hosts, identities, views
from aegis_knowledge.scrubbing.known import Known
from aegis_knowledge.scrubbing.rules import PLACEHOLDER, Span

MAX_CHARACTERS = 2**24  # in a text, or in one line of a stream
MAX_VALUES = 500_000  # different ones, each of which is remembered
MAX_HELD_CHARACTERS = 2**16  # while a stream waits for the end of a key: ten times an 8192-bit RSA key
# Removing a value can uncover its neighbour. Real text settles in two passes, and a chain must not cost one a link.
MAX_PASSES = 6

# Of two rules that find the same characters, the earlier names the kind.
RULES = [*addresses.RULES, *credentials.RULES, *identities.RULES, *hosts.RULES]

_LINE_ENDING = re.compile(r"\r\n?|\n")
_KEY_EDGE = re.compile(rf"(?P<begin>{credentials.BEGIN})|{credentials.FINISH}")


def scrub(text: str, names: Iterable[str] = ()) -> str:
    """`text` with placeholders for its identifiers and secrets. `names` are hosts known from an inventory."""
    return _Scrubber(names).scrub(text)


def scrub_stream(lines: Iterable[str], names: Iterable[str] = ()) -> Iterator[str]:
    """Scrubs lines that carry their endings, as a file gives them. A value keeps its placeholder from line to line."""
    scrubber = _Scrubber(names)
    for passage in _passages(lines):
        if len(passage) == 1:
            yield scrubber.scrub(passage[0])
        else:
            yield from re.findall(r"[^\n]*\n|[^\n]+", scrubber.scrub("".join(passage)))


def _passages(lines: Iterable[str]) -> Iterator[list[str]]:
    """Lines one by one, except that those which a secret spans stay together."""
    held: list[str] = []
    size, in_key = 0, False
    for line in lines:
        held.append(line)
        size += len(line)
        for edge in _KEY_EDGE.finditer(line):
            in_key = bool(edge["begin"])
        if size > MAX_HELD_CHARACTERS or not (in_key or credentials.CONTINUED.search(line[-128:])):
            yield held
            held, size, in_key = [], 0, False
    if held:
        yield held


class _Scrubber:
    """Numbers values in the order that they appear, so a placeholder says nothing about its value."""

    def __init__(self, names: Iterable[str]) -> None:
        self._known = Known(names)
        self._placeholders: dict[bytes, str] = {}
        self._counts: Counter[str] = Counter()
        self._taken: set[str] = set()  # by an earlier scrubbing

    def scrub(self, text: str) -> str:
        if len(text) > MAX_CHARACTERS:
            raise OverLimit(f"Cannot scrub {len(text):,} characters at once: the limit is {MAX_CHARACTERS:,}.")
        self._taken.update(PLACEHOLDER.findall(text))
        self._check_room()
        for _ in range(MAX_PASSES):
            if not (spans := self._find(text)):
                return text
            text = self._replace(text, spans)
        return self._replace(text, [Span(0, len(text), "text")])

    def _find(self, text: str) -> list[Span]:
        spans = _merged(views.find(RULES, text))
        for start, end, kind in spans:
            self._known.learn(text[start:end], kind)
        return _merged([*spans, *views.find([self._known], text)])

    def _replace(self, text: str, spans: list[Span]) -> str:
        pieces, position = [], 0
        for start, end, kind in spans:
            value = text[start:end]
            pieces += [text[position:start], self._placeholder(value, kind), *_LINE_ENDING.findall(value)]
            position = end
        return "".join([*pieces, text[position:]])

    def _placeholder(self, value: str, kind: str) -> str:
        spelling = value if kind in ("key", "secret") else value.lower()
        digest = blake2b(spelling.encode(errors="surrogatepass"), digest_size=16).digest()
        while digest not in self._placeholders:
            self._counts[kind] += 1
            if (placeholder := f"<{kind}-{self._counts[kind]}>") not in self._taken:
                self._placeholders[digest] = placeholder
                self._check_room()
        return self._placeholders[digest]

    def _check_room(self) -> None:
        if len(self._placeholders) + len(self._taken) > MAX_VALUES:
            raise OverLimit(f"The text holds more than {MAX_VALUES:,} different identifiers. Scrub it in parts.")


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Spans in order, with those that overlap joined."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not merged or span.start >= merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=span.end)
    return merged
