"""Reading PTX: its global accesses, and which of its branches may split a warp."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aegis.inspection import Instructions

_DEBUG_LINE = re.compile(r"\s*(\.loc\b|\.file\b|\$L__(tmp|func_begin|func_end)\d+:|$)")
_INSTRUCTION = re.compile(r"[\s{}]*(?:[\w$]+:(?!:)\s*)*(?:@!?(%?\w+)\s+)?([a-z][\w.:]*)(.*)", re.DOTALL)
_REGISTER = re.compile(r"%\w+")
_FIRST_OPERAND = re.compile(r"\s*(\{[^}]*\}|%?[\w|%]+)?")
_WIDTH = re.compile(r"(?:\.v(\d))?\.[bfsu](\d+)$")
_PER_THREAD_REGISTERS = ("%tid", "%laneid", "%warpid")
# Each thread gets a result of its own, whatever the operands.
_PER_THREAD_RESULTS = ("atom", "elect", "ldmatrix", "mma", "wgmma", "tcgen05.ld", "ld.local")
_WITHOUT_RESULT = ("bra", "bar", "nanosleep")


class _Instruction(NamedTuple):
    predicate: str | None
    opcode: str
    operands: str


def without_debug_information(ptx: str) -> str:
    """It holds the sandbox's paths, and changes wherever a line moves."""
    lines = (line.partition("//")[0].rstrip() for line in re.split(r"\n\s*\.section\s+\.debug", ptx)[0].splitlines())
    return "".join(f"{line}\n" for line in lines if not _DEBUG_LINE.match(line))


def count(ptx: str) -> Instructions:
    instructions = list(_instructions(without_debug_information(ptx)))
    widths: dict[str, Counter[int]] = defaultdict(Counter)
    predicated = 0
    for predicate, opcode, operands in instructions:
        kind, parts = opcode.partition(".")[0], opcode.split(".")
        if kind in ("ld", "st", "atom", "red") and "global" in parts:
            width = _WIDTH.search(opcode)
            widths["atom" if kind == "red" else kind][int(width[1] or 1) * int(width[2]) if width else 0] += 1
            predicated += predicate is not None
        elif opcode.startswith(("cp.async.ca.", "cp.async.cg.")):
            sizes = [size.strip() for size in operands.split(",")[2:]]
            widths["ld"][8 * int(sizes[0], 0) if sizes and re.fullmatch(r"0x[0-9a-f]+|[1-9]\d*", sizes[0]) else 0] += 1
            # A mask becomes the number of bytes to read, which is then in a register.
            predicated += predicate is not None or any(map(_REGISTER.match, sizes[1:]))
    conditions = [each.predicate for each in instructions if each.predicate and each.opcode.startswith("bra")]
    per_thread = _per_thread(instructions)
    return Instructions(
        loads=dict(sorted(widths["ld"].items())),
        stores=dict(sorted(widths["st"].items())),
        atomics=widths["atom"].total(),
        bulk_copies=sum(".bulk." in each.opcode and ".global" in each.opcode for each in instructions),
        predicated=predicated,
        branches=len(conditions),
        divergent_branches=sum(condition in per_thread for condition in conditions),
    )


def _instructions(ptx: str) -> Iterator[_Instruction]:
    # A directive may end with its line, and not with a semicolon.
    body = re.sub(r"(?m)^\s*[.)].*$", "", ptx)
    for statement in body.split(";"):
        if found := _INSTRUCTION.fullmatch(statement):
            yield _Instruction(*found.groups())


def _per_thread(instructions: Sequence[_Instruction]) -> set[str]:
    """The registers that may differ between a warp's threads: all that the thread's index flows into."""
    feeds: dict[str, list[str]] = defaultdict(list)
    pending = list(_PER_THREAD_REGISTERS)
    for predicate, opcode, operands in instructions:
        first = _FIRST_OPERAND.match(operands)
        if first and not opcode.startswith(_WITHOUT_RESULT):
            results = _REGISTER.findall(first[0])
            for source in (predicate or "", *_REGISTER.findall(operands[first.end() :])):
                feeds[source] += results
            pending += results * opcode.startswith(_PER_THREAD_RESULTS)
    found: set[str] = set()
    while pending:
        if (register := pending.pop()) not in found:
            found.add(register)
            pending += feeds[register]
    return found
