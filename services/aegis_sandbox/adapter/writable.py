"""Which arguments any program of a kernel may write through, whichever programs were run."""

from typing import Any

from aegis_prover import ttir
from aegis_prover.accesses import written_by
from aegis_prover.terms import Int, lift
from aegis_prover.traces import Frame, Launch, Pointer
from aegis_sandbox.adapter import compiler
from aegis_sandbox.adapter.compiler import DESCRIPTORS_IN_HARDWARE, CompileFailure, Specialisation


def writable(kernel: Specialisation, capability: int) -> set[str]:
    """All of them, if the kernel cannot be followed."""
    names = [name for name, kind in kernel.signature.items() for _ in range(_parameters(kind, capability))]
    try:
        parsed = ttir.parse(compiler.ttir_of(kernel, capability))
        if len(parameters := parsed.blocks[0].args) != len(names):
            return set(names)
        args = tuple(_stand_in(number, parameter.type) for number, parameter in enumerate(parameters))
        return {names[number] for number in written_by(Launch(parsed, (lift(1), lift(1), lift(1)), args))}
    except (CompileFailure, ttir.Unmodelled):
        return set(names)


def _parameters(kind: Any, capability: int) -> int:
    """How many an argument becomes in the IR. A descriptor brings its shape and strides, twice if it is lowered."""
    if isinstance(kind, tuple):
        return sum(_parameters(item, capability) for item in kind)
    if kind.startswith("tensordesc<"):
        rank: int = kind.count(",") + 1
        return (1 + 2 * rank) * (1 if capability >= DESCRIPTORS_IN_HARDWARE else 2)
    return int(kind != "constexpr")


def _stand_in(number: int, kind: ttir.Type) -> Pointer | Int | None:
    if not kind.is_pointer:
        return lift(2) if kind.is_integer else None
    dims = ((lift(1), lift(1)),)
    return Pointer(str(number), Frame.dense(number, dims), lift(0), dims, max(kind.bits, 8), None)
