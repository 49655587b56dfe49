"""What a rewritten kernel calls. Each method does what the compiler's code generator does for one construct.

Compile-time values are plain Python here, and become `tl.constexpr` only on their way into a builtin.
"""

import inspect
import operator
from collections.abc import Callable, Hashable, Mapping
from functools import partial, reduce
from types import MethodType, ModuleType
from typing import Any

import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime.jit import JITFunction

from aegis.observations import Site
from aegis_sandbox.adapter.interpreter import folds
from aegis_sandbox.adapter.interpreter.builder import Builder
from aegis_sandbox.adapter.interpreter.loops import Condition, Loop, Side, Spin, StaticLoop
from aegis_sandbox.adapter.interpreter.rewrite import OPERATORS, PREFIX, rewrite
from aegis_sandbox.adapter.interpreter.tape import Recorder, Replay, type_key
from aegis_sandbox.adapter.interpreter.values import trace_of, unsigned
from aegis_sandbox.adapter.sites import definition_of

Tensor = tl.tensor
MAX_TAPES = 20_000
_HELPERS = "binary unary logic call attribute subscript materialise branch choose loop spin"
_REFLECTED = {name: f"__r{name[2:]}" for name in OPERATORS.values()}
_SIMPLE = frozenset({int, bool, str, type(None), tl.dtype})
_BUILTINS = {"min": tl.core.builtin_min, "max": tl.core.builtin_max, "print": tl.device_print}


def plain(value: Any) -> Any:
    if type(value) in _SIMPLE:
        return value
    if isinstance(value, tl.constexpr):
        return plain(value.value)
    if isinstance(value, tl.tuple | list) or type(value) is tuple:
        return tuple(map(plain, value))
    return value


def _for_builtin(value: Any) -> Any:
    if isinstance(value, tuple):
        return tl.tuple([_for_builtin(item) for item in value])
    if isinstance(value, slice):
        return tl.core.slice(value.start, value.stop, value.step)
    return tl.constexpr(value) if isinstance(value, int | float | str | None) else value


def _key(value: Any, handles: list[Any]) -> Hashable:
    """Stands for all that a builtin can see of a value, and collects the handles, which it cannot."""
    kind: Any = type(value)
    if kind is Tensor:
        handles.append(value.handle)
        return type_key(value)
    if kind in _SIMPLE:
        return kind, value
    if isinstance(value, tuple):
        return (kind, *[_key(item, handles) for item in value])
    if kind is float or kind is slice or kind is tl.pointer_type or kind is tl.block_type:
        return kind, repr(value)  # -0.0 equals 0.0, NaN equals nothing, and the others have no hash
    if isinstance(value, tl.core.base_value):
        return _key(value.value, handles) if kind is tl.constexpr else None
    return kind, value


def _on_plain_values(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: plain(function(*plain(args), **{k: plain(v) for k, v in kwargs.items()}))


def _static_assert(cond: Any, msg: str = "") -> None:
    if not cond:
        raise AssertionError(msg)


class Language:
    def __init__(self, builder: Builder, module_map: Mapping[str, ModuleType]) -> None:
        self.builder = builder
        self.decisions: set[tuple[str, int, bool]] = set()  # the compile-time branches of the launch in hand
        self._module_map = module_map
        self._tapes: dict[Hashable, Replay] = {}
        self._callees: dict[int, tuple[Any, Callable[..., Any]]] = {}
        invoke = partial(self.call, None, True)
        special: list[tuple[Any, Callable[..., Any]]] = [
            (tl.reduce, partial(folds.reduce, builder, invoke)),
            (tl.associative_scan, partial(folds.scan, builder, invoke)),
            (tl.core._reduce_with_indices, partial(folds.reduce_with_indices, builder, invoke)),
            (tl.static_assert, _static_assert),
            (tl.static_print, lambda *_, **__: None),
            *((hint, lambda input, values: input) for hint in (tl.multiple_of, tl.max_contiguous, tl.max_constancy)),
        ]
        for builtin, stand_in in special:
            for form in (builtin, getattr(Tensor, builtin.__name__, builtin)):
                self._callees[id(form)] = form, _on_plain_values(stand_in)

    def call(self, site: Site | None, used: bool, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if site:
            memory = self.builder.memory
            memory.site, memory.result_used = site, used
        if type(function) is MethodType:
            function, args = function.__func__, (function.__self__, *args)
        known = self._callees.get(id(function))
        if known is None:
            known = self._callees[id(function)] = function, self._resolve(plain(function))
        return known[1](*args, **kwargs)

    def binary(self, site: Site | None, name: str, left: Any, right: Any) -> Any:
        if site:
            self.builder.memory.site = site
        if type(left) is not Tensor:
            if type(right) is not Tensor:
                return getattr(operator, name)(plain(left), plain(right))
            name, left, right = _REFLECTED[name], right, left
        method = getattr(Tensor, name)
        # Most of a kernel is this, so the key that `_builtin` would build is spelt out.
        handles = [left.handle]
        if tape := self._tapes.get((method, type_key(left), _key(right, handles))):
            return tape(handles)
        return self._builtin(method, left, right)

    def unary(self, name: str, operand: Any) -> Any:
        if type(operand) is Tensor:
            return self._builtin(getattr(Tensor, name), operand)
        return getattr(operator, name)(plain(operand))

    def logic(self, conjunction: bool, *operands: Callable[[], Any]) -> Any:
        """`and` and `or` short-circuit on constants only. Between tensors they work lane by lane."""
        tensors = []
        for operand in operands:
            value = plain(operand())
            if type(value) is Tensor:
                tensors.append(value)
            elif bool(value) != conjunction:
                return value
        method = Tensor.logical_and if conjunction else Tensor.logical_or
        return reduce(partial(self._builtin, method), tensors) if tensors else value

    def attribute(self, owner: Any, name: str) -> Any:
        if type(owner) is ModuleType:
            return getattr(self._module_map.get(owner.__name__, owner), name)
        if type(owner) is Tensor and name == "T":
            return self._builtin(tl.permute, owner, (1, 0))
        owner = plain(owner)
        if name == "value" and not hasattr(owner, name):
            return owner
        found = getattr(owner, name)
        if isinstance(found, JITFunction) and isinstance(owner, tl.core.base_value):
            return MethodType(found, owner)
        return plain(found)

    def subscript(self, owner: Any, index: Any) -> Any:
        if type(owner) is Tensor:
            return self._builtin(Tensor.__getitem__, owner, index)
        return plain(owner)[plain(index)]

    def materialise(self, value: Any) -> Any:
        """A number becomes a tensor when it is assigned or returned, and from then on it can wrap."""
        if type(value) is Tensor:
            return value
        value = plain(value)
        if isinstance(value, tuple):
            items = [self.materialise(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        return self._builtin(tl.core.to_tensor, value) if isinstance(value, int | float) else value

    def branch(self, site: Site | None, condition: Any, *, may_turn: bool = True) -> bool:
        if type(condition) is tl.condition:
            condition = condition.condition
        if type(condition) is not Tensor:
            taken = bool(plain(condition))
            if site:
                self.decisions.add((site.function, site.line, taken))
            return taken
        if condition.handle.data.size > 1:
            raise folds.Divergent
        truth = self._builtin(Tensor.to, condition, tl.int1)
        return bool(self._scalar(truth)) != (may_turn and self._turns(site, truth))

    def choose(self, site: Site | None, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        value = then() if self.branch(site, condition) else otherwise()
        return self.materialise(value) if type(condition) is Tensor else value

    def loop(self, site: Site | None, kind: Any, /, *args: Any, **kwargs: Any) -> Loop | StaticLoop:
        named = dict(zip(("arg1", "arg2", "step"), args, strict=False)) | kwargs
        first, second, step = (plain(named.get(name)) for name in ("arg1", "arg2", "step"))
        bounds = [*((0, first) if second is None else (first, second)), 1 if step is None else step]
        if kind is tl.static_range:
            return StaticLoop(range(*bounds))
        tensors = [self.materialise(bound) for bound in bounds]
        template = reduce(partial(self.binary, None, "__or__"), tensors)  # has the promoted type of all three
        start, stop, stride = map(self._scalar, tensors)
        if stride < 0 and type(step) is Tensor:
            stop = start  # Only a constant step counts down: otherwise the test is `start < stop`.
        memory = self.builder.memory
        if self._turns(site, template):
            return Loop.at_any_trip(memory, site or memory.site, start, template)
        return Loop(memory, site or memory.site, range(start, stop, stride), template)

    def spin(
        self, site: Site | None, condition: Callable[[], Any], sides: Callable[[], Any], exact: bool, steered_by: str
    ) -> Spin:
        def measured() -> list[Side]:
            bounds = self.materialise(sides())
            if not all(bound.dtype.is_int() for bound in bounds):
                return []
            bounds = [self._as_compared(*pair) for pair in zip(bounds, reversed(bounds), strict=True)]
            return [Side(self._scalar(b), b.dtype.get_int_min_value(), b.dtype.get_int_max_value()) for b in bounds]

        def holds(first: bool) -> bool:
            return self.branch(site, condition(), may_turn=first)  # To turn at every test might never end.

        memory = self.builder.memory
        return Spin(memory, site or memory.site, Condition(holds, measured, exact, steered_by))

    def _as_compared(self, side: Any, other: Any) -> Any:
        """As in C, a comparison with an unsigned integer is unsigned, unless the signed side is wider."""
        mine, theirs = side.dtype, other.dtype
        converted = mine.is_int_signed() and theirs.is_int_unsigned() and mine.int_bitwidth <= theirs.int_bitwidth
        return self._builtin(Tensor.to, side, theirs) if converted else side

    def _turns(self, site: Site | None, tensor: Any) -> bool:
        return site is not None and trace_of(tensor.handle).guessed and self.builder.memory.turns_at(site)

    def _scalar(self, tensor: Any) -> int:
        """A value that steers the program."""
        if trace_of(tensor.handle).guessed:
            self.builder.memory.guessing = True
        data = tensor.handle.data
        return int((unsigned(data) if tensor.dtype.is_int_unsigned() else data).item())

    def _resolve(self, function: Any) -> Callable[..., Any]:
        if module := self._module_map.get(getattr(function, "__module__", "")):
            function = getattr(module, function.__name__)
        if isinstance(function, JITFunction):
            return self._translate(function)
        if tl.core.is_builtin(function) and "_semantic" in inspect.signature(function).parameters:
            return partial(self._builtin, function)
        return _on_plain_values(function)

    def _translate(self, function: Any) -> Callable[..., Any]:
        rewritten = rewrite(definition_of(function), library=function.__module__.startswith("triton.language"))
        helpers = {name: getattr(self, name) for name in _HELPERS.split()}
        helpers |= {"plain": plain, "slice": slice, "locals": locals}
        scope = _BUILTINS | function.get_capture_scope() | rewritten.constants
        scope |= {PREFIX + name: helper for name, helper in helpers.items()}
        exec(rewritten.code, scope)
        translated: Callable[..., Any] = scope[PREFIX + "function"]
        translated.__defaults__ = plain(function.fn.__defaults__)
        return translated

    def _builtin(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        handles: list[Any] = []
        key = (function, *kwargs, *[_key(value, handles) for value in (*args, *kwargs.values())])
        if tape := self._tapes.get(key):
            return tape(handles)
        recorder = Recorder(self.builder)
        operands = [_for_builtin(recorder.adopt(plain(value))) for value in args]
        options = {name: _for_builtin(recorder.adopt(plain(value))) for name, value in kwargs.items()}
        result = plain(function(*operands, **options, _semantic=TritonSemantic(recorder)))
        if None not in key and len(self._tapes) < MAX_TAPES and (tape := recorder.replay(result)):
            self._tapes[key] = tape
        return result
