"""A loaded index that is negative for "none", where a mask is clumsy or impossible: returns early, or reads at 0."""

import ast
from collections.abc import Iterator

from aegis_blue import masking
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import argument
from aegis_rewriting.reading.trace import Access


def propose_returns(scene: Scene) -> Iterator[Candidate]:
    """A program whose one index says where to write has nothing to do without it."""
    for kernel, access, _, index in _strays(scene):
        module, function, line = access.scope.module, kernel.trace.kernel, index.statement
        if access.operation != "load" and line in function.body and not access.scope.names[index.name].rank:
            indent = module.margin(line)
            splices = (edits.insert_after(module, line, text) for text in (f"if {index.name} < 0:", f"{indent}return"))
            sentence = f"Had a program of `{kernel.name}` return where `{index.name}` is negative."
            yield (edits.repair(module, sentence, *splices, uncovers=True),)


def propose_clamps(scene: Scene) -> Iterator[Candidate]:
    """A block pointer takes no mask. This is right only if the kernel already discards what it read there."""
    for _, access, use, _ in _strays(scene):
        if access.operation == "load" and access.is_block:
            module = access.scope.module
            sentence = f"Kept `{use.id}` from going below 0 for {masking.describe(access)}."
            yield (edits.repair(module, sentence, *edits.wrap(module, use, f"{module.spell('maximum')}(", ", 0)")),)


def _strays(scene: Scene) -> Iterator[tuple[Kernel, Access, ast.Name, flow.Binding]]:
    """Each access below its tensor, with a loaded index where its address uses it and where it is loaded."""
    below = [s for s in scene.symptoms("oob-read", "oob-write") if s.access and s.access.offset < 0]
    for kernel in scene.kernels if scene.shows("oob-read", "oob-write") else ():
        for access in (access for symptom in below for access in kernel.accesses_at(symptom.site)):
            module = access.scope.module
            for use in flow.ancestry(module, argument(access.call, "pointer", 0) or access.call):
                index = flow.definition(module, use)
                if index and isinstance(use, ast.Name) and flow.calls(module, index.value, "load"):
                    yield kernel, access, use, index
