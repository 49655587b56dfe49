"""A part of a tensor argument, written as in Python: `x`, `x[0]` or `x[..., 128::2]`."""

import re
from dataclasses import dataclass
from types import EllipsisType
from typing import Self

_PART = re.compile(r"(\w{1,80})(?:\[(.{1,160})\])?")
_NUMBER = r"-?[0-9]{1,12}"
_SLICE = re.compile(rf"({_NUMBER})?:({_NUMBER})?(?::([1-9][0-9]{{0,11}})?)?")


@dataclass(frozen=True)
class Part:
    argument: str
    index: tuple[slice | EllipsisType, ...]

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Every index becomes a slice, so that one past the end selects nothing, however far a case shrinks."""
        if not (match := _PART.fullmatch(text)):
            return None
        index: list[slice | EllipsisType] = []
        for item in match[2].replace(" ", "").split(",") if match[2] else ():
            if item == "..." and ... not in index:
                index.append(...)
            elif re.fullmatch(_NUMBER, item):
                index.append(slice(int(item), int(item) + 1 or None))
            elif bounds := _SLICE.fullmatch(item):
                index.append(slice(*(int(bound) if bound else None for bound in bounds.groups())))
            else:
                return None
        return cls(match[1], tuple(index))

    @property
    def dimensions(self) -> int:
        return sum(item is not ... for item in self.index)
