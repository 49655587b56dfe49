"""Sharing a process with Triton's stock interpreter, as under TRITON_INTERPRET=1.

That interpreter replaces members of `triton.language` during a launch, and leaves some replaced afterwards.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

_ABSENT = object()
_PATCHED = (tl, tl.core, tl.math, tl.tensor, tl.dtype, tl.core.tensor_descriptor_base)
_Change = tuple[Any, str, Any]


class Pristine:
    """`triton.language` as it was imported. Make this before any launch."""

    def __init__(self) -> None:
        self._members = [(owner, dict(vars(owner))) for owner in _PATCHED]

    @contextmanager
    def restored(self) -> Iterator[None]:
        changes: list[_Change] = []
        for owner, members in self._members:
            now = vars(owner)
            changes += [(owner, name, was) for name, was in members.items() if now.get(name, _ABSENT) is not was]
            if isinstance(owner, type):  # What a module gains is its submodules, and those must stay.
                changes += [(owner, name, _ABSENT) for name in now.keys() - members.keys()]
        with _changed(changes):
            yield


@contextmanager
def calls_routed_to(call: Callable[..., Any]) -> Iterator[None]:
    """A kernel's calls of other jit functions, `tl.sum` among them, go to `call` and not to the stock interpreter."""
    with _changed([(InterpretedFunction, "__call__", lambda callee, /, *args, **kw: call(callee, *args, **kw))]):
        yield


def compilable(function: Any) -> Any:
    """What `triton.jit` would have made without TRITON_INTERPRET."""
    return JITFunction(function.fn, **function.kwargs) if isinstance(function, InterpretedFunction) else function


@contextmanager
def _changed(changes: list[_Change]) -> Iterator[None]:
    def apply(each: list[_Change]) -> None:
        for owner, name, value in each:
            if value is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, value)

    undo = [(owner, name, vars(owner).get(name, _ABSENT)) for owner, name, _ in changes]
    apply(changes)
    try:
        yield
    finally:
        apply(undo)
