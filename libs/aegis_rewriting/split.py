"""The interior/edge form of an elementwise kernel: blocks that lie wholly inside run without their mask.

The compiler keeps wide accesses under a mask only if it knows that the bound is a multiple of their width.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import Protocol

from aegis.cases import Contract, volume
from aegis.hardware import Gpu
from aegis_rewriting import edits
from aegis_rewriting.copying import indented
from aegis_rewriting.drafts import Draft
from aegis_rewriting.edits import Repair, Splice
from aegis_rewriting.reading.algebra import Test, Value
from aegis_rewriting.reading.kernels import Kernel, item_bytes
from aegis_rewriting.reading.modules import Module, Project, argument, names_in
from aegis_rewriting.reading.phrases import phrases, spell
from aegis_rewriting.reading.trace import Access
from aegis_rewriting.reading.walks import SPECIALISED_MULTIPLE, seen

INT32_LIMIT = 2**31
_COMMENT = "# A mask would narrow these accesses, so only the last block takes one."


class Scene(Protocol):
    @property
    def project(self) -> Project: ...
    @property
    def contract(self) -> Contract: ...
    @property
    def gpu(self) -> Gpu: ...
    @property
    def kernels(self) -> Sequence[Kernel]: ...


def propose(scene: Scene) -> Iterator[Repair]:
    for kernel in scene.kernels:
        masked = [access for access in kernel.trace.accesses if access.mask]
        if _is_elementwise(kernel, masked) and (repair := _split(kernel, masked, scene)):
            yield repair


def _is_elementwise(kernel: Kernel, masked: list[Access]) -> bool:
    """Straight-line code over one block, with one comparison for a mask."""
    trace = kernel.trace
    flow = (ast.For, ast.While, ast.Return)
    return (
        len({access.tests for access in masked}) == 1
        and len(masked[0].tests) == 1
        and all(access.pointer.rank == 1 and access.scope.function is trace.kernel for access in masked)
        and not trace.reductions
        and not _is_split(kernel, masked)
        and not any(isinstance(node, flow) for node in ast.walk(trace.kernel))
    )


def _is_split(kernel: Kernel, masked: list[Access]) -> bool:
    """Whether the masks are all in one arm of a branch, and the other arm has as many accesses without."""
    module = kernel.trace.module
    branch = module.around(masked[0].call, ast.If)
    bare = [access for access in kernel.trace.accesses if not access.mask and access.pointer.rank]
    return branch is not None and sum(branch in module.ancestors(access.call) for access in bare) >= len(masked)


def _split(kernel: Kernel, masked: list[Access], scene: Scene) -> Repair | None:
    module, body = kernel.trace.module, kernel.trace.kernel.body
    first = next(at for at, node in enumerate(body) if node in module.ancestors(masked[0].call))
    inside = _interior(kernel, masked[0].tests[0], body[first], scene)
    if inside is None or not first:
        return None
    margin, newline = module.margin(body[0]), module.newline
    step = margin.removeprefix(module.margin(kernel.trace.kernel))
    start = edits.insert_before(module, body[first], "").start
    end = edits.remove(module, body[-1]).end
    edge, interior = module.text[start:end], _unmasked(module, scene.project.files[module.name], masked, start, end)
    definition = _lone_definition(module, body[:first], masked)
    cut = [edits.remove(module, definition)] if definition else []
    edge = "".join(module.text[splice.start : splice.end] for splice in cut) + edge
    branches = [margin + _COMMENT, f"{margin}if {inside}:", indented(module, interior, step).rstrip(), f"{margin}else:"]
    text = newline.join([*branches, indented(module, edge, step)])
    sentence = f"Split `{kernel.name}` so that blocks with `{inside}` run unmasked and keep their wide accesses."
    return edits.repair(module, sentence, *cut, Splice(module.name, start, end, text))


def _interior(kernel: Kernel, test: Test, first: ast.stmt, scene: Scene) -> str | None:
    """The condition under which the test holds in every lane; None if there is none, or nothing to gain."""
    lanes = [atom for atom in test.excess.atoms if atom.axes]
    if [atom.kind for atom in lanes] != ["lane"] or test.excess.coefficient(lanes[0]) != Value.number(1):
        return None
    bound = test.excess.subtracted
    start = test.excess + bound - Value.atom(lanes[0])
    if not start.varies or bound.varies or not _narrows(kernel, bound, scene.gpu):
        return None
    known = phrases(kernel.trace.scopes[first], 0)
    offset, block, limit = (spell(value, known) for value in (start, lanes[0].parts[0], bound))
    if not (offset and block and limit):
        return None
    return f"{offset} <= {limit} - {block}" if _nears_int32(scene.contract) else f"{offset} + {block} <= {limit}"


def _narrows(kernel: Kernel, bound: Value, gpu: Gpu) -> bool:
    """Whether a vector holds several elements, and DOMAIN has bounds that the compiler cannot tell are aligned."""
    narrowest = min(item_bytes(facts.dtype) for launch in kernel.launches for facts in launch.tensors.values())
    ragged = any(seen(bound, launch) % SPECIALISED_MULTIPLE for launch in kernel.launches)
    return ragged and narrowest < gpu.vector_bytes


def _nears_int32(contract: Contract) -> bool:
    """Whether the end of the last block could wrap, although no offset in it does."""
    return volume({axis.name: axis.sizes[-1] for axis in contract.size_axes}) > INT32_LIMIT // 2


def _unmasked(module: Module, data: bytes, masked: list[Access], start: int, end: int) -> str:
    """One call at a time, last first, because a load may sit inside a store."""
    draft = Draft({module.name: data})
    tail = len(module.text) - end
    for access in sorted(masked, key=lambda access: module.span(access.call), reverse=True):
        calls = (node for node in ast.walk(module.tree) if isinstance(node, ast.Call))
        place = (access.call.lineno, access.call.col_offset)
        *_, call = (node for node in calls if (node.lineno, node.col_offset) == place)
        dropped = [argument(call, "mask", access.mask_position)]
        dropped += [argument(call, "other", 2)] if access.operation == "load" else []
        splice = edits.without_arguments(module, call, list(filter(None, dropped)))
        draft = draft.plus((Repair("", (splice,)),))
        module = Module(module.name, draft.files[module.name])
    return module.text[start : len(module.text) - tail]


def _lone_definition(module: Module, before: list[ast.stmt], masked: list[Access]) -> ast.stmt | None:
    """The mask's definition, if it comes just before the accesses and nothing else reads it."""
    match before[-1]:
        case ast.Assign(targets=[ast.Name(id=name) as target]) if name in names_in(masked[0].mask or target):
            nodes = ast.walk(module.parents[before[-1]])
            uses = {node for node in nodes if isinstance(node, ast.Name) and node.id == name}
            return before[-1] if uses == {target, *(access.mask for access in masked)} else None
    return None
