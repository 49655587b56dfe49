"""A source file as text and as a tree, and the way between the two."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from aegis import sources
from aegis.errors import BadInput
from aegis.observations import Site

N = TypeVar("N", bound=ast.AST)
Placed = ast.expr | ast.stmt | ast.keyword | ast.arg
LANGUAGE = "triton.language"
# What to call a package that the file does not import. `edits.repair` adds the import.
USUAL_NAMES = {LANGUAGE: "tl", "triton": "triton"}
# vLLM and others import both through a module of their own, which stands in for them where Triton is missing.
_PASSED_ON = {name: package for package, name in USUAL_NAMES.items()}
_LINE_END = re.compile(r"\r\n|\r|\n")


class Module:
    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self.text = sources.exact_text(name, data)
        self.tree = sources.parse(name, data)
        ends = list(_LINE_END.finditer(self.text))
        self.newline = ends[0].group() if ends else "\n"
        self._starts = [0, *(end.end() for end in ends), len(self.text)]
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def line_start(self, line: int) -> int:
        return self._starts[line - 1]

    def span(self, node: Placed) -> tuple[int, int]:
        """Offsets into `text`. The tree counts columns in UTF-8 bytes, whatever the file's encoding."""

        def offset(line: int, column: int) -> int:
            start = self._starts[line - 1]
            return start + len(self.text[start : self._starts[line]].encode()[:column].decode())

        return offset(node.lineno, node.col_offset), offset(node.end_lineno or 0, node.end_col_offset or 0)

    def code(self, node: Placed) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def margin(self, node: Placed) -> str:
        """The indentation of the line on which a node starts."""
        line = self.text[self._starts[node.lineno - 1] : self._starts[node.lineno]]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def at(self, site: Site, kind: type[N]) -> N | None:
        """The innermost node of this kind that covers the site."""
        start, end = (site.line, site.column), (site.end_line, site.end_column)
        covering = [
            node
            for node in ast.walk(self.tree)
            if isinstance(node, ast.expr | ast.stmt)
            and (node.lineno, node.col_offset) <= start
            and end <= (node.end_lineno or 0, node.end_col_offset or 0)
        ]
        return next((node for node in reversed(covering) if isinstance(node, kind)), None)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def around(self, node: ast.AST, kind: type[N]) -> N | None:
        return next((outer for outer in self.ancestors(node) if isinstance(outer, kind)), None)

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(outer for outer in (node, *self.ancestors(node)) if isinstance(outer, ast.stmt))

    def function(self, name: str) -> ast.FunctionDef | None:
        named = (node for node in reversed(self.tree.body) if isinstance(node, ast.FunctionDef) and node.name == name)
        return next(named, None)

    def constant(self, node: ast.expr) -> ast.expr:
        """What a global name is set to, or else the expression itself."""
        for statement in reversed(self.tree.body) if isinstance(node, ast.Name) else ():
            match statement:
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    if ast.unparse(target) == ast.unparse(node):
                        return value
        return node

    @cached_property
    def imports(self) -> dict[str, str]:
        """The dotted name behind each imported name."""
        names = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    root = alias.name.partition(".")[0]
                    names[alias.asname or root] = alias.name if alias.asname else root
            elif isinstance(node, ast.ImportFrom):
                package = self.name.split("/")[: -node.level] if node.level else []
                prefix = [*package, *filter(None, [node.module])]
                for alias in node.names:
                    names[alias.asname or alias.name] = _PASSED_ON.get(alias.name) or ".".join([*prefix, alias.name])
        return names

    def dotted(self, node: ast.expr) -> str:
        """The full name of something imported, such as `triton.language.load`; or else nothing."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, "")
        if isinstance(node, ast.Attribute) and (owner := self.dotted(node.value)):
            return f"{owner}.{node.attr}"
        return ""

    def called(self, call: ast.Call) -> str:
        """The plain name of the function or method, whatever it was imported as."""
        if dotted := self.dotted(call.func):
            return dotted.rpartition(".")[2]
        return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")

    def operands(self, call: ast.Call) -> list[ast.expr]:
        """The positional arguments, with a method's receiver first, so that `x.sum()` reads as `tl.sum(x)`."""
        if isinstance(call.func, ast.Attribute) and not self.dotted(call.func):
            return [call.func.value, *call.args]
        return call.args or [keyword.value for keyword in call.keywords if keyword.arg == "input"]

    def spell(self, member: str, package: str = LANGUAGE) -> str:
        """How this file would write a member of a package."""
        aliases = {dotted: alias for alias, dotted in self.imports.items()}
        if direct := aliases.get(f"{package}.{member}"):
            return direct
        return f"{aliases.get(package) or USUAL_NAMES.get(package, package)}.{member}"


class Project:
    """The files that a patch may change, each parsed when first needed."""

    def __init__(self, target: str, files: Mapping[str, bytes]) -> None:
        self.target = target
        self.files = files
        self.lacking: set[str] = set()  # files that would have held a function that was looked up
        self._modules: dict[str, Module] = {}

    def module(self, name: str) -> Module | None:
        if name in self.files and name not in self._modules:
            self._modules[name] = Module(name, self.files[name])
        return self._modules.get(name)

    def mentioning(self, word: str) -> Iterator[Module]:
        for name in (name for name, data in self.files.items() if word.encode() in data):
            with suppress(BadInput):  # A file that is not Python is never imported.
                yield from filter(None, [self.module(name)])

    def definition(self, module: Module, callee: ast.expr) -> tuple[Module, ast.FunctionDef] | None:
        """The function that an expression names, through any modules that only pass it on."""
        if isinstance(callee, ast.Name) and (function := module.function(callee.id)):
            return module, function
        dotted, seen = module.dotted(callee), set()
        while "." in dotted and not dotted.startswith("triton.") and dotted not in seen:
            seen.add(dotted)
            path, _, name = dotted.replace(".", "/").rpartition("/")
            files = (f"{path}/__init__.py", f"{path}.py")
            if not (home := self.module(files[0]) or self.module(files[1])):
                self.lacking.update(files)
                break
            if function := home.function(name):
                return home, function
            dotted = home.imports.get(name, "")
        return None


def argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    """What a call passes for a parameter, by keyword or by position."""
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def parameters(function: ast.FunctionDef) -> list[str]:
    return [arg.arg for arg in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def names_in(node: ast.AST) -> list[str]:
    return list(dict.fromkeys(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)))


def assigned_in(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store)}


def fresh_name(function: ast.FunctionDef, wanted: str) -> str:
    taken = {*names_in(function), *parameters(function)}
    return next(name for n in range(len(taken) + 1) if (name := f"{wanted}_{n + 1}" if n else wanted) not in taken)
