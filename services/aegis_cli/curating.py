"""The `aegis lessons` commands that need the log itself."""

import asyncio
import io
import re
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from aegis.errors import BadInput, Rejected
from aegis.lessons import NAME_PATTERN, Lesson
from aegis.settings import load_settings
from aegis.summaries import plural
from aegis_cli.backends import find_run
from aegis_cli.reviewing import open_curator, print_row
from aegis_cli.terminal import show, tell, text
from aegis_gateway.desk import Desk
from aegis_knowledge import files
from aegis_knowledge.curator import Curator, find, leak_in, witnessed
from aegis_knowledge.mining.nodes import checks_in
from aegis_knowledge.scrubbing import scrub_stream
from aegis_knowledge.scrubbing.scrubber import MAX_CHARACTERS

T = TypeVar("T")

MAX_CONTROLS = 10_000


def with_curator(work: Callable[[Curator], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_curator(load_settings()) as curator:
            return await work(curator)

    return asyncio.run(run())


async def mine(curator: Curator, *, rebuild: bool, as_json: bool) -> None:
    library = curator.library
    sequence, counts = await (library.rebuild() if rebuild else library.catch_up()), await library.counts()
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    words = f"{plural(sum(counts.values()), 'lesson')} from {plural(sequence, 'event')}{f': {tally}' * bool(tally)}."
    tell({"sequence": sequence, "lessons": sum(counts.values()), "statuses": counts}, words, as_json=as_json)


async def add(curator: Curator, file: Path, prefixes: Sequence[str], names: Sequence[str], *, as_json: bool) -> None:
    lessons, library, troubled = _read([file]), curator.library, []
    for run in await _runs(curator, prefixes):
        troubled.append(sightings := await library.sightings(run))
        if all(sighting.healthy for sighting in sightings):
            raise BadInput(f"Run {run} is no evidence: it has no finding, failed check or gain.")
        checks = await checks_in(await library.store.log.read(run), library.store.blobs)
        names = [*names, *(checks[0].hosts if checks else ())]
    drafts = [witnessed(lesson.but(status="candidate", reason=""), troubled) for lesson in lessons]
    for lesson_id in await curator.add(drafts, names):
        print_row(await find(curator.search, lesson_id), as_json)


async def print_facts(curator: Curator, prefix: str, *, as_json: bool) -> None:
    (run,) = await _runs(curator, [prefix])
    situations = dict.fromkeys((each.healthy, *sorted(each.facts)) for each in await curator.library.sightings(run))
    for healthy, *facts in situations:
        words = f"{'healthy' if healthy else 'trouble'}  {' '.join(map(str, facts))}"
        tell({"run": run, "healthy": healthy, "facts": facts}, words, as_json=as_json)
    if not (situations or as_json):
        show(text(f"Run {run} showed nothing to be either healthy or in trouble."))


async def controls(curator: Curator, name: str | None, prefixes: Sequence[str], *, as_json: bool) -> None:
    if name is not None:
        if not re.fullmatch(NAME_PATTERN, name) or len(prefixes) > MAX_CONTROLS:
            raise BadInput(f"A control set has at most {MAX_CONTROLS} runs, and a name that matches {NAME_PATTERN}")
        await curator.use_controls(name, await _runs(curator, prefixes))
    name, runs = await curator.library.controls()
    tell({"name": name, "runs": runs}, f"The control set is {name!r}: {plural(len(runs), 'run')}.", as_json=as_json)


async def export(curator: Curator, folder: Path, *, verified: bool, as_json: bool) -> None:
    lessons = await curator.library.with_status(["canonical", *["verified"] * verified])
    withdrawn = await curator.library.with_status(["review", "rejected"])
    lessons += [lesson for lesson in withdrawn if files.file_of(lesson, folder).exists()]
    for lesson in lessons:
        if leak := leak_in(lesson):
            raise Rejected(f"Nothing was written. Lesson {lesson.id} cannot leave. {leak}")
    files.write_lessons(lessons, folder)
    words = f"Wrote {plural(len(lessons), 'lesson')} to {folder}."
    words += " None is promoted yet: use `aegis lessons promote`, or add --verified." * (not (lessons or verified))
    tell({"folder": str(folder), "lessons": [lesson.id for lesson in lessons]}, words, as_json=as_json)


async def import_(curator: Curator, paths: Sequence[Path], *, as_json: bool) -> None:
    for lesson_id in dict.fromkeys(await curator.add(_read(paths))):
        print_row(await find(curator.search, lesson_id), as_json)


def scrub(names: Sequence[str]) -> None:
    """Bytes that are not UTF-8, and line endings, pass as they are."""
    source = io.TextIOWrapper(sys.stdin.buffer, "utf-8", "surrogateescape", newline="")
    for line in scrub_stream(iter(lambda: source.readline(MAX_CHARACTERS + 1), ""), names):
        sys.stdout.buffer.write(line.encode(errors="surrogateescape"))


def host_names(hosts: Sequence[str] | None, inventory: Path | None) -> list[str]:
    from aegis_fleet.inventory import read_inventory

    listed = read_inventory(inventory).hosts if inventory else {}
    return [*(hosts or ()), *listed, *filter(None, (host.address for host in listed.values()))]


def _read(paths: Sequence[Path]) -> list[Lesson]:
    if lessons := files.read_lessons(paths):
        return lessons
    raise BadInput(f"There is no lesson in {', '.join(map(str, paths))}.")


async def _runs(curator: Curator, prefixes: Sequence[str]) -> list[str]:
    desk = Desk(curator.library.store, load_settings())
    return list(dict.fromkeys([await find_run(desk, prefix) for prefix in prefixes]))
