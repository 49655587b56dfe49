"""PTX as text: its global accesses, which of its branches may split a warp, and a prologue that reports the SM."""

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
_ENTRY = re.compile(r"^[^/\n]*\.entry\s[^{]*\{", re.M)
# Every thread reports, and waits until the host can see that, so no program can trap unreported.
_REPORT_SM = """
{{
.reg .pred %roll_fits;
.reg .b32 %roll_x, %roll_y, %roll_z, %roll_size, %roll_sm;
.reg .b64 %roll_at, %roll_wide;
mov.u32 %roll_x, %ctaid.x;
mov.u32 %roll_y, %ctaid.y;
mov.u32 %roll_z, %ctaid.z;
mov.u32 %roll_size, %nctaid.y;
mad.lo.u32 %roll_y, %roll_z, %roll_size, %roll_y;
mov.u32 %roll_size, %nctaid.x;
cvt.u64.u32 %roll_wide, %roll_x;
mad.wide.u32 %roll_at, %roll_y, %roll_size, %roll_wide;
setp.lt.u64 %roll_fits, %roll_at, {slots};
mad.lo.u64 %roll_at, %roll_at, 2, {table};
mov.u32 %roll_sm, %smid;
add.u32 %roll_sm, %roll_sm, 1;
@%roll_fits st.volatile.global.u16 [%roll_at], %roll_sm;
membar.sys;
}}"""


class _Instruction(NamedTuple):
    predicate: str | None
    opcode: str
    operands: str


def without_debug_information(ptx: str) -> str:
    """It holds the sandbox's paths, and changes wherever a line moves."""
    lines = (line.partition("//")[0].rstrip() for line in re.split(r"\n\s*\.section\s+\.debug", ptx)[0].splitlines())
    return "".join(f"{line}\n" for line in lines if not _DEBUG_LINE.match(line))


def reporting_sm(ptx: str, table: int, slots: int) -> str:
    """Each program first writes its SM's id plus one to its own 16 bits at the address `table`, x running fastest."""
    return _ENTRY.sub(lambda entry: entry[0] + _REPORT_SM.format(table=table, slots=slots), ptx)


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
