"""Code as a panel shows it: lines with parts marked, and two versions line beside line."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise, zip_longest
from typing import NamedTuple, Self

from aegis.model import Model

# Past this many lines, those that recur often stop anchoring a comparison, which would take seconds.
EXACT_LINES = 1500


class Span(NamedTuple):
    """As in Python's `ast`: lines count from 1, and columns from 0 in UTF-8 bytes."""

    line: int
    column: int
    end_line: int
    end_column: int


class CodeLine(Model):
    number: int
    parts: tuple[str, ...]  # plain and marked by turns, so that no reader has to count characters as Python does

    @classmethod
    def of(cls, number: int, text: str, spans: Iterable[Span] = ()) -> Self:
        data = text.encode()
        indent, cuts = len(data) - len(data.lstrip()), [0]
        for span in sorted(span for span in spans if span.line <= number <= span.end_line):
            start = span.column if span.line == number else indent
            end = span.end_column if span.end_line == number and span.end_column else len(data)
            if len(cuts) > 1 and start <= cuts[-1]:
                cuts[-1] = max(cuts[-1], end)
            else:
                cuts += start, end
        parts = (data[start:end].decode(errors="replace") for start, end in pairwise([*cuts, len(data)]))
        return cls(number=number, parts=tuple(parts))

    @property
    def text(self) -> str:
        return "".join(self.parts)


class CodePair(Model):
    before: CodeLine | None
    after: CodeLine | None
    changed: bool


class Comparison(Model):
    name: str
    pairs: tuple[CodePair, ...]

    @classmethod
    def of(
        cls, name: str, before: Sequence[CodeLine], after: Sequence[CodeLine], key: Callable[[str], str] = str
    ) -> Self:
        """Two lines are alike if their keys are."""
        return cls(name=name, pairs=tuple(_pairs(before, after, key)))


def _pairs(before: Sequence[CodeLine], after: Sequence[CodeLine], key: Callable[[str], str]) -> Iterator[CodePair]:
    old, new = ([key(line.text) for line in lines] for lines in (before, after))
    for tag, *ends in SequenceMatcher(None, old, new, autojunk=len(new) > EXACT_LINES).get_opcodes():
        for left, right in zip_longest(before[ends[0] : ends[1]], after[ends[2] : ends[3]]):
            yield CodePair(before=left, after=right, changed=tag != "equal")
