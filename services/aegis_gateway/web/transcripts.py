"""The runs that someone is looking at, kept in memory: a slider asks for the same one many times a second."""

import asyncio
from bisect import bisect_right
from dataclasses import dataclass, field

from aegis.log import Entry, Record, trusted
from aegis.report import in_time
from aegis_gateway.desk import Desk

KEPT_RUNS = 16


@dataclass
class _Kept:
    entries: list[Entry] = field(default_factory=list)
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)


class Transcripts:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._kept: dict[str, _Kept] = {}  # least recently used first

    async def records(self, run: str, until: int | None = None) -> list[Record]:
        """Those up to a sequence, the first at least, without any that came too late. Raises if one is damaged."""
        await self._desk.require(run)
        kept = self._kept[run] = self._kept.pop(run, None) or _Kept()
        if len(self._kept) > KEPT_RUNS:
            del self._kept[next(iter(self._kept))]
        async with kept.reading:
            after = kept.entries[-1].sequence if kept.entries else 0
            kept.entries += [entry async for entry in self._desk.log.replay(run, after)]
        count = None if until is None else max(bisect_right(kept.entries, until, key=lambda entry: entry.sequence), 1)
        return in_time(list(map(trusted, kept.entries[:count])))
