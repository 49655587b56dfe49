"""Two consecutive elementwise launches become one, and what passes between them stays in registers."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from aegis_evolver.moves.parent import Change, Parent
from aegis_rewriting import edits
from aegis_rewriting.copying import Names, code_of, copied
from aegis_rewriting.edits import Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.maps import Map, is_described_only
from aegis_rewriting.reading.modules import Placed, argument, assigned_in, names_in, parameters
from aegis_rewriting.reading.phrases import is_pure, tight


def propose(parent: Parent) -> Iterator[Change]:
    maps = list(filter(None, (Map.of(kernel, host) for kernel in parent.kernels for host in kernel.hosts)))
    for first, second in permutations(maps, 2):
        if first.leads_to(second):
            yield parent.changed("kernel", Fusion(first, second).edit())


@dataclass
class Fusion:
    first: Map
    second: Map

    def __post_init__(self) -> None:
        self._module, self._names = self.first.host.module, Names(self.first.function)
        self._passed = dict(self.first.passed)  # for each parameter of the fused kernel
        self._renamed = {self.second.block: self.first.block, self.second.length: self.first.length}
        known = {text: name for name, text in self.first.passed.items() if self.first.is_runtime(name)}
        for name, text in self.second.passed.items():
            if name not in self._renamed:
                self._renamed[name] = (self.second.is_runtime(name) and known.get(text)) or self._names(name, "second")
                self._passed.setdefault(self._renamed[name], text)
        self._handed = {text: self._names(f"{text}_values") for text in self.first.stored if text in self.second.loaded}

    def edit(self) -> Repair:
        first, second, module = self.first, self.second, self._module
        taken, name = names_in(module.tree), f"{first.function.name.removesuffix('_kernel')}_{second.function.name}"
        while name in taken or module.function(name):
            name += "_"
        body = [*self._first_lines(), *self._second_lines()]
        constants = {n for n in first.passed if not first.is_runtime(n)}
        constants |= {self._renamed[n] for n in second.passed if not second.is_runtime(n)}
        plain = [n for n in self._passed if n not in constants]
        fixed = [n for n in self._passed if n in constants]
        signature = ", ".join([*plain, *(f"{n}: {module.spell('constexpr')}" for n in fixed)])
        margin = module.margin(first.function.body[0])
        head = [f"@{module.code(first.function.decorator_list[0])}", f"def {name}({signature}):"]
        definition = "\n".join([*head, *(margin + line.replace(module.newline, "\n") for line in body), "\n\n"])
        options = [module.code(k) for k in first.host.call.keywords if k.arg not in parameters(first.function)]
        given = [*(self._passed[n] for n in plain), *(f"{n}={self._passed[n]}" for n in fixed), *options]
        top = next(node for node in module.tree.body if node in module.ancestors(first.host.call))
        return edits.repair(
            module,
            f"Fused `{first.function.name}` and `{second.function.name}` into one launch.",
            edits.define_before(module, top, definition),
            edits.remove(module, module.statement(first.host.call)),
            edits.replace(module, second.host.call, f"{name}[{module.code(first.host.grid)}]({', '.join(given)})"),
        )

    def _first_lines(self) -> Iterator[str]:
        """A value is rounded as its store rounded it, so that the results are the same to the bit."""
        module, stores = self._module, {access.call: text for text, access in self.first.stored.items()}
        for statement in code_of(self.first.function):
            call = getattr(statement, "value", None)
            if not isinstance(call, ast.Call) or (tensor := stores.get(call)) not in self._handed:
                yield module.code(statement)
                continue
            name, value = self._handed[tensor], argument(call, "value", 1) or call
            pointer = self.first.kernel.tensor_of(self.first.stored[tensor])
            yield f"{name} = {tight(module.code(value))}.to({pointer}.dtype.element_ty)"
            if self._is_needed(tensor):
                yield copied(module, statement, dict[Placed, str]({value: name}).get)

    def _second_lines(self) -> Iterator[str]:
        """Without the offsets and masks that the first has already worked out."""
        module, function = self._module, self.second.function
        made = {module.code(b.value): b.name for b in _set_once(self.first.function)}
        once = {binding.statement: binding for binding in _set_once(function)}
        for statement in code_of(function):
            binding = once.get(statement)
            if binding and is_pure(binding.value, self.second.kernel.trace.scopes[statement]):
                same = made.get(copied(module, binding.value, self._in_second))
                if same and set(names_in(binding.value)) & assigned_in(function) <= {b.name for b in once.values()}:
                    self._renamed[binding.name] = same
                    continue
            yield copied(module, statement, self._in_second)

    def _in_second(self, node: Placed) -> str | None:
        if isinstance(node, ast.Name):
            local = node.id in assigned_in(self.second.function)
            return self._renamed.get(node.id) or (self._names(node.id, "second") if local else None)
        loads = self.second.loaded
        return next((name for text, name in self._handed.items() if any(a.call is node for a in loads[text])), None)

    def _is_needed(self, tensor: str) -> bool:
        """Whether anything but the second launch could see what the first stored."""
        if tensor in self.second.stored:
            return False
        host, launches = self.first.host, {self.first.host.call, self.second.host.call}
        given = next(name for name, text in self.first.passed.items() if text == tensor)
        if (
            not (host.function and (made := host.allocation(given)))
            or host.origin(host.passed(given) or made) is not made
        ):
            return True
        uses = (use for use in flow.reads(host.function, tensor) if not launches & set(self._module.ancestors(use)))
        aliased = any(b.value is made and b.name != tensor for b in flow.bindings(host.function))
        return aliased or not all(is_described_only(self._module, use) for use in uses)


def _set_once(function: ast.FunctionDef) -> list[flow.Binding]:
    every = flow.bindings(function)
    alone = (b for b in every if sum(other.statement is b.statement for other in every) == 1)
    return [binding for binding in alone if sum(other.name == binding.name for other in every) == 1]
