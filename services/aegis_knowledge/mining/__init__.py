"""What an ended run teaches. Each miner is a function of the run's events alone, so a rebuild finds the same."""

from collections.abc import AsyncIterator, Callable, Sequence

from aegis.blobs import BlobReader
from aegis.log import Record
from aegis.verdicts import in_time
from aegis_knowledge.mining import faults, nodes, searches
from aegis_knowledge.situations import Sighting

Miner = Callable[[Sequence[Record], BlobReader], AsyncIterator[Sighting]]

MINERS: tuple[Miner, ...] = (faults.mine, searches.mine, nodes.mine)


async def mine(records: Sequence[Record], blobs: BlobReader) -> list[Sighting]:
    return [sighting for miner in MINERS async for sighting in miner(in_time(records), blobs)]
