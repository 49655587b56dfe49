"""A function that a change adds to the wrapper's module."""

import ast

from aegis_rewriting import edits
from aegis_rewriting.edits import Splice
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.modules import names_in


def define(host: Host, function: ast.FunctionDef, word: str, template: str, **fields: object) -> tuple[str, Splice]:
    """The name that it gets, and its definition above `function`.

    `template` is indented by tabs, and every name that it defines starts with `{name}`.
    """
    module = host.module
    taken = {*names_in(module.tree), *(node.name for node in module.tree.body if isinstance(node, ast.FunctionDef))}
    names = ("_" * count + word for count in range(len(taken) + 1))
    name = next(name for name in names if not any(other.startswith(name) for other in taken))
    top = next(node for node in module.tree.body if node in module.ancestors(host.call))
    step = module.margin(function.body[0]).removeprefix(module.margin(function))
    text = template.format(name=name, cdiv=module.spell("cdiv", "triton"), **fields)
    return name, edits.define_before(module, top, text.replace("\t", step))
