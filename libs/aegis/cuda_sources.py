"""Finds the C++ and CUDA files from which a target builds an extension."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".c", ".hpp", ".h")
# A name is often joined to a folder, as in `HERE / "csrc" / "scale.cu"`, so it is looked for this far down.
_DEPTHS = ("", "*/", "*/*/")
_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"\n]+)"', re.MULTILINE)


def named_in(root: Path, module: ast.Module) -> Iterator[Path]:
    """The files under `root` that a module names, or that its inline sources include."""
    for node in ast.walk(module):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from _called(root, node.value)
            yield from included_by(root, node.value)


def included_by(root: Path, text: str) -> Iterator[Path]:
    for name in _INCLUDE.findall(text):
        yield from _called(root, name)


def _called(root: Path, path: str) -> Iterator[Path]:
    name = PurePosixPath(path).name
    if name.endswith(SUFFIXES) and re.fullmatch(r"[\w.+ -]{1,200}", name):
        found = (file for depth in _DEPTHS for file in sorted(root.glob(depth + name)))
        yield from (file for file in found if file.is_file() and not file.relative_to(root).parts[0].startswith("."))
