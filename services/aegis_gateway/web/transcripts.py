"""The runs that someone is looking at, kept in memory: a slider asks for the same one many times a second."""

import asyncio
from bisect import bisect_right
from dataclasses import dataclass, field

from aegis.log import Entry, Record, trusted
from aegis.log.ids import END_ID
from aegis.verdicts import in_time
from aegis_gateway.desk import Desk

# Beyond the run that was asked for last, however long that is.
KEPT_EVENTS = 30_000


@dataclass
class _Kept:
    entries: list[Entry] = field(default_factory=list)
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    def reaches(self, until: int | None) -> bool:
        last = self.entries[-1] if self.entries else None
        return last is not None and (last.id == END_ID or (until is not None and until <= last.sequence))


class Transcripts:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._kept: dict[str, _Kept] = {}  # least recently used first

    async def entries(self, run: str, until: int | None = None) -> list[Entry]:
        """Those up to a sequence, or to the run's end. There is always the first."""
        if run not in self._kept:
            await self._desk.require(run)
        kept = self._kept[run] = self._kept.pop(run, _Kept())
        async with kept.reading:
            if not kept.reaches(until):
                async for entry in self._desk.log.replay(run, kept.entries[-1].sequence if kept.entries else 0):
                    if not kept.reaches(None):
                        kept.entries.append(entry)
                self._make_room()
        count = None if until is None else max(bisect_right(kept.entries, until, key=lambda entry: entry.sequence), 1)
        return kept.entries[:count]

    async def records(self, run: str, until: int | None = None) -> list[Record]:
        """Without any that came too late to count. Raises if one is damaged."""
        return in_time(list(map(trusted, await self.entries(run, until))))

    def _make_room(self) -> None:
        held = 0
        for run in list(self._kept)[-2::-1]:
            if (held := held + len(self._kept[run].entries)) > KEPT_EVENTS:
                del self._kept[run]
