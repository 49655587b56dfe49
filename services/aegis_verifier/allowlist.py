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
_UNREADABLE = (ast.Match,)  # Its patterns take attributes by name.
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

    @cached_property
    def defined(self) -> set[str]:
        return {name for statement in self.module.body for name in names.bound(statement)}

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
    for counted in (_statements, _imports, _homonyms, _member_writes, _state, _narrow_floats):
        yield from Counter(counted(new)) - Counter(counted(old))
    used = set(_words(old))
    yield from (word for word, in_kernel in _words(new) if (word, in_kernel) not in used)
    # A new name for a list, say, would be somewhere to keep results.
    unchanged = {ast.dump(statement) for statement in old.module.body}
    for statement in new.module.body:
        if ast.dump(statement) not in unchanged and not _may_stand_at_the_top(new, statement, old.defined):
            yield f"`{_head(statement)}`"


def _statements(code: Code) -> Iterator[str]:
    return (f"`{_head(node)}`" for node in code.nodes() if isinstance(node, (*_STATEMENTS, *_SUSPENDING, *_UNREADABLE)))


def _imports(code: Code) -> Iterator[str]:
    for node in code.nodes():
        if isinstance(node, ast.Import):
            yield from (f"`import {alias.name}`" for alias in node.names if alias.name not in vocabulary.IMPORTS)
        elif isinstance(node, ast.ImportFrom):
            paths = (path for path in names.imports(node).values() if path not in vocabulary.IMPORTS)
            yield from (f"`import {path}`" for path in paths if not _is_allowed(path))


def _homonyms(code: Code) -> Iterator[str]:
    """The other checks take an imported name to mean one thing."""
    statements = (node for node in code.nodes() if isinstance(node, ast.Import | ast.ImportFrom))
    meanings = {meaning for statement in statements for meaning in names.imports(statement).items()}
    yield from (f"a second meaning for `{name}`" for name, path in sorted(meanings) if path != code.imports[name])


def _member_writes(code: Code) -> Iterator[str]:
    """Apart from those that fill a part of a local tensor, as `out[n:] = 0` does."""
    for node in code.nodes():
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            local = isinstance(node.value, ast.Name) and node.value.id not in code.defined
            if not (local and isinstance(node, ast.Subscript) and _is_slice(node.slice)):
                yield f"a write to `{_head(node)}`"


def _is_slice(index: ast.expr) -> bool:
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    return any(isinstance(part, ast.Slice) or ast.unparse(part) == "..." for part in parts)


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
    harmless = {dtype for node in code.nodes() for dtype in _compared_or_stored_as(code, node)}
    for node in code.nodes():
        if isinstance(node, ast.Attribute) and vocabulary.NARROW_FLOAT.fullmatch(node.attr) and node not in harmless:
            yield f"a use of `{node.attr}`"


def _compared_or_stored_as(code: Code, node: ast.AST) -> list[ast.expr]:
    """A wide accumulator is rounded once, as it is stored."""
    match node:
        case ast.Compare():
            return node.comparators
        case ast.Call(args=[_, ast.Call(func=ast.Attribute(attr="to"), args=dtypes), *_]):
            return dtypes if code.path_of(node) == "triton.language.store" else []
    return []


def _words(code: Code) -> Iterator[tuple[str, bool]]:
    """Each global, imported path and attribute that is outside the vocabulary, and whether a kernel has it."""
    withheld = {each.name for each in code.module.body if isinstance(each, Function | ast.ClassDef)} & code.frozen
    for statement in code.statements:
        in_kernel, read = code.has_kernel(statement), names.read(statement)
        allowed = vocabulary.METHODS | (vocabulary.LANGUAGE if in_kernel else set())
        strange = read - (code.defined - withheld) - vocabulary.BUILTINS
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
        return last[0].isalpha() and last != "core"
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
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)  # a docstring
    return isinstance(statement, Function | ast.ClassDef | ast.Import | ast.ImportFrom)


def _is_constant(code: Code, node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        pure = code.path_of(node).startswith(("math.", "triton.language.constexpr"))
        pure |= _head(node.func) in {"float"} - code.defined
        return pure and not node.keywords and all(_is_constant(code, argument) for argument in node.args)
    if isinstance(node, ast.Attribute):
        return _is_allowed(code.path_of(node))
    return isinstance(node, _LITERAL) and all(_is_constant(code, part) for part in ast.iter_child_nodes(node))


def _head(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0][:120]
