"""The terminal: results on standard output, progress and complaints on standard error."""

import json
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.status import Status
from rich.text import Span, Text

from aegis.advice import exchanges
from aegis.events import (
    AttackFinished,
    Briefed,
    FinalistProposed,
    FinalistVetted,
    JobRequested,
    PatchProposed,
    PatchRejected,
    PatchVerified,
    Recalled,
    TrialFinished,
)
from aegis.log import Record
from aegis.summaries import summary

_MARGIN = 13
_CONTROLS = {code: "\N{REPLACEMENT CHARACTER}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}
_MILESTONES = (
    Briefed, AttackFinished, PatchProposed, PatchRejected, PatchVerified, TrialFinished, FinalistProposed,
    FinalistVetted,
)  # fmt: skip


def text(words: str, style: str = "") -> Text:
    """Words from a target are shown as they are: never as markup, and never as escape codes."""
    return Text(words.replace("\r\n", "\n").translate(_CONTROLS), style)


def field(name: str, value: str | Text) -> Text:
    return Text.assemble((f"  {name}".ljust(_MARGIN), "dim"), text(value) if isinstance(value, str) else value)


def verbatim(line: Text) -> Text:
    """Code, or a command to copy, into which `page` may put no line break."""
    line.no_wrap = True
    return line


def page(lines: Iterable[Text]) -> Text:
    """On a terminal, long lines break between words, and go on under their own text. In a pipe they stay whole."""
    console = Console()
    if console.is_terminal:
        lines = (row for line in lines for row in _rows(line, console.width))
    return Text("\n").join(lines)


def _rows(line: Text, width: int) -> Iterator[Text]:
    words = line.plain
    is_field = line.spans[:1] == [Span(0, _MARGIN, "dim")]
    margin = _MARGIN if is_field else len(words) - len(words.lstrip(" "))
    if line.no_wrap or len(words) <= width or "\n" in words or width < 2 * margin:
        yield line
        return
    start, lead = margin, line[:margin]
    breaks = textwrap.TextWrapper(width - margin, break_long_words=False, break_on_hyphens=False)
    breaks.expand_tabs = breaks.replace_whitespace = False
    for row in breaks.wrap(words[margin:]):
        start = words.index(row, start)
        yield Text.assemble(lead, line[start : start + len(row)])
        start, lead = start + len(row), Text(" " * margin)


def show(renderable: RenderableType) -> None:
    Console(highlight=False).print(renderable, soft_wrap=isinstance(renderable, Text))


def tell(facts: dict[str, object], words: str, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(facts))
    else:
        show(text(words))


def complain(message: str) -> None:
    Console(stderr=True).print(Text.assemble(("aegis: ", "bold red"), text(message)), soft_wrap=True)


def note(words: str, style: str = "") -> None:
    Console(stderr=True, highlight=False).print(text(words, style), soft_wrap=True)


def waiting(words: str) -> Status:
    return Console(stderr=True).status(text(words))


@contextmanager
def progress(target: str) -> Iterator[Callable[[Record], None]]:
    """Milestones stay on the screen. On a terminal, a spinner also shows the job in hand."""
    console = Console(stderr=True, highlight=False)
    with console.status(text(f"{target}: starting")) as status:

        def observe(record: Record) -> None:
            event = record.event
            line = text(f"{target}: {summary(event)}", "dim")
            if isinstance(event, JobRequested):
                status.update(line)
            elif isinstance(event, _MILESTONES) or (isinstance(event, Recalled) and event.cases) or exchanges([record]):
                console.print(line, soft_wrap=True)

        yield observe
