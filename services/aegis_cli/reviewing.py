"""The `aegis lessons` commands that also work through a gateway."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import TypeVar

from rich.text import Text

from aegis.addresses import Address
from aegis.lessons import LAYERS, MAX_RESULTS, Lesson, Query, Reviewer
from aegis.settings import Settings, load_settings
from aegis.store import open_store
from aegis.summaries import plural
from aegis_cli.terminal import show, text
from aegis_knowledge.curator import Curator
from aegis_knowledge.library import Library

T = TypeVar("T")

_STYLES = {"canonical": "bold green", "verified": "green", "review": "yellow", "candidate": "", "rejected": "dim"}


@asynccontextmanager
async def open_curator(settings: Settings) -> AsyncIterator[Curator]:
    from aegis_cli.endings import seal

    async with open_store(settings) as store:
        with closing(Library(store, settings)) as library:
            yield Curator(library, None if settings.nats_url else partial(seal, store, settings))


def with_reviewer(server: str | None, work: Callable[[Reviewer], Awaitable[T]]) -> T:
    async def run() -> T:
        if server is None:
            async with open_curator(load_settings()) as curator:
                return await work(curator)
        from aegis_gateway.client import RemoteDesk

        async with RemoteDesk.open(Address.parse(server, "--server"), load_settings()) as desk:
            return await work(desk)

    return asyncio.run(run())


async def search(reviewer: Reviewer, query: Query, limit: int | None, *, as_json: bool) -> None:
    shown = 0
    while (wanted := min(limit - shown, MAX_RESULTS) if limit else MAX_RESULTS) and (
        page := await reviewer.search(query.model_copy(update={"offset": shown, "limit": wanted}))
    ):
        shown += len(page)
        for lesson in page:
            print_row(lesson, as_json)
    if not (shown or as_json):
        show("No lessons yet. Runs leave them as they end." if query == Query() else "No lesson matches.")


def print_row(lesson: Lesson, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"id": lesson.id, **lesson.model_dump(mode="json")}))
        return
    status = (f"{lesson.status:<10}", _STYLES[lesson.status])
    show(Text.assemble(f"{lesson.id}  ", status, text(f"{lesson.layer:<4}{lesson.substrate:<7} {lesson.title}")))
    if lesson.reason:
        show(text(f"{'':<24}{lesson.reason}", "dim"))


def print_lesson(lesson: Lesson, as_json: bool) -> None:
    print_row(lesson, as_json)
    if as_json:
        return
    action = ", ".join(f"{name} {value}" for name, value in lesson.action.model_dump(exclude_defaults=True).items())
    fields = [
        ("axes", f"{LAYERS[lesson.layer]} × {lesson.substrate} × {lesson.framework} × {lesson.subject}"),
        ("trigger", " and ".join(lesson.trigger)),
        ("action", f"{lesson.action.kind}: {action}"),
        ("seen in", plural(lesson.support, "run") + (f", gaining {lesson.gain:.2f}×" if lesson.gain else "")),
        *(("evidence", f"run {e.run}, event {e.event}{', of another log' * e.imported}") for e in lesson.evidence),
    ]
    for name, words in fields:
        show(Text.assemble((f"  {name:<10}", "dim"), text(words)))
