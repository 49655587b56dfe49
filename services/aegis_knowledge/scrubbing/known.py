"""Values that are removed wherever they stand: the inventory's names, and those that a rule has already found."""

import re
from collections.abc import Iterable, Iterator

from aegis.errors import OverLimit
from aegis_knowledge.scrubbing.rules import Span
from aegis_knowledge.scrubbing.vocabulary import ROLES, is_product, is_public

MAX_NAME_CHARACTERS = 253  # the longest name in DNS
_SHORTEST = {"host": 4, "user": 4, "account": 6, "device": 6, "guid": 12, "id": 8, "ip": 7, "secret": 6}
_WORD = re.compile(r"[^\W_]+")
# Words that follow a public domain, as in `nvidia.com/gpu`, are a resource's name.
_RESOURCE_LEAD = (".com/", ".io/")


class Known:
    """Looks values up by their first word, so the time does not grow with their number."""

    def __init__(self, names: Iterable[str]) -> None:
        self._kinds: dict[str, str] = {}
        self._shapes: dict[str, set[tuple[int, int]]] = {}
        for name in map(str.strip, [names] if isinstance(names, str) else names):
            if len(name) > MAX_NAME_CHARACTERS:
                raise OverLimit(f"A host name has {len(name):,} characters, and the limit is {MAX_NAME_CHARACTERS}.")
            if not is_public(name):
                self._add(name, "host")
                self.learn(name.partition(".")[0], "host")

    def learn(self, value: str, kind: str) -> None:
        """Remembers `value`, unless it is a word that also has an innocent meaning."""
        is_distinct = value.lower() not in ROLES and not is_product(value[:MAX_NAME_CHARACTERS])
        if kind in _SHORTEST and _SHORTEST[kind] <= len(value) <= MAX_NAME_CHARACTERS and is_distinct:
            self._add(value.removeprefix("0x") if kind == "guid" else value, kind)
            if kind == "host" and not (short := value.partition(".")[0]).isalpha() and short != value:
                self.learn(short, kind)

    def __call__(self, text: str) -> Iterator[Span]:
        if not self._kinds:
            return
        for word in _WORD.finditer(text):
            for lead, length in self._shapes.get(word[0].lower(), ()):
                start = word.start() - lead
                end = start + length
                kind = self._kinds.get(text[start:end].lower()) if start >= 0 and end <= len(text) else None
                if kind and not text[end : end + 1].isalnum() and not _is_resource(text, start, end):
                    yield Span(start, end, kind)

    def _add(self, value: str, kind: str) -> None:
        if word := _WORD.search(value):
            self._kinds.setdefault(value.lower(), kind)
            self._shapes.setdefault(word[0].lower(), set()).add((word.start(), len(value)))


def _is_resource(text: str, start: int, end: int) -> bool:
    return text.endswith(_RESOURCE_LEAD, 0, start) and text[start:end] in ROLES
