"""`aegis lessons ratchet`."""

import asyncio
import json
import tempfile
from pathlib import Path

from aegis.errors import BadInput
from aegis.settings import Settings, load_settings
from aegis.summaries import plural
from aegis_blue.rules import RULES
from aegis_cli.reviewing import open_curator
from aegis_cli.terminal import show, text
from aegis_evolver.moves import GENERATORS
from aegis_fleet.checks import CHECKS
from aegis_knowledge import files
from aegis_knowledge.curator import find
from aegis_knowledge.ratchet import Abilities, Ratchet, ratchet

ABILITIES = Abilities(rules=RULES, generators=GENERATORS, checks=CHECKS)


def check(folder: Path | None, *, as_json: bool) -> int:
    found = asyncio.run(_of_folder(folder) if folder else _of_store())
    if as_json:
        print(json.dumps({"holds": found.holds, **found.model_dump()}))
        return int(not found.holds)
    if not (found.checked or found.floor):
        show(text("Nothing was checked: no lesson is canonical yet.", "yellow"))
        return 0
    for fault in found.faults:
        show(text(f"{fault.lesson}  {fault.title}\n  {fault.problem}", "red"))
    floor = f"rises to {found.sound}" if found.holds and found.sound > found.floor else f"is {found.floor}"
    counts = f"{plural(found.checked, 'lesson')} checked, {found.sound} canonical and sound. The floor {floor}."
    show(text(f"{'Holds' if found.holds else 'FAILS'}: {counts}", "bold green" if found.holds else "bold red"))
    return int(not found.holds)


async def _of_store() -> Ratchet:
    async with open_curator(load_settings()) as curator:
        library = curator.library
        found = await ratchet(library, await library.with_status(["canonical"]), await library.floor(), ABILITIES)
        if found.holds and found.sound > found.floor:
            await curator.raise_floor(found.sound)
        return found


async def _of_folder(folder: Path) -> Ratchet:
    """Every file is checked, promoted or not, in a knowledge base of their own."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder. `aegis lessons export` writes one.")
    lessons, floor = files.read_lessons([folder]), files.read_floor(folder)
    if not (lessons or floor):
        raise BadInput(f"There is no lesson in {folder}. `aegis lessons export` writes them.")
    with tempfile.TemporaryDirectory() as home:
        async with open_curator(Settings(home=Path(home), nats_url=None, signing_key=None)) as curator:
            ids = dict.fromkeys(await curator.add(lessons))
            found = await ratchet(curator.library, [await find(curator.search, each) for each in ids], floor, ABILITIES)
    if found.holds and found.sound > floor:
        files.write_floor(folder, found.sound)
    return found
