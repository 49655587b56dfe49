"""The host code around a launch: what it passes, and where those values were made."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from aegis.observations import Launch, TensorFacts
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.modules import Module, Project, argument, assigned_in, names_in, parameters
from aegis_rewriting.reading.phrases import tight

MAX_ALIASES = 8
FILLED_WITH = ("empty", "zeros", "ones", "full")
_FACTORIES = [form.format(word) for word in FILLED_WITH for form in ("{}", "{}_like", "new_{}")]
_VIEWS = "view view_as reshape flatten squeeze unsqueeze transpose permute t T mT narrow contiguous data".split()


@dataclass(frozen=True)
class Host:
    """One `kernel[grid](...)` in the source."""

    module: Module
    call: ast.Call
    grid: ast.expr
    kernel: ast.FunctionDef
    tensors: Mapping[str, TensorFacts] = field(default_factory=dict, compare=False)  # of one launch, if any ran

    @classmethod
    def of(cls, project: Project, launch: Launch, kernel: ast.FunctionDef) -> "Host | None":
        module = project.module(launch.caller.file) if launch.caller else None
        call = module.at(launch.caller, ast.Call) if module and launch.caller else None
        if not (module and call):
            return None
        launcher = named.value if (named := flow.definition(module, call.func)) else call.func
        return (
            cls(module, call, launcher.slice, kernel, launch.tensors) if isinstance(launcher, ast.Subscript) else None
        )

    @property
    def function(self) -> ast.FunctionDef | None:
        return self.module.around(self.call, ast.FunctionDef)

    def passed(self, parameter: str) -> ast.expr | None:
        return self._positional().get(parameter) or argument(self.call, parameter) or self._from_dictionary(parameter)

    def _positional(self) -> dict[str, ast.expr]:
        """Up to the first `*items` whose length is not known."""
        names = parameters(self.kernel)
        passed: dict[str, ast.expr] = {}
        for given in self.call.args:
            items = self._unpacked(given.value, passed) if isinstance(given, ast.Starred) else [given]
            if items is None:
                break
            passed.update(zip(names[len(passed) :], items, strict=False))
        return passed

    def _unpacked(self, whole: ast.expr, passed: Mapping[str, ast.expr]) -> list[ast.expr] | None:
        """A tuple's items; or the strides or sizes of a tensor that is passed too, which tells how many."""
        ranks = {ast.unparse(passed[name]): len(facts.shape) for name, facts in self.tensors.items() if name in passed}
        items: list[ast.expr]
        match self.resolved(whole):
            case ast.Tuple(elts) | ast.List(elts):
                return elts
            case ast.Call(ast.Attribute(tensor, "stride" | "size") as method, []) if ast.unparse(tensor) in ranks:
                items = [ast.Call(method, [ast.Constant(at)], []) for at in range(ranks[ast.unparse(tensor)])]
            case ast.Attribute(tensor, "shape") as shape if ast.unparse(tensor) in ranks:
                items = [ast.Subscript(shape, ast.Constant(at), ast.Load()) for at in range(ranks[ast.unparse(tensor)])]
            case _:
                return None
        return [ast.copy_location(item, whole) for item in items]

    def _from_dictionary(self, parameter: str) -> ast.expr | None:
        """What `**options` passes."""
        for options in (self.resolved(keyword.value) for keyword in self.call.keywords if keyword.arg is None):
            if isinstance(options, ast.Call) and (value := argument(options, parameter)):
                return value
            entries = zip(options.keys, options.values, strict=True) if isinstance(options, ast.Dict) else ()
            for key, value in entries:
                if isinstance(key, ast.Constant) and key.value == parameter:
                    return value
        return None

    def assignments(self) -> Iterator[tuple[ast.expr, ast.expr]]:
        """The targets and values assigned before the launch, nearest first."""
        assigns = [node for node in ast.walk(self.function or self.call) if isinstance(node, ast.Assign)]
        for assign in sorted(assigns, key=lambda assign: -assign.lineno):
            target, value = assign.targets[0], assign.value
            if assign.lineno > self.call.lineno:
                continue
            if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                yield from zip(target.elts, value.elts, strict=False)
            else:
                yield target, value

    def resolved(self, node: ast.expr) -> ast.expr:
        """What a name was last set to, or else the expression itself."""
        values = (value for target, value in self.assignments() if ast.unparse(target) == ast.unparse(node))
        return next(values, node) if isinstance(node, ast.Name) else node

    def origin(self, node: ast.expr) -> ast.expr:
        """The expression that sets a value, through local and global names. A name, if no one expression does."""
        local = {*assigned_in(self.function), *parameters(self.function)} if self.function else set()
        for _ in range(MAX_ALIASES):
            match node:
                case ast.Name() if binding := flow.definition(self.module, node):
                    if binding.is_unpacked:
                        break
                    node = binding.value
                case ast.Name(id=name) if name not in local:
                    node = self.module.constant(node)
                case ast.Call(args=[inner]) if self.module.called(node) == "constexpr":
                    node = inner
        return node

    def ancestry(self, node: ast.expr) -> list[ast.expr]:
        """The expression, and every assigned value that goes into it."""
        found, names = [node], set(names_in(node))
        for target, value in self.assignments():
            if names.intersection(names_in(target)):
                found.append(value)
                names.update(names_in(value))
        return found

    def storage(self, parameter: str) -> ast.expr | str | None:
        """What made the memory that is passed, followed back through names and views; or else the name it came by."""
        node = self.passed(parameter)
        while True:  # Every turn moves up the function, or into an expression.
            match node:
                case ast.Name(id=name):
                    made = flow.reaching(self.module, node)
                    if not (earlier := [b.value for b in made if b.statement.lineno < node.lineno]):
                        return name
                    node = earlier[0]
                case ast.Call(ast.Attribute(inner, view)) | ast.Attribute(inner, view) if view in _VIEWS:
                    node = inner
                case ast.Subscript(inner) | ast.IfExp(body=inner):
                    node = inner
                case _:
                    return node

    def allocation(self, parameter: str) -> ast.Call | None:
        made = self.storage(parameter)
        return made if isinstance(made, ast.Call) and self.module.called(made) in _FACTORIES else None

    def is_first_use(self, parameter: str) -> bool:
        """Whether nothing can have touched what is passed between its allocation and this launch."""
        passed, made = self.passed(parameter), self.allocation(parameter)
        if not (isinstance(passed, ast.Name) and made and self.function):
            return False
        between = (n for n in flow.reads(self.function, passed.id) if made.lineno < n.lineno < self.call.lineno)
        return not any(between) and flow.loop_around(self.module, self.call) is flow.loop_around(self.module, made)

    def grid_tuple(self) -> tuple[ast.Tuple | ast.List, str | None] | None:
        """The grid's axes, and the name of the launch's arguments if a function computes them."""
        grid, meta = self.resolved(self.grid), None
        if isinstance(grid, ast.Call) and (helper := self.module.function(ast.unparse(grid.func))):
            grid = getattr(helper.body[-1], "value", None) or grid
        if isinstance(maker := grid, ast.Lambda):
            grid, meta = maker.body, next((arg.arg for arg in maker.args.args), None)
        inner = (node for node in ast.walk(self.function or self.call) if isinstance(node, ast.FunctionDef))
        for function in (*inner, *filter(None, [self.module.function(ast.unparse(grid))])):
            if function.name == ast.unparse(grid) and isinstance(last := function.body[-1], ast.Return):
                grid, meta = last.value or grid, next(iter(parameters(function)), None)
        return (grid, meta) if isinstance(grid, ast.Tuple | ast.List) else None

    def size_of(self, tensor: ast.expr, dimension: int | None, rank: int) -> str:
        """A dimension of a tensor, or its number of elements, by the name that the host has for it if any."""
        name = tight(ast.unparse(tensor))
        spellings = [f"{name}.numel()"]
        if dimension is not None:
            spellings = [
                f"{name}.{form}" for d in (dimension, dimension - rank) for form in (f"shape[{d}]", f"size({d})")
            ]
        for target, value in self.assignments():
            if isinstance(target, ast.Name) and ast.unparse(value) in spellings:
                return target.id
            whole = ast.unparse(value) in (f"{name}.shape", f"{name}.size()")
            if whole and dimension is not None and isinstance(target, ast.Tuple) and len(target.elts) == rank:
                unpacked = ast.unparse(target.elts[dimension])
                return unpacked if unpacked.isidentifier() and unpacked != "_" else spellings[0]
        return spellings[0]
