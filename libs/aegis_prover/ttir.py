"""Reading Triton IR from its text. The bindings do not expose an operation's attributes."""

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_VALUE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_RESULTS = re.compile(r"((?:%[\w$.-]+(?::\d+)?(?:, )?)+) = ")
_TYPE = re.compile(r"tensor<(?:[^<>]|<[^<>]*>)*>|!tt\.\w+<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>|\b(?:i|bf|f)\d+\w*")
_TYPED = re.compile(rf"({_VALUE.pattern}): ({_TYPE.pattern})")
_HINT = re.compile(r"tt\.(divisibility|contiguity|constancy) = dense<\[?([\d, ]+)")
_LABEL = re.compile(r"(\^\w+)(?:\((.*?) : )?")


class Unmodelled(BaseException):
    """Something that the prover does not follow. The message says what. No `except Exception` in a wrapper stops it."""


@dataclass(frozen=True)
class Type:
    text: str

    @cached_property
    def shape(self) -> tuple[int, ...]:
        sizes = re.match(r"(?:!tt\.tensordesc<(?:tensor<)?|tensor<)((?:\d+x)*)", self.text)
        return tuple(map(int, sizes[1].split("x")[:-1])) if sizes else ()

    @cached_property
    def is_pointer(self) -> bool:
        return "!tt." in self.text

    @cached_property
    def bits(self) -> int:
        """Of an element, or of what it points to."""
        width = re.search(r"(?:i|f)(\d+)", self.text)
        return int(width[1]) if width else 0

    @cached_property
    def is_integer(self) -> bool:
        return not self.is_pointer and bool(re.search(r"i\d+>?$", self.text))

    @property
    def pointee(self) -> "Type":
        return Type(re.sub(r"!tt\.ptr<(\w+)(?:, \d+)?>", r"\1", self.text))


@dataclass(eq=False)
class Value:
    type: Type
    number: int
    op: "Op | None" = None
    block: "Block | None" = None  # if it is a block's argument
    position: int = 0


@dataclass(eq=False)
class Block:
    owner: "Op | None"
    label: str = ""
    args: list[Value] = field(default_factory=list)
    ops: list["Op"] = field(default_factory=list)


@dataclass(eq=False)
class Op:
    name: str
    text: str  # all that follows the name, less strings and locations
    block: Block
    operands: list[Value]
    results: list[Value] = field(default_factory=list)
    regions: list[Block] = field(default_factory=list)  # for a call, a copy of the function's blocks
    jumps: list[tuple[str, list[Value]]] = field(default_factory=list)
    where: str = ""
    strings: list[str] = field(default_factory=list)
    hints: dict[str, list[int]] = field(default_factory=dict)  # one number for each axis, or one for all

    def number(self, attribute: str) -> int:
        found = re.search(rf"\b{attribute} = (-?\d+)", self.text)
        if found is None:
            raise Unmodelled(f"{self.name} at {self.where} has no `{attribute}`")
        return int(found[1])


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    blocks: list[Block]  # the first takes the kernel's arguments


def walk(blocks: Sequence[Block]) -> Iterator[Op]:
    for op in (op for block in blocks for op in block.ops):
        yield op
        yield from walk(op.regions)


def parse(text: str) -> Kernel:
    try:
        return _Parser(text).kernel()
    except (LookupError, ValueError, TypeError, StopIteration, RecursionError) as error:
        raise Unmodelled(f"this version of Triton prints IR that the prover cannot read ({error!r})") from None


class _Parser:
    def __init__(self, text: str) -> None:
        self._locations = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", text, re.M))
        self._text = [line.strip() for line in text.splitlines() if line.strip()]
        self._lines: Iterator[str] = iter(())
        self._scope: ChainMap[str, Value] = ChainMap()
        self._count = 0

    def kernel(self) -> Kernel:
        name = _symbol(next(line for line in self._text if line.startswith("tt.func public")))
        return Kernel(name.strip('"'), self._function(name, None))

    def _function(self, name: str, call: Op | None) -> list[Block]:
        """Read again for each call, so that each has values of its own."""
        resume, self._lines = self._lines, iter(self._text)
        head = next(line for line in self._lines if line.startswith("tt.func") and _symbol(line) == name)
        blocks, _ = self._region(call, _TYPED.findall(_STRING.sub("", head)))
        self._lines = resume
        return blocks

    def _region(self, owner: Op | None, args: list[tuple[str, str]]) -> tuple[list[Block], str]:
        """Returns the line that closed it, too."""
        self._scope = self._scope.new_child()
        blocks = [self._block(owner, "", args)]
        while not (line := next(self._lines)).startswith("}"):
            if line.startswith("^"):
                block = self._block(owner, re.split(r"[(:]", line)[0], _TYPED.findall(_STRING.sub("", line)))
                blocks = [*blocks, block] if blocks[-1].ops else [block]
            else:
                blocks[-1].ops.append(self._op(line, blocks[-1]))
        self._scope = self._scope.parents
        return blocks, line

    def _block(self, owner: Op | None, label: str, args: list[tuple[str, str]]) -> Block:
        block = Block(owner, label)
        block.args = [self._define(name, Type(kind), None, block, n) for n, (name, kind) in enumerate(args)]
        return block

    def _op(self, line: str, block: Block) -> Op:
        results = _RESULTS.match(line)
        name, rest = re.split(r"(?=[ (])|$", line[results.end() if results else 0 :], maxsplit=1)
        text = _STRING.sub("", rest).partition(" loc(")[0]
        # `%i = %start` binds a name in the region, and uses only the value on its right.
        bound = re.findall(rf"({_VALUE.pattern}) = ", text)
        op = Op(name.strip('"'), text, block, self._values(re.sub(rf"{_VALUE.pattern} = ", "", text)))
        op.jumps = [(label, self._values(args)) for label, args in _LABEL.findall(text)]
        op.strings = _STRING.findall(_unlocated(rest))
        if op.name == "tt.call":  # Triton leaves one where it is told to, and where a loop holds an early return.
            op.regions = self._function(_symbol(rest), op)
        starts = op.operands[:1] + op.operands[3:] if op.name == "scf.for" else op.operands
        args = [(arg, start.type.text) for arg, start in zip(bound, starts, strict=False)]
        while line.endswith("{"):
            blocks, line = self._region(op, args)
            if len(blocks) > 1:
                raise Unmodelled(f"{op.name} has branches that are not structured")
            op.regions, args = op.regions + blocks, []
        op.where = self._where(line)
        op.hints = {kind: list(map(int, numbers.split(","))) for kind, numbers in _HINT.findall(line)}
        names = (
            [name for group in _VALUE.finditer(results[1]) for name in _expand(results[1], group)] if results else []
        )
        kinds = _result_types(op, f"{text} {line.partition(' loc(')[0]}" if line.startswith("})") else text, len(names))
        op.results = [self._define(name, kinds[n], op, None, n) for n, name in enumerate(names)]
        return op

    def _values(self, text: str) -> list[Value]:
        return [self._scope[name] for name in _VALUE.findall(text)]

    def _define(self, name: str, kind: Type, op: Op | None, block: Block | None, position: int) -> Value:
        self._count += 1
        value = self._scope[name] = Value(kind, self._count, op, block, position)
        return value

    def _where(self, text: str) -> str:
        """The innermost place that is not in Triton's own library."""
        pending, seen = [text.rpartition(" loc(")[2]], set[str]()
        while pending:
            location = pending.pop(0)
            if (place := re.match(r'"(.*)":(\d+):\d+', location)) and "/triton/language/" not in place[1]:
                return f"{_unescaped(place[1]).rpartition('/')[2]}:{place[2]}"
            names = [name for name in re.findall(r"#loc\d*", _STRING.sub("", location)) if name not in seen]
            seen.update(names)
            pending[:0] = [self._locations.get(name, "") for name in names]
        return "an unknown line"


def _unlocated(text: str) -> str:
    """All that comes before the first location, which a string may only seem to hold."""
    blanked = _STRING.sub(lambda string: "_" * len(string[0]), text)
    return text[: len(blanked.partition(" loc(")[0])]


def _unescaped(string: str) -> str:
    """MLIR prints quotes, and each byte outside ASCII, in hexadecimal."""
    raw = re.sub(rb"\\([0-9A-F]{2})|\\(.)", lambda at: at[2] or bytes.fromhex(at[1].decode()), string.encode())
    return raw.decode(errors="replace")


def _symbol(text: str) -> str:
    return str(re.findall(rf"@({_STRING.pattern}|[^(]+)", text)[0])


def _expand(results: str, group: re.Match[str]) -> list[str]:
    count = re.match(r":(\d+)", results[group.end() :])
    return [f"{group[0]}#{n}" for n in range(int(count[1]))] if count else [group[0]]


def _result_types(op: Op, text: str, count: int) -> list[Type]:
    """Each operation has its own way of printing them. An integer must never be taken for a wider one."""
    if not count:
        return []
    first = op.operands[0].type if op.operands else None
    match op.name:
        case "arith.cmpi" | "arith.cmpf" if first:
            return [Type(f"tensor<{''.join(f'{size}x' for size in first.shape)}i1>" if first.shape else "i1")]
        case "arith.constant" if text.strip() in ("true", "false"):
            return [Type("i1")]
        case "tt.load" if first:
            return [first.pointee]
        case "tt.addptr" if first:
            return [first]
        case "tt.make_tensor_descriptor":
            return [Type(f"!tt.tensordesc<{re.findall(r'(?:[0-9]+x)+[a-zA-Z0-9]+', text)[-1]}>")]
    if "->" in text:
        kinds = _TYPE.findall(text.rpartition("->")[2])[:count]
    else:
        kinds = _TYPE.findall(text.rpartition(" : ")[2])[-1:]
    return [Type(kind) for kind in (kinds if len(kinds) == count else kinds[:1] * count)]
