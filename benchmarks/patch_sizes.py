"""The size of a patch: the lines that it removes plus those that it adds, without blank lines and comments."""

import ast
import difflib
from collections.abc import Collection
from pathlib import Path


def of_diff(diff: str) -> int:
    changed = (line[1:].strip() for line in diff.splitlines() if line[:1] in "+-" and line[:4] not in ("+++ ", "--- "))
    return sum(bool(line) and not line.startswith("#") for line in changed)


def between(before: str, after: str) -> int:
    return of_diff("\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="")))


def in_release(buggy: Path, fixed: Path, diff: str) -> int:
    """The next release changes much else, so only the functions that the patch also changes are counted."""
    size = 0
    for name, lines in _changed_lines(diff).items():
        old, new = (_functions(release / name) for release in (buggy, fixed))
        for function, (span, text) in old.items():
            size += between(text, new[function][1]) if function in new and not set(span).isdisjoint(lines) else 0
    return size


def _changed_lines(diff: str) -> dict[str, Collection[int]]:
    """For each file, the old numbers of the lines that go, and of those that something is added after."""
    found: dict[str, set[int]] = {}
    name, number = "", 0
    for line in diff.splitlines():
        if line.startswith(("--- a/", "+++ b/")):
            name = line[6:]
        elif line.startswith("@@"):
            number = int(line.split()[1][1:].partition(",")[0]) - 1
        else:
            number += not line.startswith("+")
            found.setdefault(name, set()).update([number] if line[:1] in "+-" else [])
    return dict(found)


def _functions(path: Path) -> dict[str, tuple[range, str]]:
    lines = path.read_text().splitlines()
    definitions = (
        node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef | ast.ClassDef)
    )
    spans = {
        node.name: range(min(n.lineno for n in (node, *node.decorator_list)), node.end_lineno + 1)
        for node in definitions
    }
    return {name: (span, "\n".join(lines[span.start - 1 : span.stop - 1])) for name, span in spans.items()}
