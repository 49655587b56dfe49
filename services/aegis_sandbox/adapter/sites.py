"""From jit functions, stack frames and tracebacks to places in the user's source."""

import ast
import linecache
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType, TracebackType
from typing import Any

from aegis.observations import Site

# Workers write a target's files to a folder of this name, and report them relative to it.
SOURCE_FOLDER = "aegis-source"
MAX_TEXT = 400
_MACHINERY = ("torch", "triton", "numpy", "aegis", "aegis_sandbox")


def display(path: str) -> str:
    return path.rpartition(f"/{SOURCE_FOLDER}/")[2]


@dataclass(frozen=True)
class Definition:
    """A jit function's source, with the positions that it has in its file."""

    path: str
    name: str
    first_line: int
    source: str

    def parse(self) -> ast.FunctionDef:
        indented = self.source[:1].isspace()
        tree = ast.parse("if 1:\n" * indented + self.source)
        ast.increment_lineno(tree, self.first_line - 1 - indented)
        return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))

    def site(self, node: Any) -> Site:
        return Site(
            file=display(self.path),
            function=self.name,
            line=node.lineno,
            column=node.col_offset,
            end_line=node.end_lineno,
            end_column=node.end_col_offset,
            text=f"def {self.name}" if isinstance(node, ast.FunctionDef) else ast.unparse(node)[:MAX_TEXT],
        )


def definition_of(function: Any) -> Definition:
    code = function.fn.__code__
    return Definition(code.co_filename, code.co_name, function.starting_line_number, "".join(function.raw_src))


@cache
def kernel_site(definition: Definition) -> Site:
    return definition.site(definition.parse())


def is_machinery(package: str) -> bool:
    return package in _MACHINERY or package in sys.stdlib_module_names


def is_users(frame: FrameType) -> bool:
    """Whether a frame belongs to the target or a library that it checks, and not to the machinery around it."""
    path = frame.f_code.co_filename
    if display(path) != path:
        return True
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    standard = package in sys.stdlib_module_names and path.startswith((sysconfig.get_path("stdlib"), "<"))
    return package not in _MACHINERY and not standard and not path.startswith("<")


def caller() -> Site | None:
    """The innermost call in the user's code."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_users(frame):
        frame = frame.f_back
    return _at(frame.f_code, frame.f_lasti) if frame else None


def called_from(module: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame is not None


def raised_at(error: BaseException) -> Site | None:
    steps = [step for step in steps_of(error) if is_users(step.tb_frame)]
    return _at(steps[-1].tb_frame.f_code, steps[-1].tb_lasti) if steps else None


def steps_of(error: BaseException) -> Iterable[TracebackType]:
    step = error.__traceback__
    while step:
        yield step
        step = step.tb_next


def line_site(path: str, function: str, line: int) -> Site:
    text = linecache.getline(path, line).strip()[:MAX_TEXT]
    return Site(file=display(path), function=function, line=line, end_line=line, text=text)


@cache
def _position(code: CodeType, _: str, instruction: int) -> Site:
    line, end_line, column, end_column = next(islice(code.co_positions(), instruction // 2, None))
    site = line_site(str(Path(code.co_filename)), code.co_name, line or code.co_firstlineno)
    return site.model_copy(update={"column": column or 0, "end_line": end_line or 0, "end_column": end_column or 0})


def _at(code: CodeType, instruction: int) -> Site:
    # Code objects compare equal across files, so the file is part of the key.
    return _position(code, code.co_filename, instruction)
