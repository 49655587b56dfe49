"""One operation at one shape: every contender is checked against the reference, and then all are timed together."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

import clocks
import torch
from workloads import Operation

# Relative to the reference's norm. One rounding to bf16 is about 0.002, and peers round several times.
MAX_ERROR, MAX_PEER_ERROR = 0.005, 0.05


def listed(result) -> list[torch.Tensor]:
    return list(result) if isinstance(result, tuple | list) else [result]


def copies(values) -> list:
    """Liger overwrites inputs and incoming gradients, so every call gets its own."""
    return [value.clone() if isinstance(value, torch.Tensor) else value for value in values]


def forward(function: Callable, inputs: tuple) -> Callable:
    return partial(function, *copies(inputs))


def training(function: Callable, inputs: tuple, leaves: int, incoming: list, *, time_forward: bool) -> Callable:
    given, incoming = copies(inputs), copies(incoming)
    wanted = [tensor.requires_grad_() for tensor in given[:leaves]]
    if time_forward:
        return lambda: torch.autograd.grad(listed(function(*given)), wanted, incoming)
    return partial(torch.autograd.grad, listed(function(*given)), wanted, incoming)


def passes(operation: Operation, kind: str, inputs: tuple) -> Iterator[tuple[str, Callable, int]]:
    """Each pass's name, its setup for any contender, and the bytes that it must move."""
    outputs = listed(operation.reference(*inputs))
    tensors = [value for value in (*inputs, *outputs) if isinstance(value, torch.Tensor)]
    yield "forward", partial(forward, inputs=inputs), sum(tensor.nbytes for tensor in tensors)
    if operation.differentiable and kind != "decode":
        incoming = [torch.randn_like(output) if output.ndim else torch.ones_like(output) for output in outputs]
        train = partial(training, inputs=inputs, leaves=operation.differentiable, incoming=incoming)
        moved = operation.backward_tensors * sum(tensor.nbytes for tensor in inputs[: operation.streams])
        yield "backward", partial(train, time_forward=False), moved
        if operation.name == "Cross entropy":
            yield "both", partial(train, time_forward=True), moved


def contenders(operation: Operation, without: Collection[str]) -> dict[str, Callable]:
    found = dict(operation.contenders)
    if "eager" in found and "compile" not in without:
        torch.compiler.reset()
        # It must tune its kernels on the quiet GPU, and not keep what it chose while others were compiling.
        options = {"autotune_local_cache": False}
        found["compile"] = torch.compile(found["eager"], dynamic=False, fullgraph=True, options=options)
    return {name: function for name, function in found.items() if name not in without}


def warm(operation: Operation, kind: str, shape: tuple[int, ...], without: Collection[str]) -> None:
    """Fills the compilers' caches, beside other processes. Nothing that is chosen by timing is kept."""
    # torch.compile times whether to pad a matmul, and keeps the answer.
    functions = contenders(operation, [*without, "compile"] if operation.flops else without)
    for _, setup, _ in passes(operation, kind, operation.inputs(*shape)):
        for function in functions.values():
            with suppress(Exception):  # `measure` meets it again, and reports it.
                setup(function)()


def error(found, expected) -> float:
    pairs = zip(listed(found), listed(expected), strict=True)
    errors = [(a.detach().float() - b.float()).norm() / b.float().norm() for a, b in pairs]
    return float(torch.stack(errors).nan_to_num(nan=1.0).max())


def objection(setup: clocks.Setup, expected, max_error: float) -> str | None:
    """Why a contender must not be timed. One that fails does not take the rest of the run with it."""
    try:
        off = error(setup()(), expected)
    except Exception as failure:
        return f"raises {type(failure).__name__}: {str(failure).strip().partition(os.linesep)[0][:200]}"
    return f"is off by {off:.2g} of the result's norm" if off > max_error else None


def measure(operation: Operation, kind: str, shape: tuple[int, ...], without: Collection[str]) -> Iterator[dict]:
    torch.manual_seed(0)
    functions = contenders(operation, without)
    for name, setup, moved in passes(operation, kind, operation.inputs(*shape)):
        setups = {contender: partial(setup, function) for contender, function in functions.items()}
        if (operation.name, name) == ("Cross entropy", "backward"):
            setups.pop("Liger", None)  # It computes the gradient in its forward pass, so it is compared under "both".
        expected = setup(operation.reference)()
        left_out = {
            contender: reason
            for contender, make in setups.items()
            if (reason := objection(make, expected, MAX_ERROR if contender == "aegis" else MAX_PEER_ERROR))
        }
        setups = {contender: make for contender, make in setups.items() if contender not in left_out}
        if "aegis" in setups:
            setups["aegis again"] = setups["aegis"]
        row = {"operation": operation.name, "kind": kind, "shape": shape, "left_out": left_out}
        if kind == "decode":
            yield row | {"pass": "eager", "laps": clocks.race(clocks.end_to_end, setups)}
            graphs = {contender: clocks.captured(make) for contender, make in setups.items()}
            yield row | {"pass": "graph", "laps": clocks.race(clocks.in_a_graph, graphs)}
        else:
            work = {"flops": operation.flops(*shape)} if operation.flops else {"bytes": moved}
            yield row | work | {"pass": name, "laps": clocks.race(clocks.on_device, setups)}


def copy_rate() -> float:
    """Bytes read and written in a microsecond by a copy of 1 GiB, which is long enough to hide its start."""
    source = torch.randn(2**28, device="cuda")
    target = torch.empty_like(source)
    laps = clocks.race(clocks.on_device, {"copy": lambda: partial(target.copy_, source)})["copy"]
    return 2 * source.nbytes / sorted(laps)[len(laps) // 2]
