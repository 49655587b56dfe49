"""What a patch adds to one file, beyond what it may.

Address traces come from the candidate's own process, so a patch must not be able to reach the monitor, the clock or
a stream, nor keep anything from one call to the next.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from aegis_verifier import names, vocabulary
from aegis_verifier.names import Function

_STATEMENTS = (ast.Assert, ast.Raise, ast.Try, ast.With, ast.Global, ast.Nonlocal, ast.ClassDef, ast.Delete)
_SUSPENDING = (ast.AsyncFunctionDef, ast.Yield, ast.YieldFrom)
_RE_EXPORTED = re.compile(r"^[\w.]*\.(tl|triton)\b")
_LITERAL = (ast.Constant, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.Name, ast.operator, ast.unaryop, ast.expr_context)


@dataclass(frozen=True)
class Code:
    """A module. What only its contract says, such as a PyTorch function in `reference`, is no part of its words."""

    module: ast.Module
    frozen: set[str]

    @cached_property
    def imports(self) -> dict[str, str]:
        return names.imports(self.module)

    @cached_property
    def statements(self) -> list[ast.stmt]:
        return [
            statement
            for statement in self.module.body
            if not (
                isinstance(statement, Function | ast.ClassDef | ast.Assign) and names.bound(statement) & self.frozen
            )
        ]

    def nodes(self) -> Iterator[ast.AST]:
        return ast.walk(self.module)

    def path_of(self, node: ast.expr) -> str:
        """`triton.language.exp` for `tl.exp` or `tl.exp(x)`, and nothing if the name was not imported."""
        root, attributes = next(names.chains(node.func if isinstance(node, ast.Call) else node), (None, []))
        return self.path(root, attributes) if root in self.imports else ""

    def path(self, root: str, attributes: list[str]) -> str:
        path = ".".join([self.imports[root], *attributes])
        # vLLM and others import both through a module of their own.
        return _RE_EXPORTED.sub(lambda found: "triton" + ".language" * (found[1] == "tl"), path, count=1)

    def has_kernel(self, statement: ast.stmt) -> bool:
        functions = (node for node in ast.walk(statement) if isinstance(node, Function))
        return any(self.path_of(each).endswith(".jit") for function in functions for each in function.decorator_list)


def additions(old: Code, new: Code) -> Iterator[str]:
    for counted in (_statements, _imports, _member_writes, _state, _narrow_floats):
        yield from Counter(counted(new)) - Counter(counted(old))
    used = set(_words(old))
    yield from (word for word, in_kernel in _words(new) if (word, in_kernel) not in used)
    # A new name for a list, say, would be somewhere to keep results.
    known = {name for statement in old.module.body for name in names.bound(statement)}
    unchanged = {ast.dump(statement) for statement in old.module.body}
    for statement in new.module.body:
        if ast.dump(statement) not in unchanged and not _may_stand_at_the_top(new, statement, known):
            yield f"`{_head(statement)}`"


def _statements(code: Code) -> Iterator[str]:
    return (f"`{_head(node)}`" for node in code.nodes() if isinstance(node, (*_STATEMENTS, *_SUSPENDING)))


def _imports(code: Code) -> Iterator[str]:
    for node in code.nodes():
        if isinstance(node, ast.Import):
            yield from (f"`import {alias.name}`" for alias in node.names if alias.name not in vocabulary.IMPORTS)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"`import {path}`" for path in names.imports(node).values() if path not in vocabulary.IMPORTS)


def _member_writes(code: Code) -> Iterator[str]:
    for node in code.nodes():
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield f"a write to `{_head(node)}`"


def _state(code: Code) -> Iterator[str]:
    """Defaults and decorators are evaluated once, so they can hold a cache."""
    for node in code.nodes():
        if isinstance(node, ast.arguments):
            defaults = filter(None, [*node.defaults, *node.kw_defaults])
            yield from (f"the default `{_head(each)}`" for each in defaults if not _is_constant(code, each))
        elif isinstance(node, Function):
            decorators = (each for each in node.decorator_list if not code.path_of(each).startswith("triton."))
            yield from (f"`@{_head(each)}`" for each in decorators)


def _narrow_floats(code: Code) -> Iterator[str]:
    """Where the inputs are narrow themselves, the error budget may not notice one more rounding."""
    for node in code.nodes():
        if isinstance(node, ast.Attribute) and node.attr.startswith(vocabulary.NARROW_FLOATS):
            yield f"a use of `{node.attr}`"


def _words(code: Code) -> Iterator[tuple[str, bool]]:
    """Each global, imported path and attribute that is outside the vocabulary, and whether a kernel has it."""
    defined = {name for statement in code.module.body for name in names.bound(statement)}
    withheld = {each.name for each in code.module.body if isinstance(each, Function | ast.ClassDef)} & code.frozen
    for statement in code.statements:
        in_kernel, read = code.has_kernel(statement), names.read(statement)
        allowed = vocabulary.METHODS | (vocabulary.LANGUAGE if in_kernel else set())
        strange = read - (defined - withheld) - vocabulary.BUILTINS
        yield from ((f"the name `{name}`", False) for name in sorted(strange))
        for root, attributes in names.chains(statement):
            if root in code.imports and (root in read or root in names.imports(statement)):
                if not _is_allowed(path := code.path(root, attributes)):
                    yield f"`{path}`", False
            else:
                yield from ((f"`.{attribute}`", in_kernel) for attribute in attributes if attribute not in allowed)


def _is_allowed(path: str) -> bool:
    parent, _, last = path.rpartition(".")
    if parent in vocabulary.LIBDEVICE:
        return not last.startswith("_") and last != "core"
    if parent in ("triton.language", "triton.language.math"):
        return last in vocabulary.LANGUAGE - {"math"}
    return path in vocabulary.FUNCTIONS


def _may_stand_at_the_top(code: Code, statement: ast.stmt, known: set[str]) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        calls = (code.path_of(node) for node in ast.walk(statement) if isinstance(node, ast.Call))
        rebinds = names.bound(statement) <= known and not any(path.startswith("torch.") for path in calls)
        return rebinds or _is_constant(code, statement.value)
    if isinstance(statement, ast.If | ast.Try):  # Some libraries define a kernel only where Triton imports.
        return names.bound(statement) <= known and code.has_kernel(statement)
    return isinstance(statement, Function | ast.ClassDef | ast.Import | ast.ImportFrom)


def _is_constant(code: Code, node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and code.path_of(node) == "triton.language.constexpr":
        return all(_is_constant(code, argument) for argument in node.args)
    return all(isinstance(part, _LITERAL) for part in ast.walk(node))


def _head(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0][:120]
