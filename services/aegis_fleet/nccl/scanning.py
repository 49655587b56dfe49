"""Finds NCCL's messages in a stream of any length, whatever a launcher put around them."""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from aegis.errors import BadInput

CHUNK_BYTES = 2**20
# The rest of a longer line is still searched, as if it were a line of its own.
MAX_LINE_BYTES = 2**16
MAX_MESSAGE_BYTES = 2000
_MAX_HEADER_BYTES = 500

_COLOUR = re.compile(rb"(?:\x1b|\\u001[bB]|#033)\[[0-9;?]*[A-Za-z]")
# Most of a large log is one line for each collective, and those are passed over without leaving the regex engine.
_WANTED = re.compile(
    rb"NCCL (?:(WARN) |INFO (?=NET|Using |NCCL_|FI_|comm 0x|ncclComm|Channel |Ring |Failed|Plugin|Bootstrap|"
    rb"Could not|GPU Direct|Connected|Assigned|\d+ -> \d+ via))"
)
# A warning gives its source: a file, or a function, which a C++ plugin spells with its types.
_HEADER = rb"(?<![\w.-])([\w.-]+):(\d+):\d+ \[-?\d+\] (?:(?:[\w:*&<>,()~]+ ){0,32}\S+:\d+ )?(?:\(\S+\) )?"
_OWN_HEADER = re.compile(_HEADER + rb"$")
_END = re.compile(rb"[\r\n]|\\n|" + _HEADER + rb"NCCL (?:INFO|WARN) ")
_VERBS = re.compile(rb"libibverbs: Warning: [^\r\n]{0,200}")


@dataclass(frozen=True)
class Message:
    host: str  # empty if the line does not say
    pid: str
    text: str
    warning: bool


def messages(pieces: Iterable[bytes]) -> Iterator[Message]:
    for block in _blocks(pieces):
        block = _COLOUR.sub(b"", block) if any(code in block for code in (b"\x1b", b"\\u001", b"#033")) else block
        block = block.replace("\N{NO-BREAK SPACE}".encode(), b" ")  # A log that was copied from a browser has them.
        for found in _VERBS.finditer(block):
            yield Message("", "", _text(found[0]), warning=True)
        for found in _WANTED.finditer(block):
            earliest = max(found.start() - _MAX_HEADER_BYTES, 0)
            header = _OWN_HEADER.search(
                block, max(block.rfind(b"\n", earliest, found.start()), earliest), found.start()
            )
            rest = block[found.end() : found.end() + MAX_MESSAGE_BYTES].partition(b"\n")[0]
            end = _END.search(rest) if b"NCCL " in rest or b"\r" in rest or b"\\n" in rest else None
            host, pid = (_text(header[1]), _text(header[2])) if header else ("", "")
            yield Message(host, pid, _text(rest[: end.start()] if end else rest), bool(found[1]))


def _blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Each ends at the end of a line."""
    held = b""
    for piece in pieces:
        held += piece
        cut = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
        if len(held) - cut > MAX_LINE_BYTES:
            cut = len(held) - MAX_MESSAGE_BYTES
        yield held[:cut]
        held = held[cut:]
    yield held


def _text(data: bytes) -> str:
    return data.decode(errors="replace").strip()


def read_logs(paths: Iterable[Path]) -> Iterator[bytes]:
    """A log may be gzipped or UTF-16, and `-` is standard input."""
    for path in paths:
        try:
            with ExitStack() as stack:
                raw = stack.enter_context(os.fdopen(os.dup(0), "rb") if str(path) == "-" else path.open("rb"))
                zipped = raw.peek(2).startswith(b"\x1f\x8b")
                file = stack.enter_context(gzip.GzipFile(fileobj=raw)) if zipped else raw
                first, chunks = file.read(2), iter(partial(file.read, CHUNK_BYTES), b"")
                if first in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                    encoding = "utf-16-le" if first == codecs.BOM_UTF16_LE else "utf-16-be"
                    yield from (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
                else:
                    yield first
                    yield from chunks
        except (OSError, EOFError, zlib.error) as error:
            raise BadInput(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
        yield b"\n"
