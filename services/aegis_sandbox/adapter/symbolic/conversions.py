"""Letting `int(n)` and `float(n)` keep a size symbolic.

Python turns whatever `__int__` returns into a plain number, so the calls themselves are replaced, as a module is
compiled. Triton reads a kernel from its file, and sees no change.
"""

import ast
import builtins
import re
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from aegis_sandbox.adapter import sites
from aegis_sandbox.adapter.symbolic.numbers import convert

_NAME = "__aegis_convert__"
_CALL = re.compile(rb"\b(?:int|float)\(")


def install() -> None:
    """For good, and before the target is imported."""
    cached, compiled = SourceFileLoader.get_code, SourceFileLoader.source_to_code

    def get_code(loader: Any, name: str) -> CodeType | None:
        """What is changed never comes from the bytecode cache, and never goes into it."""
        source = loader.get_data(loader.path)
        return source_to_code(loader, source, loader.path) if _converts(loader, source) else cached(loader, name)

    def source_to_code(loader: Any, source: bytes, path: str) -> CodeType:
        if not _converts(loader, source):
            return compiled(loader, source, path)
        code: CodeType = compile(_Calls().visit(ast.parse(source, path)), path, "exec", dont_inherit=True)
        return code

    setattr(builtins, _NAME, convert)
    for method in (get_code, source_to_code):
        setattr(SourceFileLoader, method.__name__, method)


def _converts(loader: Any, source: bytes) -> bool:
    """Compiling is slow beside reading a library's bytecode, so only the files that may launch a kernel are."""
    near = sites.display(loader.path) != loader.path or b"triton" in source
    return near and not sites.is_machinery(loader.name.partition(".")[0]) and bool(_CALL.search(source))


class _Calls(ast.NodeTransformer):
    def visit_Call(self, call: ast.Call) -> ast.Call:
        self.generic_visit(call)
        alone = len(call.args) == 1 and not call.keywords and not isinstance(call.args[0], ast.Starred)
        if alone and isinstance(call.func, ast.Name) and call.func.id in ("int", "float"):
            call.func, call.args = ast.copy_location(ast.Name(_NAME, ast.Load()), call), [call.func, *call.args]
        return call
