"""A kernel as its source reads, together with the launches of it that were seen."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from aegis.observations import Launch, Site
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.host import Host
from aegis_rewriting.reading.modules import Module, Project, argument
from aegis_rewriting.reading.trace import Access, Trace


@dataclass(frozen=True)
class Kernel:
    trace: Trace
    launches: tuple[Launch, ...]  # in every case, the failing one first
    hosts: tuple[Host, ...]

    @property
    def name(self) -> str:
        return self.trace.kernel.name

    @property
    def multiplies(self) -> bool:
        return any(reduction.operation == "dot" for reduction in self.trace.reductions)

    def launch_from(self, host: Host) -> Launch:
        """The first that was seen."""
        made = (each for each in self.launches if each.caller and is_at(host.module, host.call, each.caller))
        return next(made, self.launches[0])

    def launches_with(self, tensor: str | None) -> list[Launch]:
        """An optional tensor is missing from the others."""
        return [launch for launch in self.launches if tensor in launch.tensors]

    def accesses_at(self, site: Site) -> list[Access]:
        """More than one if the site is in a helper that is called more than once."""
        return [access for access in self.trace.accesses if is_at(access.scope.module, access.call, site)]

    def tensor_of(self, access: Access) -> str | None:
        # A block pointer, or one that a branch chose, hides its tensor among its roots.
        atoms = (*access.pointer.atoms, *access.pointer.roots_of("argument"))
        names = (atom.name for atom in atoms if atom.kind == "argument")
        return next((name for name in names if any(name in launch.tensors for launch in self.launches)), None)

    def dtype_of(self, access: Access) -> str:
        """Without `torch.`, and in the first launch that has the tensor."""
        tensor = self.tensor_of(access)
        dtypes = (launch.tensors[tensor].dtype for launch in self.launches if tensor in launch.tensors)
        return next(dtypes, "float32").removeprefix("torch.")

    def steers(self, access: Access) -> bool:
        """Whether what it loads is part of an address."""
        return any(access.feeds(other.pointer) for other in self.trace.accesses)

    @property
    def written(self) -> set[str | None]:
        return {self.tensor_of(access) for access in self.trace.accesses if access.operation != "load"}

    @property
    def updated(self) -> list[str]:
        """The tensors whose memory is both read and written, so that running twice differs from running once."""
        read = {self.tensor_of(access) for access in self.trace.accesses if access.operation != "store"}
        aliases = {name: self._aliases(name) for name in self.launches[0].tensors}
        return [name for name, same in aliases.items() if same & read and same & self.written]

    def _aliases(self, tensor: str) -> set[str]:
        def memory(name: str) -> set[ast.expr | str | None]:
            return {self.launches[0].tensors[name].source, *(host.storage(name) for host in self.hosts)} - {None}

        return {tensor, *(name for name in self.launches[0].tensors if memory(name) & memory(tensor))}

    def heuristic(self, parameter: str) -> ast.expr | None:
        """What the lambda that `triton.heuristics` has for a parameter returns."""
        module = self.trace.module
        for call in flow.calls(module, self.trace.kernel.decorator_list, "heuristics"):
            match module.constant(argument(call, "values", 0) or call):
                case ast.Dict(keys, makers):
                    for key, maker in zip(keys, makers, strict=True):
                        if getattr(key, "value", None) == parameter and isinstance(maker, ast.Lambda):
                            return maker.body
        return None

    @property
    def tuner(self) -> ast.Call | None:
        """The call of `triton.autotune`, be it a decorator, a name for one, or applied to the kernel later."""
        module = self.trace.module
        calls = (node for node in ast.walk(module.tree) if isinstance(node, ast.Call))
        applied = [call.func for call in calls if [ast.unparse(arg) for arg in call.args] == [self.name]]
        wrappers = [module.constant(node) for node in (*self.trace.kernel.decorator_list, *applied)]
        return next(iter(flow.calls(module, wrappers, "autotune")), None)


def kernel_at(project: Project, site: Site, seen: Iterable[Launch]) -> Kernel | None:
    """None if its source is not among the project's files."""
    module = project.module(site.file)
    if not (module and (function := module.at(site, ast.FunctionDef))):
        return None
    launches = tuple(launch for launch in seen if launch.kernel == site)
    callers = {launch.caller: launch for launch in launches}.values()
    hosts = filter(None, (Host.of(project, launch, function) for launch in callers))
    return Kernel(Trace(project, module, function), launches, tuple(hosts))


def is_at(module: Module, node: ast.expr, site: Site) -> bool:
    position = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
    return module.name == site.file and position == (site.line, site.column, site.end_line, site.end_column)


def numbers(launch: Launch) -> dict[str, int]:
    return {name: value for name, value in (launch.scalars | launch.constants).items() if type(value) is int}


def item_bytes(dtype: str) -> int:
    return max(int("".join(filter(str.isdigit, dtype.partition("_")[0])) or 8) // 8, 1)
