"""Programs that read what others overwrite, as in a shift or a stencil done in place: reads from a second buffer."""

import ast
from collections.abc import Iterator

from aegis.observations import TensorFacts
from aegis_blue.scene import Scene
from aegis_rewriting import edits, launching
from aegis_rewriting.edits import Candidate, Repair, Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Atom
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import argument, fresh_name
from aegis_rewriting.reading.phrases import tight
from aegis_rewriting.reading.trace import Access


def propose(scene: Scene) -> Iterator[Candidate]:
    if not scene.shows("race"):
        return
    for kernel in scene.kernels:
        repairs: list[Repair] = []
        for tensor in kernel.updated:
            own = [access for access in kernel.trace.accesses if kernel.tensor_of(access) == tensor]
            loads, writes = ([a for a in own if (a.operation == "load") == reads] for reads in (True, False))
            if not writes:
                repairs += [repair for host in kernel.hosts for repair in _pass_a_copy(kernel, host, tensor)]
            elif loads:
                repairs += _read_a_copy(kernel, tensor, loads, writes)
        yield tuple(repairs)


def _pass_a_copy(kernel: Kernel, host: Host, tensor: str) -> Iterator[Repair]:
    """The kernel has a pointer to read and one to write, and the launch gives both the same memory."""
    if (passed := host.passed(tensor)) and (copy := _copy(kernel, host, tensor)):
        sentence = f"Had `{kernel.name}` read a copy of `{ast.unparse(passed)}`, which its programs also write."
        yield edits.repair(host.module, sentence, edits.replace(host.module, passed, copy))


def _read_a_copy(kernel: Kernel, tensor: str, loads: list[Access], writes: list[Access]) -> Iterator[Repair]:
    module, function = kernel.trace.module, kernel.trace.kernel
    if any(access.scope.function is not function for access in loads):
        return
    read, written = _addresses(kernel, tensor, loads), _addresses(kernel, tensor, writes)
    shared = {tensor, *({name.id for name in read} & {name.id for name in written})}
    twins = {name: fresh_name(function, f"{name}_before") for name in sorted(shared)}
    if not (splices := launching.pass_values(kernel, [twins[tensor]], lambda host: [_copy(kernel, host, tensor)])):
        return
    doubled = [binding for binding in flow.bindings(function) if binding.name in shared]
    for name in read:
        if name.id in shared and all(module.statement(name) is not binding.statement for binding in doubled):
            splices.append(edits.replace(module, name, twins[name.id]))
    splices += [_twin(kernel, binding, twins) for binding in doubled]
    sentence = f"Had `{kernel.name}` read `{tensor}` from a copy, since its programs overwrite what others read."
    yield edits.repair(module, sentence, *splices)


def _addresses(kernel: Kernel, tensor: str, accesses: list[Access]) -> list[ast.Name]:
    """Every mention of a pointer into the tensor on the way to these accesses."""
    trace, base = kernel.trace, Atom("argument", tensor)
    pointers = (argument(a.call, "pointer", 0) for a in accesses if a.scope.function is trace.kernel)
    nodes = dict.fromkeys(node for pointer in pointers if pointer for node in flow.ancestry(trace.module, pointer))
    values = {node: trace.value_of(node, trace.module) for node in nodes if isinstance(node, ast.Name)}
    return [
        name
        for name, value in values.items()
        if base in value.atoms or (value.roots_of("block") and base in value.roots)
    ]


def _twin(kernel: Kernel, binding: flow.Binding, twins: dict[str, str]) -> Splice:
    value = ast.parse(f"({kernel.trace.module.code(binding.value)})", mode="eval").body
    for node in ast.walk(value):
        if isinstance(node, ast.Name):
            node.id = twins.get(node.id, node.id)
    target, old = ast.Name(twins[binding.name]), binding.statement
    text = ast.unparse(ast.AugAssign(target, old.op, value)) if isinstance(old, ast.AugAssign) else None
    return edits.insert_after(kernel.trace.module, old, text or f"{target.id} = {ast.unparse(value)}")


def _copy(kernel: Kernel, host: Host, tensor: str) -> str | None:
    """With the original's strides, which `clone` keeps only where there are no gaps."""
    if (passed := host.passed(tensor)) is None:
        return None
    name = tight(ast.unparse(passed))
    if all(_is_dense(launch.tensors[tensor]) for launch in kernel.launches_with(tensor)):
        return f"{name}.clone()"
    return f"{name}.new_empty_strided({name}.shape, {name}.stride()).copy_({name})"


def _is_dense(facts: TensorFacts) -> bool:
    step = 1
    for stride, size in sorted(zip(facts.strides, facts.shape, strict=True)):
        if size > 1 and stride != step:
            return False
        step *= size
    return True
