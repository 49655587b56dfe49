"""From a model's edits to a patch. Only lines whose change Python can see are changed, and nothing here runs them."""

import ast
import difflib
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import Any, Literal

from pydantic import Field, create_model

from aegis import sources
from aegis.errors import BadInput
from aegis.outside import one_line
from aegis.sources import encoding_of
from aegis_models.material import lines_of
from aegis_models.questions import Shape

MAX_EDITS = 16
MAX_NEW_LINES = 200
MAX_SENTENCE = 240
# Each costs a parse of the file.
MAX_HUNKS_TRIED = 64

Files = Mapping[str, bytes]
Hunk = tuple[int, int, Sequence[str]]  # a slice of the old lines, and what takes its place


class Edit(Shape):
    file: str
    first_line: int
    last_line: int
    text: str


class Patch(Shape):
    edits: tuple[Edit, ...]
    summary: str

    @property
    def sentence(self) -> str:
        """The summary, fit for a report."""
        return one_line(self.summary, MAX_SENTENCE) or "The model did not say what it changed."


class Unusable(Exception):
    """Why the edits make no patch, in words for the model's next turn."""


def patch_shape(files: tuple[str, ...], lines: int) -> type[Patch]:
    """A server that enforces this lets a model name only files that it saw, and lines that exist."""
    number = (int, Field(ge=1, le=lines))
    name: Any = Literal[files]
    edit: Any = create_model("Edit", __base__=Edit, file=(name, ...), first_line=number, last_line=number)
    edits = (tuple[edit, ...], Field(max_length=MAX_EDITS))
    return create_model("Patch", __base__=Patch, edits=edits)


def patched(files: Files, patch: Patch) -> dict[str, bytes]:
    if sum(len(lines_of(edit.text)) for edit in patch.edits) > MAX_NEW_LINES:
        raise Unusable(f"it has over {MAX_NEW_LINES} new lines")
    result = dict(files)
    for name in dict.fromkeys(edit.file for edit in patch.edits):
        result[name] = _edited(name, files[name], [edit for edit in patch.edits if edit.file == name])
    if result == files:
        raise Unusable("it changes no code")
    return result


def meaning(original: Files, files: Files) -> Hashable:
    """Equal for patches that differ only in layout and comments."""
    return frozenset((name, _tree(data) or data) for name, data in files.items() if data != original.get(name))


def _edited(name: str, data: bytes, edits: Sequence[Edit]) -> bytes:
    old, encoding = lines_of(sources.exact_text(name, data)), encoding_of(data)
    edits = sorted(edits, key=lambda edit: edit.first_line)
    if stray := next((edit for edit in edits if not 1 <= edit.first_line <= edit.last_line <= len(old)), None):
        raise Unusable(f"{name} has no lines {stray.first_line} to {stray.last_line}")
    if any(one.last_line >= other.first_line for one, other in pairwise(edits)):
        raise Unusable(f"two of its edits to {name} overlap")
    new = [_body(line) for line in old]
    for edit in reversed(edits):
        new[edit.first_line - 1 : edit.last_line] = _new_lines(edit, old)
    try:
        edited = _least(old, new, encoding)
        if encoding_of(edited) == encoding:
            return edited
    except (UnicodeError, SyntaxError):
        pass
    raise Unusable(f"it does not keep to the encoding of {name}, {encoding}")


def _new_lines(edit: Edit, old: Sequence[str]) -> list[str]:
    """A line that the model merely repeats stays as it was, trailing spaces and all."""
    replaced = {line.rstrip(): _body(line) for line in old[edit.first_line - 1 : edit.last_line]}
    lines = [line.rstrip() for line in lines_of(edit.text)]
    if all(re.match(r"[0-9]+\|", line) for line in lines):  # It copied the listing's numbers.
        lines = [line.partition("|")[2] for line in lines]
    # A reviewer must see what Python sees.
    if not all(line in replaced or line.replace("\t", " ").isprintable() for line in lines):
        raise Unusable("it holds a control character, or an invisible one")
    return [replaced.get(line, line) for line in lines]


def _least(old: Sequence[str], new: Sequence[str], encoding: str) -> bytes:
    """Keeps the old comments and blank lines, and each old line whose change leaves the syntax tree as it is."""

    def tree(hunks: Sequence[Hunk]) -> str | None:
        return _tree(_applied(old, hunks).encode(encoding))

    hunks = list(_hunks(old, new, lambda _: True))
    if wanted := tree(hunks):
        # In a string, what looks like a comment is none.
        in_code = list(_hunks(old, new, lambda line: line.strip()[:1] not in ("", "#")))
        hunks = next(fewer for fewer in ([], in_code, hunks) if tree(fewer) == wanted)
        for hunk in hunks[:MAX_HUNKS_TRIED]:
            others = [other for other in hunks if other is not hunk]
            hunks = others if tree(others) == wanted else hunks
    return _applied(old, hunks).encode(encoding)


def _hunks(old: Sequence[str], new: Sequence[str], counts: Callable[[str], bool]) -> Iterator[Hunk]:
    """A line at a time, among the lines that count. They are paired up without regard to spaces."""
    was, now = (["".join(line.split()) for line in side] for side in (old, new))
    for _, after, end, new_start, new_end in difflib.SequenceMatcher(None, was, now).get_opcodes():
        places = [place for place in range(after, end) if counts(old[place])]
        for place, line in zip_longest(places, filter(counts, new[new_start:new_end])):
            after = after if place is None else place + 1
            if place is None or line != _body(old[place]):
                yield after if place is None else place, after, [] if line is None else [line]


def _applied(old: Sequence[str], hunks: Sequence[Hunk]) -> str:
    """New lines end as the nearest old one does, and a file that ended without a line break still does."""
    ends = [line[len(_body(line)) :] for line in old]
    unended = not ends[-1]
    ends[-1] = ends[-1] or ends[0] or "\n"
    lines = [_body(line) + end for line, end in zip(old, ends, strict=True)]
    for start, end, bodies in reversed(hunks):
        lines[start:end] = [body + ends[min(start, len(old) - 1)] for body in bodies]
    return "".join([*lines[:-1], _body(lines[-1])] if unended and lines else lines)


def _body(line: str) -> str:
    return line.rstrip("\r\n")


def _tree(data: bytes) -> str | None:
    try:
        return ast.dump(sources.parse("", data))
    except (BadInput, RecursionError):
        return None  # The gate says why.
