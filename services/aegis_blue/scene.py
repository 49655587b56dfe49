"""Everything that a rule may look at: one failing case, the source, and what the other cases showed."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from aegis.cases import Contract
from aegis.hardware import Gpu
from aegis.observations import Kind, Launch, Outcome, Site, Symptom
from aegis_blue.reading import flow
from aegis_blue.reading.host import Host
from aegis_blue.reading.modules import Module, Project, argument
from aegis_blue.reading.trace import Access, Trace


@dataclass(frozen=True)
class Kernel:
    trace: Trace
    launches: tuple[Launch, ...]  # in every case, the failing one first
    hosts: tuple[Host, ...]

    @property
    def name(self) -> str:
        return self.trace.kernel.name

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


@dataclass(frozen=True)
class Scene:
    project: Project
    contract: Contract
    gpu: Gpu
    lead: Outcome  # the case to mend
    outcomes: Sequence[Outcome]
    faults: list[str] = field(default_factory=list)  # of the rules themselves

    def shows(self, *kinds: Kind) -> bool:
        return any(symptom.kind in kinds for symptom in self.lead.symptoms)

    def symptoms(self, *kinds: Kind) -> list[Symptom]:
        """Those of every case, once each, with the lead's first."""
        found: dict[str, Symptom] = {}
        for outcome in (self.lead, *self.outcomes):
            for symptom in outcome.symptoms:
                found.setdefault(symptom.key, symptom)
        return [symptom for symptom in found.values() if symptom.kind in kinds]

    @cached_property
    def kernels(self) -> list[Kernel]:
        """The kernels that the lead launches, starting with the one that its symptom names."""
        blamed = self.lead.primary.kernel if self.lead.primary else ""
        sites = sorted(
            dict.fromkeys(launch.kernel for launch in self.lead.launches), key=lambda s: s.function != blamed
        )
        return [kernel for site in sites for kernel in self._kernel(site)]

    @property
    def functions(self) -> dict[ast.FunctionDef, Module]:
        return {function: module for kernel in self.kernels for function, module in kernel.trace.functions.items()}

    def _kernel(self, site: Site) -> Iterator[Kernel]:
        module = self.project.module(site.file)
        if module and (function := module.at(site, ast.FunctionDef)):
            every = (launch for outcome in (self.lead, *self.outcomes) for launch in outcome.launches)
            launches = tuple(launch for launch in every if launch.kernel == site)
            callers = {launch.caller: launch for launch in launches}.values()
            hosts = filter(None, (Host.of(self.project, launch, function) for launch in callers))
            yield Kernel(Trace(self.project, module, function), launches, tuple(hosts))


def is_at(module: Module, node: ast.expr, site: Site) -> bool:
    position = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
    return module.name == site.file and position == (site.line, site.column, site.end_line, site.end_column)


def numbers(launch: Launch) -> dict[str, int]:
    return {name: value for name, value in (launch.scalars | launch.constants).items() if type(value) is int}
