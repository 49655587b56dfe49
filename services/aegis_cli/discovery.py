"""Finding the targets that a command line names."""

import codecs
import os
import re
from collections.abc import Iterator
from pathlib import Path

from aegis import pairs
from aegis.errors import BadInput
from aegis.gathering import gather
from aegis.limits import MAX_FILE_BYTES

_DECLARES_DOMAIN = re.compile(rb"^(DOMAIN\s*[:=]|def candidate\b|from .* import .*\bDOMAIN\b)", re.M)
_DECLARES_SOLUTION = re.compile(rb"^(class ModelNew\b|ModelNew\s*=)", re.M)
_BOM_BYTES = codecs.BOM_UTF8 + codecs.BOM_UTF16
_NAMES_A_FUNCTION = re.compile(r"[\w./-]+:[\w.]+(?<!\.py)")


def targets_in(path: Path) -> Iterator[Path]:
    """In a folder, a target is any Python file that looks like one. The rest may be modules that they import."""
    if _NAMES_A_FUNCTION.fullmatch(str(path)) and not os.path.lexists(path):
        raise BadInput(f"{path} names a function, and not a target file. `aegis init {path}` drafts one for it.")
    if not path.is_dir():
        yield from _solutions_of(path) if pairs.is_problem(pairs.names_in(path)) else [path]
        return
    found = []
    for folder, children, names in os.walk(path):
        children[:] = [child for child in children if not child.startswith(".") and child != "site-packages"]
        found += [file for name in names if name.endswith(".py") and _looks_like_target(file := Path(folder, name))]
    if not found:
        kinds = "DOMAIN and `candidate`, or KernelBench's `ModelNew`"
        hint = "`aegis init FILE:FUNCTION` drafts one."
        raise BadInput(f"{path} holds no target. A target is a Python file that defines {kinds}. {hint}")
    yield from sorted(found)


def _solutions_of(problem: Path) -> list[Path]:
    """A KernelBench problem stands for the solutions beside it."""

    def solves(file: Path) -> bool:
        try:
            return pairs.is_solution(pairs.names_in(file)) and problem.name in gather(file)
        except BadInput:
            return False

    if found := sorted(filter(solves, problem.parent.glob("*.py"))):
        return found
    raise BadInput(f"{problem} is a KernelBench problem with no solution beside it. Name the file with `ModelNew`.")


def _looks_like_target(file: Path) -> bool:
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            # Whatever its BOM and line endings. One in UTF-16 is found too, so that its run says what is wrong.
            source = stream.read(MAX_FILE_BYTES).replace(b"\0", b"").replace(b"\r", b"\n").lstrip(_BOM_BYTES)
        return bool(_DECLARES_DOMAIN.search(source) or _DECLARES_SOLUTION.search(source))
    except OSError:
        return True  # It may be one, so the run says that it cannot be read.
