"""How a kernel learns the strides of a copy that takes a matrix's place, however it learnt the matrix's own."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from aegis_rewriting import edits, launching
from aegis_rewriting.copying import Names
from aegis_rewriting.drafts import Draft
from aegis_rewriting.edits import Repair, Splice
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.algebra import Value
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Project, argument, assigned_in
from aegis_rewriting.reading.trace import Access, Trace
from aegis_rewriting.reading.walks import name_of, named


@dataclass
class Strides:
    splices: list[Splice] = field(default_factory=list)
    added: dict[str, str] = field(default_factory=dict)  # new parameters, with what the launch passes for each


def redirected(
    kernel: Kernel, host: Host, tensor: str, dimensions: Mapping[str, int], copy: str, names: Names
) -> Strides | None:
    """`dimensions` has the parameters by which the kernel strides through the tensor."""
    own = [name for name in dimensions if not _serves_others(kernel, tensor, name)]
    owners = [_owner(host, name, tensor, dimensions[name]) for name in own]
    if len(own) == len(dimensions) and all(owners):
        return Strides([Splice(host.module.name, *host.module.span(use), copy) for use in owners if use])
    found = Strides()
    for name, dimension in dimensions.items():
        text, passed = f"{copy}.stride({dimension})", host.passed(name)
        if name in own and passed and host.call in host.module.ancestors(passed):
            found.splices += launching.superseded(host, passed, text)
            continue
        new = names(f"{tensor.lower().removesuffix('_ptr')}_stride", name)
        if not (renamed := _renamed(kernel, tensor, name, new)):
            return None
        found.splices += renamed
        found.added[new] = text
    return found


def _owner(host: Host, parameter: str, tensor: str, dimension: int) -> ast.expr | None:
    """The tensor's name, where the launch itself asks it for this stride."""
    match host.passed(parameter), host.passed(tensor):
        case ast.Call(ast.Attribute(ast.Name(id=owner) as use, "stride"), [given]), ast.Name(id=name) if owner == name:
            within = host.call in host.module.ancestors(use)
            return use if within and ast.unparse(given) in (str(dimension), str(dimension - 2)) else None
    return None


def _serves_others(kernel: Kernel, tensor: str, parameter: str) -> bool:
    """As a row's length does, which is a stride and a bound at once."""
    return _is_among(parameter, _other_values(kernel, kernel.trace, tensor))


def _other_values(kernel: Kernel, trace: Trace, tensor: str) -> Iterator[Value]:
    yield from (access.pointer for access in trace.accesses if kernel.tensor_of(access) != tensor)
    yield from trace.limits


def _is_among(parameter: str, values: Iterator[Value]) -> bool:
    return any(root.name == parameter for value in values for root in value.roots_of("argument"))


def _renamed(kernel: Kernel, tensor: str, old: str, new: str) -> list[Splice]:
    """Wherever it is a stride of this tensor. Reading the kernel again shows whether those were all, and no more."""
    module, function = kernel.trace.module, kernel.trace.kernel
    pointers = (argument(load.call, "pointer", 0) for load in _loads(kernel, kernel.trace, tensor))
    parts = dict.fromkeys(part for pointer in pointers if pointer for part in flow.ancestry(module, pointer))
    uses = [use for use in flow.reads(function, old) if use in parts and _is_factor(kernel, use)]
    splices = [edits.replace(module, use, new) for use in uses]
    project = Project(
        kernel.trace.project.target, Draft(kernel.trace.project.files).plus((Repair("", (*splices,)),)).files
    )
    home = project.module(module.name)
    if old in assigned_in(function) or not (home and (rewritten := home.function(function.name))):
        return []
    trace = Trace(project, home, rewritten)
    left = (value for load in _loads(kernel, trace, tensor) for value in (load.pointer, *block_strides(trace, load)))
    stale = any(named(old).atoms[0] in value.atoms for value in left)
    return [] if stale or _is_among(new, _other_values(kernel, trace, tensor)) else splices


def _loads(kernel: Kernel, trace: Trace, tensor: str) -> list[Access]:
    return [access for access in trace.accesses if kernel.tensor_of(access) == tensor]


def _is_factor(kernel: Kernel, use: ast.Name) -> bool:
    module = kernel.trace.module
    for outer in module.ancestors(use):
        match outer, module.parents.get(outer):
            case ast.BinOp(op=ast.Mult()), _:
                return True
            case ast.Tuple() | ast.List(), ast.Call() | ast.keyword():
                call = module.around(outer, ast.Call)
                return call is not None and outer is argument(call, "strides", 2)
            case ast.Attribute(attr="to" | "cast"), _:
                continue
        if not (isinstance(outer, ast.Call) and name_of(kernel.trace.value_of(outer, module)) == use.id):
            break
    return False


def block_call(load: Access) -> ast.Call | None:
    """The `make_block_ptr` behind a load."""
    calls = {block.origin[1] for block in load.pointer.roots_of("block") if block.origin}
    return calls.pop() if load.is_block and len(calls) == 1 else None


def block_strides(trace: Trace, load: Access) -> tuple[Value, ...]:
    given = argument(call, "strides", 2) if (call := block_call(load)) else None
    return trace.value_of(given, trace.module).items if given else ()
