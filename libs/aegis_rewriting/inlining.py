"""A helper's body, written out in the kernel that calls it. Triton inlines every call, so the code stays the same."""

import ast
import textwrap

from aegis_rewriting import edits
from aegis_rewriting.copying import Names, code_of, copied, has_own_lines
from aegis_rewriting.edits import Splice
from aegis_rewriting.reading.modules import Module, Placed, argument, assigned_in, names_in, parameters
from aegis_rewriting.reading.trace import Trace


def inlined(trace: Trace, call: ast.Call) -> list[Splice]:
    """Nothing, unless the helper is in the kernel's file, runs to its last line, and can go before the statement."""
    module, statement = trace.module, trace.module.statement(call)
    helper = module.function(call.func.id) if isinstance(call.func, ast.Name) else None
    if not (helper and _can_go_first(trace, helper, call) and (given := _given(helper, call)) is not None):
        return []
    body, own = code_of(helper), assigned_in(helper)
    last = body.pop() if isinstance(body[-1], ast.Return) else None
    result = last.value if isinstance(last, ast.Return) else None
    outer = {name for node in code_of(helper) for name in names_in(node)} - own - given.keys()
    if any(isinstance(node, ast.Return) for each in body for node in ast.walk(each)):
        return []
    if outer & {*assigned_in(trace.kernel), *parameters(trace.kernel)} or not has_own_lines(module, helper):
        return []
    names, lines, words = Names(trace.kernel), [], {}
    for name in outer:
        names(name, "global")
    constants = {arg.arg for arg in helper.args.args if arg.annotation and "constexpr" in ast.dump(arg.annotation)}
    for name, value in given.items():
        if name not in own and (name in constants or isinstance(value, ast.Name | ast.Constant)):
            words[name] = module.code(value)
        else:
            words[name] = names(name)
            lines.append(f"{words[name]} = {_one_line(module, value)}")
    words |= {name: names(name) for name in sorted(own - given.keys())}

    def renamed(node: Placed) -> str | None:
        return words.get(node.id) if isinstance(node, ast.Name) else None

    for each in body:
        text = module.margin(each) + copied(module, each, renamed)
        lines += textwrap.dedent(text.replace(module.newline, "\n")).split("\n")
    splices = [edits.insert_before(module, statement, (module.newline + module.margin(statement)).join(lines))]
    if result is None:
        return [*splices, edits.remove(module, statement)] if isinstance(statement, ast.Expr) else []
    text = ast.unparse(ast.parse(f"({copied(module, result, renamed)})"))
    return [*splices * bool(lines), edits.substitute(module, call, text)]


def _one_line(module: Module, node: ast.expr) -> str:
    return module.code(node) if node.lineno == node.end_lineno else ast.unparse(node)


def _given(helper: ast.FunctionDef, call: ast.Call) -> dict[str, ast.expr] | None:
    names = parameters(helper)
    defaults = dict(zip(reversed([arg.arg for arg in helper.args.args]), reversed(helper.args.defaults), strict=False))
    given = {name: value for at, name in enumerate(names) if (value := argument(call, name, at) or defaults.get(name))}
    starred = any(isinstance(arg, ast.Starred) for arg in call.args)
    return given if len(given) == len(names) and not starred else None


def _can_go_first(trace: Trace, helper: ast.FunctionDef, call: ast.Call) -> bool:
    """It is called whenever its statement runs, and no part of that could tell that it ran earlier."""
    module, statement = trace.module, trace.module.statement(call)
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr) or not code_of(helper):
        return False
    if any(isinstance(outer, ast.IfExp | ast.BoolOp | ast.ListComp) for outer in module.ancestors(call)):
        return False
    writes = any(access.operation != "load" and access.scope.function is not trace.kernel for access in trace.accesses)
    return not writes or _is_first_call(module, statement, call)


def _is_first_call(module: Module, statement: ast.stmt, call: ast.Call) -> bool:
    """A call that ends before this one starts has already run."""
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return all(module.span(other)[1] > module.span(call)[0] for other in calls)
