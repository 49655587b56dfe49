"""An autotuner whose trial runs update a tensor: lists that tensor under `reset_to_zero` or `restore_value`."""

import ast
import json
from collections.abc import Iterator

from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair, Splice
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument

_POSITIONS = {"reset_to_zero": 3, "restore_value": 4}


def propose(scene: Scene) -> Iterator[Candidate]:
    if not any(symptom.mechanism == "autotune-trials" for symptom in scene.lead.symptoms):
        return
    for kernel in scene.kernels:
        if tuner := kernel.tuner:
            # Zeroing needs no copy of the tensor, but is right only for one that starts as zeros.
            yield tuple(_list(kernel, tuner, [name for name in kernel.updated if _starts_as_zeros(kernel, name)]))
            yield tuple(_list(kernel, tuner, []))


def _starts_as_zeros(kernel: Kernel, tensor: str) -> bool:
    calls = [(host.module, host.allocation(tensor), host) for host in kernel.hosts]
    fresh = (call and "zeros" in module.called(call) and host.is_first_use(tensor) for module, call, host in calls)
    return bool(calls) and all(fresh)


def _list(kernel: Kernel, tuner: ast.Call, zeroed: list[str]) -> Iterator[Repair]:
    module, written = kernel.trace.module, kernel.written
    listed = {option: _names(module, argument(tuner, option, position)) for option, position in _POSITIONS.items()}
    updated = [name for name in kernel.updated if name in written]
    zeroed = [name for name in zeroed if name in updated and name not in listed["restore_value"]]
    wanted = {
        "reset_to_zero": [*(name for name in listed["reset_to_zero"] if name not in updated), *zeroed],
        "restore_value": list(dict.fromkeys([*listed["restore_value"], *(n for n in updated if n not in zeroed)])),
    }
    splices: list[Splice] = []
    added: dict[str, str] = {}
    for option, names in wanted.items():
        if set(names) != set(listed[option]):
            text, node = json.dumps(names, ensure_ascii=False), argument(tuner, option, _POSITIONS[option])
            splices += [edits.replace(module, node, text)] if node else []
            added |= {} if node else {option: text}
    splices += [edits.add_keywords(module, tuner, **added)] if added else []
    if splices:
        quoted = ", ".join(f"`{name}`" for name in updated)
        yield edits.repair(
            module, f"Had the autotuner of `{kernel.name}` undo its trials' writes to {quoted}.", *splices
        )


def _names(module: Module, listed: ast.expr | None) -> list[str]:
    nodes = ast.walk(module.constant(listed)) if listed else ()
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
