"""Source copied as it is written, comments and all, but for the parts that a function gives new text for."""

import ast
from collections.abc import Callable, Mapping

from aegis_rewriting import edits
from aegis_rewriting.drafts import Draft
from aegis_rewriting.edits import Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.expressions import UNCHANGED_BY
from aegis_rewriting.reading.modules import Module, Placed, names_in, parameters
from aegis_rewriting.reading.phrases import tight

# None leaves the node to be copied part by part.
Rewrite = Callable[[Placed], str | None]


def copied(module: Module, node: Placed, rewrite: Rewrite) -> str:
    text = rewrite(node)
    return within(module, node, rewrite) if text is None else text


def within(module: Module, node: Placed, rewrite: Rewrite) -> str:
    """Rewrites its parts, and not the node itself."""
    (done, end), text = module.span(node), ""
    parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr | ast.stmt | ast.keyword))
    for part in sorted(parts, key=module.span) if not isinstance(node, ast.JoinedStr) else ():
        if (new := rewrite(part)) is None:
            new = within(module, part, rewrite)
        elif isinstance(part, ast.expr) and edits.is_operand(module, part):
            new = tight(new)
        start, stop = module.span(part)
        text, done = text + module.text[done:start] + new, stop
    return text + module.text[done:end]


def lines(module: Module, statement: ast.stmt, texts: list[str]) -> str:
    """Several statements, to stand in the place of one."""
    return (module.newline + module.margin(statement)).join(texts)


def indented(module: Module, text: str, step: str) -> str:
    return module.newline.join(step + line if line.strip() else line for line in text.split(module.newline))


def code_of(function: ast.FunctionDef) -> list[ast.stmt]:
    """Its body, after any docstring."""
    return function.body[ast.get_docstring(function) is not None :]


def has_own_lines(module: Module, function: ast.FunctionDef) -> bool:
    """Whether each statement starts a line, so that another can be put before it."""
    statements = (node for inner in function.body for node in ast.walk(inner) if isinstance(node, ast.stmt))
    return all(statement.col_offset == len(module.margin(statement)) for statement in statements)


class Names:
    """New names, which clash neither with a function's nor with each other."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self._taken = {*names_in(function), *parameters(function)}
        self._given: dict[object, str] = {}

    def __call__(self, wanted: str, owner: object = None) -> str:
        """The same name whenever it is asked for the same owner."""
        if (wanted, owner) not in self._given:
            tries = (f"{wanted}_{n + 1}" if n else wanted for n in range(len(self._taken) + 1))
            self._given[wanted, owner] = next(name for name in tries if name not in self._taken)
            self._taken.add(self._given[wanted, owner])
        return self._given[wanted, owner]


def tidied(files: Mapping[str, bytes], module: Module, old: ast.FunctionDef) -> Mapping[str, bytes]:
    """Without the plain assignments in a rewritten function that nothing reads any longer."""
    idle = {binding.name for binding in flow.bindings(old) if not _is_read(old, binding.name)}
    while True:  # Every turn takes a statement away.
        module = Module(module.name, files[module.name])
        function = module.function(old.name) or module.tree
        unread = (b for b in flow.bindings(function) if b.name not in idle and not _is_read(function, b.name))
        if not (dead := next((b.statement for b in unread if _is_removable(module, b.statement)), None)):
            return files
        files = Draft(files).plus((Repair("", (edits.remove(module, dead),)),)).files


def _is_read(function: ast.AST, name: str) -> bool:
    own = {node for binding in flow.bindings(function) if binding.name == name for node in ast.walk(binding.value)}
    return bool(set(flow.reads(function, name)) - own)


def _is_removable(module: Module, statement: ast.stmt) -> bool:
    targets = [node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)]
    calls = {module.called(node) for node in ast.walk(statement) if isinstance(node, ast.Call)}
    holder = module.parents[statement]
    alone = [statement] in (getattr(holder, "body", None), getattr(holder, "orelse", None))
    return len(targets) == 1 and calls <= {"arange", *UNCHANGED_BY} and not alone
