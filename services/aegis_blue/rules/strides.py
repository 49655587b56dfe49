"""Strides that the kernel ignores: makes the tensor contiguous, before anything reads its layout."""

import ast
from collections.abc import Iterator

from aegis.observations import TensorFacts
from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.copying import code_of
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, fresh_name, parameters
from aegis_rewriting.reading.phrases import tight

# A copy of an argument cannot change how another tensor is laid out through these.
_SIZE_ONLY = ("shape", "size", "numel", "dim", "ndim", "dtype", "device")


def propose(scene: Scene) -> Iterator[Candidate]:
    hosts = [(kernel, host) for kernel in scene.kernels for host in kernel.hosts]
    passed = (facts for launch in scene.lead.launches for facts in launch.tensors.values())
    if scene.lead.case.layout not in ("transposed", "sliced") and all(map(_is_contiguous, passed)):
        return
    beside_launch = [repair for kernel, host in hosts for repair in _near(scene, kernel, host)]
    views = [repair for kernel, host in hosts for repair in _views(kernel, host)]
    for repairs in (list(_reshaped(scene)), list(dict.fromkeys(beside_launch)), views, list(_on_entry(scene))):
        yield from ((repair,) for repair in repairs)
        yield tuple(repairs)


def propose_in_place(scene: Scene) -> Iterator[Candidate]:
    """For arguments in MUTATES, where passing their strides does not help. A contiguous one is not copied."""
    if scene.lead.case.layout in ("transposed", "sliced"):
        hosts = ((kernel, host) for kernel in scene.kernels for host in kernel.hosts)
        yield tuple(repair for kernel, host in hosts for repair in _copied_back(scene, kernel, host))


def _reshaped(scene: Scene) -> Iterator[Repair]:
    """`view` raises where the strides do not allow it."""
    for symptom in scene.lead.symptoms:
        module = scene.project.module(symptom.site.file) if symptom.mechanism == "host-error" else None
        call = module.at(symptom.site, ast.Call) if module else None
        if module and call and isinstance(call.func, ast.Attribute) and call.func.attr == "view":
            sentence = f"Made `{ast.unparse(call.func.value)}` contiguous before it is viewed in another shape."
            end = module.span(call.func)[1] - len("view")
            yield edits.repair(module, sentence, edits.Splice(module.name, end, end, "contiguous()."), uncovers=True)


def _strided(scene: Scene, kernel: Kernel, host: Host) -> tuple[list[str], list[str]]:
    """The wrapper's parameters behind the tensors that are not contiguous: those only read, and those in MUTATES."""
    strided: set[str] = set()
    written: set[str] = set()
    for launch in kernel.launches:
        for name, facts in launch.tensors.items():
            if node := host.passed(name):
                made_from = [n for value in host.ancestry(node) for n in _tensors_in(host.module, value)]
                written.update(made_from if facts.source in scene.contract.mutates else ())
                strided.update(made_from if not _is_contiguous(facts) else ())
    names = [name for name in (parameters(host.function) if host.function else ()) if name in strided]
    return [name for name in names if name not in written], [name for name in names if name in written]


def _near(scene: Scene, kernel: Kernel, host: Host) -> Iterator[Repair]:
    """Copies the wrapper's own parameters, which mends it for its other callers too."""
    if function := host.function:
        yield from (_copy(host.module, function, name) for name in _strided(scene, kernel, host)[0])


def _views(kernel: Kernel, host: Host) -> Iterator[Repair]:
    """A tensor that the wrapper itself cut, transposed or took from elsewhere, and that the kernel only reads."""
    module = host.module
    for name, facts in kernel.launches[0].tensors.items():
        if (node := host.passed(name)) and name not in kernel.written and not _is_contiguous(facts):
            sentence = f"Made `{ast.unparse(node)}` contiguous for `{kernel.name}`, which assumes so."
            if not isinstance(node, ast.Name):
                yield edits.repair(
                    module, sentence, edits.replace(module, node, f"{tight(module.code(node))}.contiguous()")
                )
            elif made := flow.definition(module, node):
                line = f"{node.id} = {node.id}.contiguous()"
                yield edits.repair(module, sentence, edits.insert_after(module, made.statement, line))


def _copied_back(scene: Scene, kernel: Kernel, host: Host) -> Iterator[Repair]:
    module, function = host.module, host.function
    for name in _strided(scene, kernel, host)[1] if function else ():
        if function and (last := next((s for s in function.body if s in module.ancestors(host.call)), None)):
            given = fresh_name(function, f"{name}_given")
            yield edits.repair(
                module,
                f"Had `{function.name}` work on a contiguous copy of a strided `{name}`, and write it back.",
                edits.insert_before(module, _opening(function), f"{given}, {name} = {name}, {name}.contiguous()"),
                edits.insert_after(module, last, f"{name} = {given}.copy_({name}.view_as({given}))"),
            )


def _on_entry(scene: Scene) -> Iterator[Repair]:
    """Copies in `candidate`, which also serves when the wrapper fails before it launches."""
    module, case = scene.project.module(scene.project.target), scene.lead.case
    if module and (function := module.function("candidate")) and case.layout != "contiguous":
        for argument in scene.contract.arguments:
            laid_out = case.layout in argument.layouts and argument.name in (case.layout_args or (argument.name,))
            free = argument.name in parameters(function) and argument.name not in scene.contract.mutates
            if laid_out and free and f"{argument.name}.contiguous()" not in module.code(function):
                yield _copy(module, function, argument.name)


def _tensors_in(module: Module, value: ast.expr) -> list[str]:
    names = (node for node in ast.walk(value) if isinstance(node, ast.Name))
    return [name.id for name in names if getattr(module.parents[name], "attr", "") not in _SIZE_ONLY]


def _is_contiguous(facts: TensorFacts) -> bool:
    step = 1
    for size, stride in zip(reversed(facts.shape), reversed(facts.strides), strict=True):
        if size > 1 and stride != step:
            return False
        step *= size
    return True


def _opening(function: ast.FunctionDef) -> ast.stmt:
    """The first statement but for the docstring and the author's own checks, which keep refusing what they refused."""
    return next((node for node in code_of(function) if not isinstance(node, ast.Assert)), function.body[-1])


def _copy(module: Module, function: ast.FunctionDef, name: str) -> Repair:
    splice = edits.insert_before(module, _opening(function), f"{name} = {name}.contiguous()")
    return edits.repair(module, f"Made `{name}` contiguous in `{function.name}`, as the kernel assumes.", splice)
