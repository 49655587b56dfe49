"""Triton's real compiler, for any architecture, with no GPU."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal
from unittest.mock import patch

from triton._C.libtriton import ir, nvidia
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.cache import triton_key
from triton.runtime.errors import OutOfResources, PTXASError

from aegis.observations import Site, Symptom
from aegis_sandbox.adapter.sites import definition_of, kernel_site, line_site

# The front end finds type errors in milliseconds; shared memory is known at "llir"; "cubin" runs ptxas.
Depth = Literal["source", "ttir", "ttgir", "llir", "cubin"]
WARP_THREADS = 32
DESCRIPTORS_IN_HARDWARE = 90
_LOCATION = re.compile(r"^\s*\.loc\s.*", re.M)


@dataclass(frozen=True)
class Specialisation:
    """A kernel with its argument types, constants and launch options fixed."""

    function: Any
    signature: dict[str, Any]
    constants: dict[tuple[int, ...], Any]
    attributes: dict[tuple[int, ...], Any]
    options: Any

    @cached_property
    def site(self) -> Site:
        return kernel_site(definition_of(self.function))


@dataclass(frozen=True)
class Product:
    shared_bytes: int = 0


class CompileFailure(Exception):
    def __init__(self, kernel: Specialisation, error: Exception) -> None:
        self.symptom = describe(kernel, error)
        self.droppable = is_droppable(error)


@cache
def backend_for(capability: int) -> Any:
    return make_backend(GPUTarget("cuda", capability, WARP_THREADS))


def prime() -> None:
    """Triton hashes all of itself before a process's first launch on a GPU, which takes a second."""
    triton_key()


def build(kernel: Specialisation, capability: int, depth: Depth) -> Product:
    """Runs the stages of `triton.compile` by hand. Its cache key alone takes a second to compute."""
    return Product(lower(kernel, capability, depth)[1].get("shared", 0))


def ttir_of(kernel: Specialisation, capability: int) -> str:
    return str(lower(kernel, capability, "ttir")[0].str())


def ttgir_of(kernel: Specialisation, capability: int) -> str:
    return str(lower(kernel, capability, "ttgir")[0].str())


def assemble(ptx: str, kernel: Specialisation, capability: int) -> bytes:
    return bytes(backend_for(capability).make_cubin(ptx, {}, kernel.options, capability))


def lower(kernel: Specialisation, capability: int, depth: Depth) -> tuple[Any, dict[str, Any], str]:
    backend, options = backend_for(capability), kernel.options
    source = ASTSource(kernel.function, kernel.signature, kernel.constants, kernel.attributes)
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, source.language)
    metadata: dict[str, Any] = {"target": backend.target, **options.__dict__}
    ptx = ""
    try:
        codegen = backend.get_codegen_implementation(options)
        module = source.make_ir(backend.target, options, codegen, backend.get_module_map(), context)
        module.context = context  # It must outlive the module.
        for name, stage in stages.items() if depth != "source" else ():
            if name == depth == "llir":
                return module, {"shared": _shared_bytes(stage, module, metadata)}, ptx
            module = stage(module, metadata)
            if name == "ptx":
                ptx = module = _with_plain_file_names(module)
            if name == "ttgir" and depth == "cubin":
                metadata["ttgir"] = module.str()
            if name == depth:
                break
    except (MemoryError, OSError):
        raise  # The machine's failure, not the kernel's.
    except Exception as error:
        raise CompileFailure(kernel, error) from None
    return module, metadata, ptx


def _with_plain_file_names(ptx: str) -> str:
    """A comment on each location names the source file, and ptxas takes nothing but ASCII."""
    return ptx if ptx.isascii() else _LOCATION.sub(lambda line: line[0].encode("ascii", "replace").decode(), ptx)


class _Allocated(Exception):
    """Carries the passes that come before the lowering to LLVM."""


def _shared_bytes(make_llir: Any, module: Any, metadata: dict[str, Any]) -> int:
    """Shared memory is laid out before the lowering to LLVM, which takes most of the time, so the stage stops there."""

    def stop(passes: Any, *_: Any) -> None:
        raise _Allocated(passes)

    try:
        with patch.object(nvidia.passes.ttgpuir, "add_to_llvmir", stop):
            make_llir(module, metadata)
    except _Allocated as stopped:
        stopped.args[0].run(module, "make_llir")
        return int(module.get_int_attr("ttg.shared"))
    return int(metadata["shared"])


def is_droppable(error: Exception) -> bool:
    """Whether an autotuner passes over a config that fails so."""
    return isinstance(error, OutOfResources | CompileTimeAssertionFailure | PTXASError)


def describe(kernel: Specialisation, error: Exception) -> Symptom:
    site, root = kernel.site, error
    if isinstance(error, CompilationError) and hasattr(error.node, "lineno"):
        site = line_site(definition_of(kernel.function).path, site.function, site.line + error.node.lineno - 1)
    while isinstance(root, CompilationError) and not root.error_message and isinstance(root.__cause__, Exception):
        root = root.__cause__
    reason = " ".join(str(getattr(root, "error_message", None) or root).split())[:400] or type(root).__name__
    message = f"the kernel does not compile: {reason}"
    return Symptom(kind="crash", mechanism="compile-error", site=site, message=message, kernel=kernel.site.function)
