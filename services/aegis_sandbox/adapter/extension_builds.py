"""`torch.utils.cpp_extension`: without a GPU no CUDA is built, and with one it is built once for all workers."""

import inspect
import shutil
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from aegis.locks import exclusive
from aegis_sandbox.adapter.extensions import refuse
from aegis_sandbox.adapter.sites import SOURCE_FOLDER

_MODULE = "torch.utils.cpp_extension"
# Takes the arguments of torch's own `_jit_compile` by name, and that function.
Build = Callable[[dict[str, Any], Callable[..., Any]], Any]


def skip_builds() -> None:
    def build(given: dict[str, Any], usual: Callable[..., Any]) -> Any:
        if not (given["with_cuda"] or any(str(source).endswith((".cu", ".cuh")) for source in given["sources"])):
            return usual(**given)
        _invent_operators()
        return _Unbuilt(given["name"])

    sys.meta_path.insert(0, _OnImport(build))


def share_builds(scratch: Path) -> None:
    """A build takes a minute, and each trap costs a worker."""

    def shared(path: Any) -> str:
        # Each worker has its own copy of the sources, and ninja would build again for each new path.
        folder = next(entry for entry in sys.path if entry.endswith(SOURCE_FOLDER))
        _, found, rest = str(Path(folder, path)).rpartition(f"/{SOURCE_FOLDER}")
        copy = scratch / "extension-sources"
        if found and not copy.exists():
            shutil.copytree(folder, copy)
        return f"{copy}{rest}" if found else str(path)

    def build(given: dict[str, Any], usual: Callable[..., Any]) -> Any:
        with exclusive(scratch / "extension.lock", wait=True):
            Path(given["build_directory"], "lock").unlink(missing_ok=True)  # A stopped worker leaves torch's behind.
            paths = {name: list(map(shared, given[name] or ())) for name in ("sources", "extra_include_paths")}
            return usual(**given | paths)

    sys.meta_path.insert(0, _OnImport(build))


class _Unbuilt(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return partial(refuse, name)

    def __deepcopy__(self, _: object) -> "_Unbuilt":
        return self


def _invent_operators() -> None:
    """Nobody knows which operators an unbuilt library would have registered."""
    usual = torch._ops._OpNamespace.__getattr__

    def operator(namespace: Any, name: str) -> Any:
        try:
            return usual(namespace, name)
        except AttributeError:
            if name.startswith("__") or namespace.name in ("aten", "prim", "prims"):
                raise
        packet: Any = partial(refuse, f"{namespace.name}::{name}")
        packet.default = packet
        return packet

    setattr(torch._ops._OpNamespace, "__getattr__", operator)  # noqa: B010


class _OnImport:
    """The module takes a second to import, so it is changed only if the target does."""

    def __init__(self, build: Build) -> None:
        self._build = build

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec and spec.loader:
            setattr(spec.loader, "exec_module", partial(self._execute, spec.loader.exec_module))  # noqa: B010
        return spec

    def _execute(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        usual = module._jit_compile
        bind = inspect.signature(usual).bind
        vars(module)["_jit_compile"] = lambda *args, **kwargs: self._build(bind(*args, **kwargs).arguments, usual)
