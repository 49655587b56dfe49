"""Edits as splices of a file's text, so that every byte outside them stays as it was.

Argument and parameter lists go through LibCST, which knows where their commas, comments and parentheses are.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

import libcst as cst

from aegis_rewriting.reading.modules import LANGUAGE, USUAL_NAMES, Module, Placed
from aegis_rewriting.reading.phrases import tight

_IMPORTS = {LANGUAGE: "import triton.language as tl", "triton": "import triton"}
_TIGHT_EQUALS = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


@dataclass(frozen=True)
class Splice:
    file: str
    start: int
    end: int
    text: str

    def overlaps(self, other: "Splice") -> bool:
        return self.file == other.file and self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class Repair:
    """The smallest change that makes sense alone."""

    sentence: str
    splices: tuple[Splice, ...]
    uncovers: bool = False  # more of the kernel runs after it, so it may be right although more goes wrong


# Repairs that are tried together.
Candidate = tuple[Repair, ...]


def repair(module: Module, sentence: str, *splices: Splice, uncovers: bool = False) -> Repair:
    """Adds the import of `triton` or `tl`, if the new text needs one that the module lacks."""
    added = " ".join(splice.text for splice in splices if splice.file == module.name)
    imports = [node for node in module.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    anchors = [node for node in imports if "triton" in ast.unparse(node)] or imports
    at = remove(module, anchors[-1]).end if anchors else 0
    for package, name in USUAL_NAMES.items():
        if name not in module.imports and re.search(rf"(?<![\w.]){name}\.", added):
            splices += (Splice(module.name, at, at, _IMPORTS[package] + module.newline),)
    return Repair(sentence, splices, uncovers)


def replace(module: Module, node: Placed, text: str) -> Splice:
    """Trimmed to what differs, so that edits to a call and to a call inside it do not collide."""
    start, end = module.span(node)
    old = module.text[start:end]
    head = _alike(old, text)
    tail = _alike(old[head:][::-1], text[head:][::-1])
    return Splice(module.name, start + head, end - tail, text[head : len(text) - tail])


def is_operand(module: Module, node: ast.expr) -> bool:
    """Whether looser source in its place would need parentheses."""
    start, end = module.span(node)
    enclosed = module.text[start - 1] + module.text[end : end + 1] == "()"
    return not enclosed and isinstance(module.parents[node], ast.BinOp | ast.UnaryOp | ast.Attribute | ast.Subscript)


def substitute(module: Module, node: ast.expr, text: str) -> Splice:
    return replace(module, node, tight(text) if is_operand(module, node) else text)


def wrap(module: Module, node: Placed, before: str, after: str) -> tuple[Splice, ...]:
    ends = zip(module.span(node), (before, after), strict=True)
    return tuple(Splice(module.name, at, at, text) for at, text in ends if text)


def insert_before(module: Module, statement: ast.stmt | ast.expr, text: str) -> Splice:
    """A new line, above the comments that belong to the statement."""
    line, margin = statement.lineno, module.margin(statement)
    while margin and module.text.startswith(f"{margin}#", module.line_start(line - 1)):
        line -= 1
    at = module.line_start(line)
    return Splice(module.name, at, at, margin + text + module.newline)


def define_before(module: Module, statement: ast.stmt, text: str) -> Splice:
    """Whole lines at the top level, above a definition's decorators and comments."""
    line = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    while line > 1 and module.text.startswith("#", module.line_start(line - 1)):
        line -= 1
    return Splice(module.name, module.line_start(line), module.line_start(line), text.replace("\n", module.newline))


def insert_after(module: Module, statement: ast.stmt, text: str) -> Splice:
    at = remove(module, statement).end
    unended = not module.text[:at].endswith(("\n", "\r"))
    return Splice(module.name, at, at, module.newline * unended + module.margin(statement) + text + module.newline)


def unwrap(module: Module, branch: ast.If) -> Splice:
    """Leaves the branch's one statement in its place."""
    return Splice(module.name, module.span(branch)[0], module.span(branch.body[0])[0], "")


def remove(module: Module, statement: ast.stmt) -> Splice:
    after = (statement.end_lineno or statement.lineno) + 1
    return Splice(module.name, module.line_start(statement.lineno), module.line_start(after), "")


def add_keywords(module: Module, call: ast.Call, **keywords: str) -> Splice:
    node = _parse_call(module, call)
    args = list(node.args)
    for name, text in keywords.items():
        new = cst.Arg(cst.parse_expression(text), cst.Name(name), _TIGHT_EQUALS)
        args = _inserted(args, len(args), new, node.whitespace_before_args)
    return replace(module, call, _code(module, node.with_changes(args=args)))


def add_positional(module: Module, call: ast.Call, position: int, text: str) -> Splice:
    node = _parse_call(module, call)
    args = _inserted(node.args, position, cst.Arg(cst.parse_expression(text)), node.whitespace_before_args)
    splice = replace(module, call, _code(module, node.with_changes(args=args)))
    # Back to the comma before it, so that two new arguments at one place cannot end up inside each other.
    comma = module.text.find(",", module.span(call.args[position - 1])[1], splice.start)
    passed = module.text[comma : splice.start]
    if comma < 0 or splice.start != splice.end or not splice.text.endswith(passed):
        return splice
    return Splice(module.name, comma, comma, passed + splice.text.removesuffix(passed))


def without_items(module: Module, holder: ast.List | ast.Tuple, dropped: Sequence[ast.expr]) -> Splice:
    node = _parse(module, holder)
    assert isinstance(node, cst.List | cst.Tuple)
    kept = [element for element, item in zip(node.elements, holder.elts, strict=True) if item not in dropped]
    kept[-1] = kept[-1].with_changes(comma=node.elements[-1].comma)
    return replace(module, holder, _code(module, node.with_changes(elements=kept)))


def without_arguments(module: Module, call: ast.Call, dropped: Sequence[ast.expr]) -> Splice:
    node = _parse_call(module, call)
    given: list[ast.expr | ast.keyword] = sorted([*call.args, *call.keywords], key=module.span)
    gone = [(item.value if isinstance(item, ast.keyword) else item) in dropped for item in given]
    kept = [arg for arg, drop in zip(node.args, gone, strict=True) if not drop]
    last = node.args[-1]
    kept[-1] = kept[-1].with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    return replace(module, call, _code(module, node.with_changes(args=kept)))


def add_parameter(module: Module, function: ast.FunctionDef, position: int, name: str) -> Splice:
    """After the parameter before `position`, and on a line of its own if that one has its own."""
    args = function.args.args
    previous = args[position - 1]
    end = module.span(previous)[1]
    if len({arg.lineno for arg in args}) == len(args) > 1 and module.text[end] == ",":
        at = module.line_start(previous.lineno + 1)
        return Splice(module.name, at, at, f"{module.margin(previous)}{name},{module.newline}")
    return Splice(module.name, end, end, f", {name}")


def _alike(one: str, other: str) -> int:
    """The length of the common prefix."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _parse(module: Module, node: ast.expr) -> cst.BaseExpression:
    config = cst.PartialParserConfig(default_newline=module.newline)
    # The parentheses let it continue over lines, as it may have done inside an outer pair.
    parsed = cst.parse_expression(f"({module.code(node)})", config)
    return parsed.with_changes(lpar=parsed.lpar[1:], rpar=parsed.rpar[:-1])


def _parse_call(module: Module, call: ast.Call) -> cst.Call:
    return cst.ensure_type(_parse(module, call), cst.Call)


def _code(module: Module, node: cst.CSTNode) -> str:
    return cst.Module([], default_newline=module.newline).code_for_node(node)


def _inserted(args: Sequence[cst.Arg], position: int, new: cst.Arg, opening: cst.CSTNode) -> list[cst.Arg]:
    """Follows the call's layout: a line of its own if every argument has one, and a trailing comma if there was."""
    previous = args[position - 1]
    gaps = [opening, *(arg.comma.whitespace_after for arg in args[:-1] if isinstance(arg.comma, cst.Comma))]
    inline = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
    taken = {"comma": previous.comma, "whitespace_after_arg": previous.whitespace_after_arg}
    comma, gap = inline, gaps[-1]
    if isinstance(gap, cst.ParenthesizedWhitespace) and all(isinstance(g, cst.ParenthesizedWhitespace) for g in gaps):
        ending = cst.TrailingWhitespace()
        if isinstance(old := previous.comma, cst.Comma) and isinstance(old.whitespace_after, type(gap)):
            # A comment at the end of the line stays with its argument.
            taken["comma"] = old.with_changes(whitespace_after=old.whitespace_after.with_changes(first_line=ending))
            ending = old.whitespace_after.first_line
        comma = cst.Comma(whitespace_after=gap.with_changes(first_line=ending, empty_lines=()))
    previous = previous.with_changes(comma=comma, whitespace_after_arg=cst.SimpleWhitespace(""))
    return [*args[: position - 1], previous, new.with_changes(**taken), *args[position:]]
