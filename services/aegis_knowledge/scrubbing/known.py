"""Values that are removed wherever they stand: the inventory's names, and those that a rule has already found."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from string import digits

from aegis.errors import OverLimit
from aegis_knowledge.scrubbing.rules import Span
from aegis_knowledge.scrubbing.vocabulary import ROLES, is_product, is_public

MAX_NAME_CHARACTERS = 253  # the longest name in DNS
MAX_LEARNED_WORDS = 10  # which bounds the look-ups that a text can cause at each of its words
# A shorter value of its kind would turn up by chance.
_SHORTEST = {"account": 6, "device": 6, "guid": 12, "host": 4, "id": 8, "ip": 7, "secret": 6, "user": 4}
_WORD = re.compile(r"[^\W_]+")


class Known:
    """A rule that looks values up by their first word, so its time does not grow with their number."""

    def __init__(self, names: Iterable[str]) -> None:
        self._kinds: dict[str, str] = {}
        self._most_words: dict[str, int] = {}
        for name in map(str.strip, names):
            if len(name) > MAX_NAME_CHARACTERS:
                raise OverLimit(f"A host name has {len(name):,} characters: the limit is {MAX_NAME_CHARACTERS}.")
            if not is_public(name):
                self._add(name, "host")
                self.learn(name.partition(".")[0], "host")

    def learn(self, value: str, kind: str) -> None:
        """Remembers `value`, unless it also has an innocent meaning."""
        if kind not in _SHORTEST or len(value) > MAX_NAME_CHARACTERS:
            return
        words = _WORD.findall(value)
        is_distinct = sum(map(len, words)) + len(words) > _SHORTEST[kind] and len(words) <= MAX_LEARNED_WORDS
        if is_distinct and "".join(words).lower() not in ROLES and not is_product(value):
            self._add(value.removeprefix("0x"), kind)
            self._add(value, kind)
            # Machines come in series: where there is a `larch-07`, `larch-12` is a host too.
            if kind == "host" and len(stem := _series(value).rstrip("-#")) > 2 and stem.lower() not in ROLES:
                self._add(value, kind, _series)
            if kind == "host" and (short := value.partition(".")[0]) != value and re.search(r"\D\d", short):
                self.learn(short, kind)

    def __call__(self, text: str) -> Iterator[Span]:
        for first in _WORD.finditer(text) if self._kinds else ():
            if most := self._most_words.get(_stem(first[0])):
                start = first.start()
                for last in islice(_WORD.finditer(text, start, start + MAX_NAME_CHARACTERS + 1), most):
                    value = text[start : last.end()].lower()
                    kind = self._kinds.get(value) or self._kinds.get(_series(value))
                    if kind and not _is_resource(text, start, last.end()):
                        yield Span(start, last.end(), kind)

    def _add(self, value: str, kind: str, key: Callable[[str], str] = str) -> None:
        if words := list(_WORD.finditer(value)):
            self._kinds.setdefault(key(value[words[0].start() : words[-1].end()].lower()), kind)
            first = _stem(words[0][0])
            self._most_words[first] = max(len(words), self._most_words.get(first, 0))


def _stem(word: str) -> str:
    return word.lower().rstrip(digits) or word


def _series(name: str) -> str:
    stem = name.rstrip(digits)
    return name if stem == name else stem + "#"


def _is_resource(text: str, start: int, end: int) -> bool:
    """A host that is called `gpu` must not take `nvidia.com/gpu` with it."""
    return text[start:end] in ROLES and text.endswith((".com/", ".io/"), 0, start)
