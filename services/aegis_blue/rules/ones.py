"""An integer argument that equals 1 arrives as a plain number, which has no `.to`: uses `tl.cast`, which takes both."""

from collections.abc import Iterator

from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.kernels import Kernel, numbers


def propose(scene: Scene) -> Iterator[Candidate]:
    if any(symptom.mechanism == "compile-error" for symptom in scene.lead.symptoms):
        yield from (tuple(_casts(kernel)) for kernel in scene.kernels)


def _casts(kernel: Kernel) -> Iterator[Repair]:
    integers = numbers(kernel.launches[0])
    for function, module in kernel.trace.functions.items():
        for call in flow.calls(module, function, "to"):
            number, *rest = module.operands(call)
            roots = kernel.trace.value_of(number, module).roots
            if rest and roots and all(root.kind == "argument" and root.name in integers for root in roots):
                text = f"{module.spell('cast')}({module.code(number)}, {module.code(rest[0])})"
                yield edits.repair(
                    module, f"Wrote `{text}`, which also compiles for 1.", edits.replace(module, call, text)
                )
