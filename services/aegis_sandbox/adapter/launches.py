"""Catches every kernel launch, after Triton has bound and specialised its arguments, and steers autotuners."""

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import torch
import triton.language as tl
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from aegis.cases import Case, Label
from aegis.hardware import Gpu
from aegis.observations import Launch, Mechanism, Program, Site, Symptom, TensorFacts
from aegis_sandbox.adapter import sites
from aegis_sandbox.adapter.compiler import WARP_THREADS, Specialisation
from aegis_sandbox.adapter.modes import unobserved
from aegis_sandbox.monitor.signals import Fatal

MAX_LAUNCHES_KEPT = 16


class Unfit(BaseException):
    """A launch that cannot be built or does not fit the GPU. An autotuner tries another config."""

    def __init__(self, symptom: Symptom) -> None:
        self.symptom = symptom


class Declined(BaseException):
    """An extension's own check turned its arguments down, before anything was launched."""


class Retry(BaseException):
    """The chosen config was dropped after it may have had effects, so the call must start again."""


@dataclass
class Call:
    """What is known of one call of `candidate`, as it goes."""

    case: Case
    sources: dict[int, str]  # the target's arguments, by the address of their storage
    dropped: set[int]  # autotune configs that proved unfit
    mutates: tuple[str, ...] = ()  # the arguments that it may write
    launches: list[Launch] = field(default_factory=list)
    tuners: dict[int, int] = field(default_factory=dict)  # the order in which they first ran
    configs: int = 1
    trial_site: Site | None = None  # a kernel whose autotuner ran trials
    under_autograd: bool = False  # a launch came from the forward pass of a `torch.autograd.Function`

    @classmethod
    def caseless(cls) -> Self:
        """For launches that belong to no case, such as those at import."""
        return cls(Case(dims={}), {}, set())

    def is_read_only(self, address: int) -> bool:
        """Whether a storage is that of an argument which the call must leave as it is."""
        return address in self.sources and self.sources[address] not in self.mutates


class Engine(Protocol):
    gpu: Gpu
    call: Call

    def prepare(self, kernel: Specialisation, compile_for_real: Callable[[], Any]) -> Any:
        """Returns what stands for the compiled kernel."""

    def launch(self, kernel: Specialisation, grid: Program, args: Sequence[Any], go: Callable[[], None]) -> None:
        """Runs one launch. `go` would run it on the GPU."""


class _Intercepted:
    """Takes the place of a compiled kernel in Triton's cache."""

    def __init__(self, engine: Engine, kernel: Specialisation, compiled: Any) -> None:
        self._engine, self._kernel, self._compiled = engine, kernel, compiled

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        def run(*args: Any, stream: int | None = None) -> None:
            self._launch([*grid, 1, 1][:3], args, lambda: self._compiled[grid](*args, stream=stream))

        return run

    def run(self, *parts: Any) -> None:
        self._launch(parts[:3], parts[-len(self._kernel.signature) :], lambda: self._compiled.run(*parts))

    def _launch(self, sizes: Sequence[Any], args: Sequence[Any], go: Callable[[], None]) -> None:
        engine, kernel = self._engine, self._kernel
        with unobserved():
            x, y, z = map(operator.index, sizes)
            engine.call.under_autograd |= sites.called_from("torch.autograd.function")
            if len(engine.call.launches) < MAX_LAUNCHES_KEPT:
                engine.call.launches.append(_facts(engine.call, kernel, (x, y, z), args))
            if (threads := kernel.options.num_warps * WARP_THREADS) > engine.gpu.max_threads_per_block:
                limit = engine.gpu.max_threads_per_block
                raise Unfit(launch_error(kernel, f"a block of {threads} threads is over the limit of {limit}"))
            engine.launch(kernel, (x, y, z), args, go)


def install(engine: Engine) -> None:
    """Routes this process's launches to `engine`, for good."""
    compile_for_real, tune = JITFunction._do_compile, Autotuner.run
    parameters = inspect.signature(compile_for_real)

    def do_compile(function: Any, *args: Any, **kwargs: Any) -> _Intercepted:
        given = parameters.bind(function, *args, **kwargs).arguments
        kernel = Specialisation(function, given["signature"], given["constexprs"], given["attrs"], given["options"])
        compiled = engine.prepare(kernel, lambda: compile_for_real(function, *args, **kwargs))
        intercepted = function.device_caches[given["device"]][0][given["key"]] = _Intercepted(engine, kernel, compiled)
        return intercepted

    JITFunction._do_compile = do_compile
    Autotuner.run = lambda tuner, *args, **kwargs: _steer(engine.call, tuner, tune, args, kwargs)


def _steer(call: Call, tuner: Any, tune: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs the real autotuner with the case's config as the only one left to try, or as already cached."""
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    allowed = Autotuner.prune_configs(tuner, kwargs) if len(tuner.configs) > 1 else tuner.configs
    fit = [config for config in allowed if id(config) not in call.dropped] or allowed[-1:]
    turn = call.tuners.setdefault(id(tuner), len(call.tuners))
    config = fit[(call.case.config + turn * call.case.config_shift) % len(fit)]

    def trial(run: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
        run()
        call.trial_site = call.launches[-1].kernel
        return [0.0] * len(quantiles)

    tuner.cache = {} if call.case.trials else _Answered(config)
    tuner.cache_results, tuner.do_bench = False, trial
    # Newer Tritons run no trial when pruning leaves one config, so the winner is listed twice if it had rivals.
    tuner.prune_configs = lambda _: [config] * min(len(allowed), 2)
    call.configs = len(tuner.configs)
    try:
        return tune(tuner, *args, **kwargs)
    except Unfit:
        if len(fit) == 1:
            raise
        call.dropped.add(id(config))
        raise Retry from None
    finally:
        call.configs, tuner.nargs = 1, None


class _Answered:
    """An autotuner's cache that has seen every key."""

    def __init__(self, config: Any) -> None:
        self._config = config

    def __contains__(self, _: object) -> bool:
        return True

    def __getitem__(self, _: object) -> Any:
        return self._config


def launch_error(kernel: Specialisation, message: str, mechanism: Mechanism = "launch-error") -> Symptom:
    site = sites.caller() or kernel.site
    return Symptom(kind="crash", mechanism=mechanism, site=site, message=message, kernel=kernel.site.function)


def check_grid(kernel: Specialisation, grid: Program, gpu: Gpu) -> None:
    for axis, (size, limit) in enumerate(zip(grid, gpu.max_grid, strict=True)):
        if size > limit:
            message = f"the launch fails: axis {axis} of the grid {grid} is over the limit of {limit} on {gpu.arch}"
            raise Fatal(launch_error(kernel, message, "grid-limit"))


def tensor_in(arg: Any) -> torch.Tensor | None:
    """The tensor behind an argument, be it a tensor, a reinterpreted one or a descriptor."""
    tensor = arg if isinstance(arg, torch.Tensor) else getattr(arg, "base", None)
    return tensor if isinstance(tensor, torch.Tensor) else None


def _facts(call: Call, kernel: Specialisation, grid: Program, args: Sequence[Any]) -> Launch:
    tensors: dict[str, TensorFacts] = {}
    numbers: tuple[dict[str, Label], dict[str, Label]] = {}, {}
    for parameter, arg in zip(kernel.function.params, args, strict=True):
        value = arg.value if isinstance(arg, tl.constexpr) else arg
        if (tensor := tensor_in(value)) is not None:
            source = call.sources.get(tensor.untyped_storage().data_ptr())
            shape, dtype = tuple(tensor.shape), str(tensor.dtype)
            tensors[parameter.name] = TensorFacts(shape=shape, strides=tensor.stride(), dtype=dtype, source=source)
        else:
            numbers[parameter.is_constexpr][parameter.name] = value if isinstance(value, Label) else str(value)[:80]
    return Launch(
        kernel=kernel.site,
        caller=sites.caller(),
        grid=grid,
        tensors=tensors,
        scalars=numbers[False],
        constants=numbers[True],
        configs=call.configs,
    )
