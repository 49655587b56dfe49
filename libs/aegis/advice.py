"""What a run asked of models and of the search service, read from its events."""

from collections.abc import Sequence
from typing import Self

from aegis.events import Briefed
from aegis.log import Record, latest
from aegis.model import Model


class Advice(Model):
    sources: tuple[str, ...] = ()  # the URLs that the oracle quoted

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self | None:
        brief = latest(records, Briefed)
        sources = tuple(quotation.url for quotation in brief.research.quotations) if brief else ()
        return cls(sources=sources) if sources else None
