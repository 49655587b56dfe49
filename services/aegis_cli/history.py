"""`aegis log list`, `show`, `export`, `import` and `rebuild`, and `aegis cancel`."""

import json
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from aegis.errors import BadInput
from aegis.history import transfer
from aegis.history.audit import Trust
from aegis.log import intact
from aegis.settings import Settings
from aegis.store import open_store
from aegis.summaries import plural, summary
from aegis_cli.backends import Backend, find_run, open_backend
from aegis_cli.terminal import show, tell, text

PAGE_RUNS = 500


async def list_runs(backend: Backend, *, as_json: bool) -> None:
    after = 0
    while rows := await backend.runs(after=after, limit=PAGE_RUNS):
        after = rows[-1].sequence
        for row in rows:
            if as_json:
                print(json.dumps(row.model_dump(exclude={"sequence"})))
            else:
                when = _local(row.at).strftime("%Y-%m-%d %H:%M:%S")
                show(text(f"{row.run}  {when}  {row.mode:<8}  {row.verdict or 'unfinished':<12}  {row.target}"))
    if not (after or as_json):
        show("No runs yet. Start one with `aegis check TARGET`.")


async def show_run(backend: Backend, prefix: str, *, as_json: bool) -> None:
    records = await intact(backend.log.replay(await find_run(backend, prefix)))
    for record in records:
        if as_json:
            print(json.dumps(record.model_dump() | {"body": json.loads(record.body)}))
        else:
            seconds = (_local(record.at) - _local(records[0].at)).total_seconds()
            show(text(f"{seconds:8.2f} s  {record.digest[:8]}  {record.type:<15}  {summary(record.event)}".rstrip()))


async def cancel_run(settings: Settings, server: str | None, prefix: str, *, as_json: bool) -> None:
    async with open_backend(settings, server) as backend:
        run = await find_run(backend, prefix)
        cancelled = await backend.cancel(run)
    if cancelled and server is None and not settings.nats_url:
        from aegis_cli.endings import close_if_abandoned

        async with open_store(settings) as store:
            await close_if_abandoned(store, settings, run)
    words = f"Asked run {run} to end." if cancelled else f"Run {run} had already ended."
    tell({"run": run, "already_ended": not cancelled}, words, as_json=as_json)


async def export_log(backend: Backend, prefixes: Sequence[str]) -> None:
    runs = list(dict.fromkeys([await find_run(backend, prefix) for prefix in prefixes]))
    async for line in transfer.export(backend.log, backend.blobs, runs):
        print(line)


async def import_log(settings: Settings, path: Path, trust: Trust, *, as_json: bool) -> None:
    try:
        file = sys.stdin.buffer if str(path) == "-" else path.open("rb")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        async with open_store(settings) as store:
            done = await transfer.import_lines(file, store.log, store.blobs, trust)
    words = f"The log now holds the file's {plural(done.events, 'event')}, of {plural(done.runs, 'run')}."
    words += f" Unfinished: {done.unfinished}." * bool(done.unfinished)
    if done.seals_unchecked:
        words += f" The signature was NOT checked on {plural(done.seals_unchecked, 'seal')}: that takes --key."
    tell(asdict(done), words, as_json=as_json)


async def rebuild_views(settings: Settings, *, as_json: bool) -> None:
    from aegis_knowledge.library import Library

    async with open_store(settings) as store:
        sequence = await store.views.rebuild()
        with closing(Library(store, settings)) as library:
            await library.rebuild()
    tell({"sequence": sequence}, f"Rebuilt the read models from {plural(sequence, 'event')}.", as_json=as_json)


def _local(at: str) -> datetime:
    return datetime.fromisoformat(at).astimezone()
