"""Runs launches on the interpreter, and asks the real compiler whatever only it can know."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from aegis.hardware import Gpu
from aegis.observations import Program
from aegis_sandbox.adapter import compiler
from aegis_sandbox.adapter.compiler import CompileFailure, Depth, Product, Specialisation
from aegis_sandbox.adapter.interpreter.arguments import bind
from aegis_sandbox.adapter.interpreter.builder import Builder
from aegis_sandbox.adapter.interpreter.language import Language, plain
from aegis_sandbox.adapter.interpreter.tracing import TracingBuilder
from aegis_sandbox.adapter.launches import Call, Unfit, check_grid, launch_error
from aegis_sandbox.adapter.sampling import sample
from aegis_sandbox.adapter.writable import writable
from aegis_sandbox.monitor.memory import Memory
from aegis_sandbox.monitor.regions import Op, Region
from aegis_sandbox.monitor.signals import Fatal, TooCostly, Unsupported


class Interpreter:
    call: Call
    memory: Memory
    used_tf32 = False

    def __init__(self, gpu: Gpu, whole: type[Builder] = Builder) -> None:
        self.gpu = gpu
        self.kernels: list[Specialisation] = []  # those of the call in hand
        self.grids: list[Program] = []
        backend = compiler.backend_for(gpu.capability)
        options = backend.parse_options({"sanitize_overflow": False})
        codegen = backend.get_codegen_implementation(options)
        self._languages = {
            traced: Language(builder(options, codegen), backend.get_module_map())
            for traced, builder in ((False, whole), (True, TracingBuilder))
        }
        self.builder = self._languages[False].builder  # of the cases that run whole
        self._compiled_features: set[Hashable] = set()
        self._products: dict[Hashable, Product] = {}
        self._writable: dict[Hashable, set[str]] = {}

    def begin(self, call: Call, memory: Memory) -> None:
        self.call, self.memory, self.used_tf32, self.kernels, self.grids = call, memory, False, [], []

    def prepare(self, kernel: Specialisation, compile_for_real: Callable[[], Any]) -> Any:
        # Wrappers read these to work out an occupancy, on which no result may depend.
        return SimpleNamespace(
            function=None, packed_metadata=None, launch_metadata=lambda *_: None, _init_handles=lambda: None,
            n_regs=32, n_spills=0, metadata=SimpleNamespace(shared=1024, num_warps=kernel.options.num_warps),
        )  # fmt: skip

    def launch(self, kernel: Specialisation, grid: Program, args: Sequence[Any], go: Callable[[], None]) -> None:
        check_grid(kernel, grid, self.gpu)
        self.kernels.append(kernel)
        self.grids.append(grid)
        memory, language = self.memory, self._languages[self.memory.traced]
        builder = language.builder
        builder.memory, builder.grid, builder.used_tf32, builder.dot_bytes = memory, grid, False, 0
        language.decisions.clear()
        memory.site = kernel.site
        try:
            values, regions = bind(language, kernel, args)
            memory.begin_launch(kernel.site.function, regions)
            with np.errstate(all="ignore"):
                program = lambda: language.call(None, True, kernel.function, *values)  # noqa: E731
                if memory.sampled:
                    memory.on_leap = lambda: self._doubt_tables(kernel, regions, language.decisions)
                    sample(memory, self.call.case, grid, regions, program)
                    self._doubt(kernel, regions, language.decisions)
                else:
                    self._run_all(grid, program)
            memory.end_launch(regions)
        except MemoryError:
            raise
        except Exception as error:
            # The compiler decides whose fault this is.
            self._compile(kernel, "source")
            raise Unsupported(f"the interpreter cannot run line {memory.site.line}: {error!r}") from None
        self.used_tf32 |= builder.used_tf32
        self._compile_if_new(kernel, language.decisions)
        self._check_shared_memory(kernel, builder.dot_bytes)

    def _run_all(self, grid: Program, program: Callable[[], None]) -> None:
        memory, count = self.memory, grid[0] * grid[1] * grid[2]
        if count > memory.work_limit:
            raise TooCostly
        before = memory.work
        for done, memory.program in enumerate(itertools.product(*map(range, grid)), 1):  # type: ignore[assignment]
            memory.spend(1)
            program()
            if done == 2 and before + (memory.work - before) // 2 * count > memory.work_limit:
                raise TooCostly

    def _doubt(self, kernel: Specialisation, regions: list[Region], decisions: Iterable[Hashable]) -> None:
        """The programs that were left out may have written any tensor, unless it is plainly only read."""
        for region in self._trusted(regions):
            region.guessed = not any(touch.op is Op.LOAD for touch in region.touches)
        self._doubt_tables(kernel, regions, decisions)

    def _doubt_tables(self, kernel: Specialisation, regions: list[Region], decisions: Iterable[Hashable]) -> None:
        """Integers may steer what follows, so the compiler is asked whether what was left out could write them."""
        for region in self._trusted(regions):
            names = {pointer.name.partition("[")[0] for pointer in region.pointers}
            if not all(str(kernel.signature[name]).startswith(("*fp", "*bf")) for name in names):
                region.guessed = bool(names & self._may_write(kernel, decisions))

    def _may_write(self, kernel: Specialisation, decisions: Iterable[Hashable]) -> set[str]:
        if (key := _features(kernel, decisions)) not in self._writable:
            self._writable[key] = writable(kernel, self.gpu.capability)
        return self._writable[key]

    def _trusted(self, regions: list[Region]) -> list[Region]:
        return [region for region in regions if not region.guessed and not self.call.is_read_only(region.address)]

    def _compile_if_new(self, kernel: Specialisation, decisions: Iterable[Hashable]) -> None:
        """The compiler also rejects what runs well here, such as a variable whose type changes in a loop.

        That depends on argument types and compile-time branches, seldom on block sizes, so the front end runs
        whenever one of those is new.
        """
        if not (features := _features(kernel, decisions)) <= self._compiled_features:
            self._compile(kernel, "source")
            self._compiled_features |= features

    def _check_shared_memory(self, kernel: Specialisation, dot_bytes: int) -> None:
        # Pipelined dots are what fills shared memory. Compile only if they could come near the limit.
        limit = self.gpu.shared_bytes_per_block
        if dot_bytes * kernel.options.num_stages > limit // 2:
            aligned = len(kernel.attributes) * 2 > len(kernel.signature) - len(kernel.constants)
            key = (id(kernel.function), repr(kernel.signature), repr(kernel.constants), kernel.options, aligned)
            if key not in self._products:
                self._products[key] = self._compile(kernel, "llir")
            if (needed := self._products[key].shared_bytes) > limit:
                message = f"the launch needs {needed} bytes of shared memory, and {self.gpu.arch} has {limit}"
                raise Unfit(launch_error(kernel, message))

    def _compile(self, kernel: Specialisation, depth: Depth) -> Product:
        try:
            return compiler.build(kernel, self.gpu.capability, depth)
        except CompileFailure as failure:
            raise (Unfit if failure.droppable else Fatal)(failure.symptom) from None


def _features(kernel: Specialisation, decisions: Iterable[Hashable]) -> frozenset[Hashable]:
    """All that a specialisation is, but for its block sizes."""
    flags = ((path, repr(value)) for path, value in kernel.constants.items() if type(plain(value)) is not int)
    traits = itertools.chain(map(repr, kernel.signature.items()), flags, decisions)
    return frozenset((id(kernel.function), trait) for trait in traits)
