"""Finding the files on disk that make up a target."""

import ast
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from aegis import cuda_sources, pairs
from aegis.errors import BadInput
from aegis.files import read_limited
from aegis.limits import MAX_FILE_BYTES, MAX_FILES
from aegis.sources import parse


def gather(target: Path, unsaved: bytes | None = None) -> dict[str, bytes]:
    """Reads a target, and every module or package beside it that it imports, directly or not.

    A KernelBench solution brings its problem, wherever that is kept. `unsaved` stands for the target's contents.
    """
    root = target.parent
    if any("\ud800" <= char <= "\udfff" for char in str(target.absolute())):
        if (encoding := sys.getfilesystemencoding()) != "utf-8":
            raise BadInput(f"The path {str(target.absolute())!a} cannot be read as {encoding}. Set PYTHONUTF8=1.")
        raise BadInput(f"The path {str(target.absolute())!a} is not valid UTF-8. Rename it.")
    files = {target.name: _read(target) if unsaved is None else unsaved}
    pending = [parse(str(target), files[target.name])]
    if pairs.lacks_problem(pairs.defined(pending[0])):
        problem = pairs.problem_for(target)
        name = f"{problem.stem}_problem.py" if problem.name == target.name else problem.name
        files[name] = _read(problem)
        pending.append(parse(str(problem), files[name]))
    visited: set[str] = set()
    while pending:
        for module in set(_imported(pending.pop())) - visited:
            visited.add(module)
            for path in _local_files(root, module):
                if len(files) == MAX_FILES:
                    raise BadInput(f"{target} imports over {MAX_FILES} local files. Install `{module}` instead.")
                data = files[path.relative_to(root).as_posix()] = _read(path)
                try:
                    pending.append(parse(str(path), data))
                except BadInput:
                    continue  # It matters only if it is really imported, and then the sandbox reports it.
    return files | _extension_sources(target, files)


def _extension_sources(target: Path, modules: Mapping[str, bytes]) -> dict[str, bytes]:
    root = target.parent
    pending: list[Path] = []
    for name in (name for name, data in modules.items() if b"cpp_extension" in data):
        with suppress(BadInput):
            pending += cuda_sources.named_in(root, parse(name, modules[name]))
    files: dict[str, bytes] = {}
    while pending:
        if (name := (path := pending.pop()).relative_to(root).as_posix()) not in files:
            if len(modules) + len(files) >= MAX_FILES:
                raise BadInput(f"{target} needs over {MAX_FILES} local files. Build and install its extension instead.")
            files[name] = _read(path)
            pending += cuda_sources.included_by(root, files[name].decode(errors="replace"))
    return files


def _read(path: Path) -> bytes:
    return read_limited(path, MAX_FILE_BYTES, "a source file")


def _imported(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _local_files(root: Path, module: str) -> Iterator[Path]:
    if (root / f"{module}.py").is_file():
        yield root / f"{module}.py"
    elif (root / module).is_dir():
        yield from sorted(path for path in (root / module).rglob("*.py") if path.is_file())
