"""Catches calls into compiled CUDA code: Python extensions, `torch.ops` libraries and ctypes."""

import ctypes
import re
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import torch

from aegis_sandbox.adapter.modes import BUILT_IN_NAMESPACES
from aegis_sandbox.monitor.signals import NeedsGpu

# Takes the function's name, its arguments, and what would call it.
Launcher = Callable[[str, Sequence[Any], Callable[[], Any]], Any]

_NOT_THE_USERS = re.compile(r"-packages/(torch|triton|nvidia|cuda)/|^/usr/local/(cuda|nvidia)|/libcuda")
_PYTHON_BODIES = ("", "CPU", "CUDA", "CompositeExplicitAutograd", "CompositeImplicitAutograd")


def refuse(name: str, *_: object, **__: object) -> NoReturn:
    raise NeedsGpu(f"`{name}` is part of a CUDA extension, which only a GPU can run")


def watch(launch: Launcher) -> None:
    """Routes the calls of whatever CUDA code this process loads from now on to `launch`."""
    execute, open_library = ExtensionFileLoader.exec_module, ctypes.CDLL.__init__
    symbol = ctypes.CDLL.__getitem__

    def exec_module(loader: ExtensionFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if holds_device_code(loader.path):
            _watch_module(module, launch)
            _watch_operators(launch)

    def init(library: ctypes.CDLL, *args: Any, **kwargs: Any) -> None:
        open_library(library, *args, **kwargs)
        if holds_device_code(str(library._name)):
            _watch_operators(launch)

    def getitem(library: ctypes.CDLL, name: str) -> Any:
        found = symbol(library, name)
        return _Watched(found, name, launch) if holds_device_code(str(library._name)) else found

    setattr(ExtensionFileLoader, "exec_module", exec_module)  # noqa: B010
    setattr(ctypes.CDLL, "__init__", init)  # noqa: B010
    setattr(ctypes.CDLL, "__getitem__", getitem)  # noqa: B010


@cache
def holds_device_code(path: str) -> bool:
    """Whether this is a 64-bit ELF file, of the user's, with the section in which nvcc keeps kernels."""
    if _NOT_THE_USERS.search(path):
        return False
    try:
        with Path(path).open("rb") as file:
            table, entry_bytes, names = struct.unpack("<40xQ10xH2xH", file.read(64))
            file.seek(table + names * entry_bytes)
            start, size = struct.unpack("<24xQQ", file.read(40))
            file.seek(start)
            return b".nv_fatbin\0" in file.read(min(size, 2**20))
    except (OSError, ValueError, struct.error):
        return False


class _Watched:
    """Stands for a compiled function. ctypes users set `argtypes` on theirs."""

    def __init__(self, function: Any, name: str, launch: Launcher) -> None:
        vars(self).update(_function=function, _name=name, _launch=launch)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._launch(self._name, [*args, *kwargs.values()], partial(self._function, *args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._function, name, value)

    def __deepcopy__(self, _: object) -> "_Watched":
        return self


def _watch_module(module: ModuleType, launch: Launcher) -> None:
    for name, member in list(vars(module).items()):
        if isinstance(member, ModuleType) and member.__name__.startswith(f"{module.__name__}."):
            _watch_module(member, launch)
        elif callable(member) and not isinstance(member, type):
            setattr(module, name, _Watched(member, name, launch))


@cache
def _watch_operators(launch: Launcher) -> None:
    def patch(kind: Any, name_of: Callable[[Any], str]) -> None:
        usual = kind.__call__

        def call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
            go = partial(usual, operator, *args, **kwargs)
            return launch(name, [*args, *kwargs.values()], go) if _is_compiled(name := name_of(operator)) else go()

        kind.__call__ = call

    patch(torch._ops.OpOverloadPacket, lambda packet: packet._qualified_op_name)
    patch(torch._ops.OpOverload, lambda overload: overload._schema.name)


def _is_compiled(operator: str) -> bool:
    namespace, _, name = operator.partition("::")
    if namespace in BUILT_IN_NAMESPACES:
        return False
    registered = (entry.split("/") for entry in torch.library._impls if entry.startswith(f"{namespace}/{name}"))
    return not any(overload.partition(".")[0] == name and key in _PYTHON_BODIES for _, overload, key in registered)
