"""What a tensor that the host allocates holds before the kernel runs."""

import ast
from collections.abc import Iterator

from aegis_blue import masking
from aegis_rewriting import edits
from aegis_rewriting.edits import Repair, Splice
from aegis_rewriting.reading.host import FILLED_WITH
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument


def refill(kernel: Kernel, tensor: str, fill: str) -> Iterator[Repair]:
    facts = kernel.launches[0].tensors.get(tensor)
    for host in kernel.hosts if facts else ():
        if facts and (call := host.allocation(tensor)):
            yield from allocate(host.module, call, fill if fill == "0.0" else masking.held_by(facts.dtype, fill))


def allocate(module: Module, call: ast.Call, fill: str) -> Iterator[Repair]:
    """Nothing, if that is what the call gives already."""
    old = module.called(call)
    word, wanted = next(word for word in FILLED_WITH if word in old), "zeros" if fill == "0.0" else "full"
    splices: list[Splice] = []
    if word == "full":
        given = argument(call, "fill_value", 1)
        splices += [edits.replace(module, given, fill)] if given and module.code(given) != fill else []
    elif word != wanted and call.args:
        name = old.replace(word, wanted)
        method = isinstance(call.func, ast.Attribute)
        text = module.code(call.func).removesuffix(old) + name if method else module.spell(name, "torch")
        splices.append(edits.replace(module, call.func, text))
        if wanted == "full":
            splices += _with_fill(module, call, fill)
    if splices:
        statement = module.statement(call)
        what = ast.unparse(statement.targets[0] if isinstance(statement, ast.Assign) else call)
        sentence = f"Started `{what}` at `{fill}`, since the result depends on what it holds."
        # Programs that all store what unwritten memory gave them store equal values, which hides their race.
        yield edits.repair(module, sentence, *splices, uncovers=True)


def _with_fill(module: Module, call: ast.Call, fill: str) -> list[Splice]:
    """`full` takes its shape as one argument, where `empty` also takes loose sizes."""
    first, last = call.args[0], call.args[-1]
    whole = isinstance(first, ast.Tuple | ast.List) or getattr(first, "attr", "") == "shape"
    if first is last and (whole or module.called(call).endswith("_like")):
        return [edits.add_positional(module, call, 1, fill)]
    return [*edits.wrap(module, first, "(", ""), *edits.wrap(module, last, "", f"{',' * (first is last)}), {fill}")]
