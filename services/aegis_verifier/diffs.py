"""A patch as its reviewer reads it: line beside line, and as edits of the syntax tree."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from aegis import sources
from aegis.inspection import FileDiff, Row, TreeEdit

CONTEXT_LINES = 3


def diffs(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> Iterator[FileDiff]:
    for name in sorted(name for name in before if before[name] != after[name]):
        old, new = before[name], after[name]
        edits = _edits(sources.parse(name, old), sources.parse(name, new), "", "Module", 1)
        yield FileDiff(name=name, rows=tuple(_rows(sources.lines_of(old), sources.lines_of(new))), edits=tuple(edits))


def _rows(old: list[str], new: list[str]) -> Iterator[Row]:
    for group in SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(CONTEXT_LINES):
        for tag, old_start, old_end, new_start, new_end in group:
            left, right = (
                enumerate(old[old_start:old_end], old_start + 1),
                enumerate(new[new_start:new_end], new_start + 1),
            )
            yield from (Row(before=a, after=b, changed=tag != "equal") for a, b in zip_longest(left, right))


def _edits(old: ast.AST | None, new: ast.AST | None, function: str, path: str, line: int) -> Iterator[TreeEdit]:
    node = new or old
    assert node is not None
    line = getattr(node, "lineno", line)
    function = node.name if isinstance(node, ast.FunctionDef) else function
    path = type(node).__name__ if isinstance(node, ast.stmt) else path
    if old is None or new is None or not _alike(old, new):
        before, after = (side and ast.unparse(side) for side in (old, new))
        yield TreeEdit(function=function, line=line, path=path, before=before, after=after)
        return
    for name, ours in ast.iter_fields(old):
        for pair in _differing(_children(ours), _children(getattr(new, name))):
            yield from _edits(*pair, function, f"{path}.{name}", line)


def _alike(old: ast.AST, new: ast.AST) -> bool:
    """Whether two nodes differ only in their children, and neither merely wraps the other."""

    def own(node: ast.AST) -> list[str]:
        return [repr(type(node)), *(_own(value) for _, value in ast.iter_fields(node))]

    def wraps(outer: ast.AST, inner: ast.AST) -> bool:
        return isinstance(inner, ast.expr) and ast.dump(inner) in map(ast.dump, ast.walk(outer))

    return own(old) == own(new) and not wraps(old, new) and not wraps(new, old)


def _own(value: Any) -> str:
    """What a field holds that has no text apart from its node: a name, a number or an operator."""
    values = value if isinstance(value, list) else [value]
    return repr([ast.dump(v) if isinstance(v, ast.AST) else v for v in values if v is not None and not _is_child(v)])


def _is_child(value: Any) -> bool:
    return isinstance(value, ast.AST) and bool(value._fields)


def _children(value: Any) -> list[ast.AST]:
    return list(filter(_is_child, value if isinstance(value, list) else [value]))


def _differing(old: Sequence[ast.AST], new: Sequence[ast.AST]) -> Iterator[tuple[ast.AST | None, ast.AST | None]]:
    matcher = SequenceMatcher(None, list(map(ast.dump, old)), list(map(ast.dump, new)), autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            yield from _paired(old[old_start:old_end], new[new_start:new_end])


def _paired(old: Sequence[ast.AST], new: Sequence[ast.AST]) -> Iterator[tuple[ast.AST | None, ast.AST | None]]:
    """In order. Where one side has nodes to spare, each of the other's takes the one that reads most like it."""
    if len(old) > len(new):
        yield from ((theirs, ours) for ours, theirs in _paired(new, old))
        return
    for taken, node in enumerate(old):
        choices = new[: len(new) - (len(old) - taken) + 1]
        likeness = [SequenceMatcher(None, ast.unparse(node), ast.unparse(other)).quick_ratio() for other in choices]
        best = likeness.index(max(likeness))
        yield from ((None, added) for added in new[:best])
        yield node, new[best]
        new = new[best + 1 :]
    yield from ((None, added) for added in new)
